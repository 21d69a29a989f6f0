"""The analysis: each visit's lesions are detected, outlined and measured, and then paired."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from tracekin.core.analysis.agreement import repeatability
from tracekin.core.analysis.delineation.detection import (
    CONFIDENT_TWICE_LOG_ODDS,
    BloodPoolIdif,
    HotSpot,
    blood_pool_idif,
    find_hot_spots,
)
from tracekin.core.analysis.delineation.kinetic_filter import (
    KineticClassifier,
    KineticFilterOptions,
    require_dose_mbq,
)
from tracekin.core.analysis.delineation.outline import (
    LateImage,
    LesionOutline,
    LesionSeed,
    centroid,
)
from tracekin.core.base.arrays import Integers, read_only
from tracekin.core.base.errors import InputError
from tracekin.core.base.memo import Memo
from tracekin.core.base.progress import Progress, portion, silent
from tracekin.core.data.classes import KineticClasses
from tracekin.core.data.grid import Grid, Point, as_point
from tracekin.core.data.region import Region
from tracekin.core.data.scan import Scan
from tracekin.core.data.units import SUV
from tracekin.core.io.classes import class_bytes
from tracekin.core.study.study import Study
from tracekin.core.study.view import suv_factor
from tracekin.core.workflows.lesions.checks import lesion_checks
from tracekin.core.workflows.lesions.outlining import MAX_LESIONS, MissingClassesError, Outliner
from tracekin.core.workflows.lesions.outputs import (
    label_maps,
    manual_edits,
    pair_tables,
    visit_headline,
    visit_tables,
)
from tracekin.core.workflows.lesions.pairing import pair_lesions
from tracekin.core.workflows.lesions.patlak import ki_notes, why_no_ki, with_ki
from tracekin.core.workflows.lesions.percist import (
    NOTE,
    assess_percist,
    percist_headline,
    percist_tables,
)
from tracekin.core.workflows.lesions.results import (
    COMPARED,
    PREFIXES,
    QUANTITIES,
    Lesion,
    LesionResult,
    LesionSubRegion,
    VisitLesions,
    paired_values,
)
from tracekin.core.workflows.lesions.setup import (
    METHODS,
    VISIT_TITLES,
    LesionMark,
    LesionSetup,
    LesionVisit,
)
from tracekin.core.workflows.lesions.status import with_status
from tracekin.core.workflows.outputs import nudge_edits
from tracekin.core.workflows.preparation import (
    ScanRequirements,
    correct_body_motion,
    prepare_scan,
    scan_checks,
)

REQUIREMENTS = ScanRequirements("Outlining lesions", "PT")
# A judgement: outlines that share more than this fraction of their voxels are one lesion.
SAME_LESION_OVERLAP = 0.5


def analyse(study: Study, setup: LesionSetup, memo: Memo, progress: Progress) -> LesionResult:
    """Delineate each visit and, if there are two, pair their lesions."""
    count, classes = len(setup.visits), setup.classes
    if not 1 <= count <= len(VISIT_TITLES):
        raise InputError("Choose one PET scan, or a baseline and a follow-up.")
    for key in setup.scan_keys:
        prepare_scan(study, key, REQUIREMENTS)  # Neither visit is begun if one is refused.
    visits = tuple(
        delineate_visit(study, setup, visit, memo, portion(progress, n / count, (n + 1) / count))
        for n, visit in enumerate(setup.visits)
    )
    named = list(zip(PREFIXES, visits, strict=False))
    tables = [table for each in named for table in visit_tables(*each, classes)]
    pairs, repeats = pair_lesions(*visits) if count > 1 else (), {}
    if count > 1:
        for name in COMPARED if all(visit.has_ki for visit in visits) else QUANTITIES:
            repeats[name] = repeatability(*paired_values(pairs, name))
        tables += pair_tables(pairs, repeats)
    headline = {key: value for each in named for key, value in visit_headline(*each).items()}
    notes = list(ki_notes(visits))
    if percist := assess_percist(setup, visits, pairs):
        tables += percist_tables(percist, visits)
        headline |= percist_headline(percist)
        notes += [NOTE] * any(visit.peaks for visit in percist.visits)
    titles = [f"{title} " for title in VISIT_TITLES] if count > 1 else [""]
    return LesionResult(
        labels=tuple(
            labels for each in named for labels in label_maps(*each, classes, setup.settings.method)
        ),
        tables=tuple(tables),
        checks=tuple(lesion_checks(setup, visits, pairs)),
        notes=tuple(notes),
        headline=headline,
        edits=tuple(
            edit
            for title, marked, visit in zip(titles, setup.visits, visits, strict=True)
            for edit in (
                *manual_edits(title, marked, visit),
                *nudge_edits(marked.nudges * setup.settings.motion_correction, title.strip()),
            )
        ),
        sources={"classes": memo(_fingerprint, classes)} if classes else {},
        setup=setup,
        visits=visits,
        pairs=pairs,
        repeatability=repeats,
        percist=percist,
    )


def _fingerprint(classes: KineticClasses) -> str:
    return hashlib.sha256(class_bytes(classes)).hexdigest()[:16]


def late_image(scan: Scan, frames: int) -> LateImage:
    """Return the mean of the last frames, in SUV where the scan's details allow it."""
    factor = suv_factor(scan)
    return LateImage(scan, frames, factor or 1.0, SUV if factor else scan.unit)


def delineate_visit(
    study: Study, setup: LesionSetup, visit: LesionVisit, memo: Memo, progress: Progress
) -> VisitLesions:
    """Outline and measure a visit's lesions.

    The steps are: correct motion, classify the voxels, detect unmarked lesions if asked, outline
    each mark, resolve overlaps, then measure uptake, TACs and Ki.
    """
    prepared, settings = prepare_scan(study, visit.scan, REQUIREMENTS), setup.settings
    _check_marks(visit, prepared.source.grid)
    if prepared.source.frame_count > 1:
        automatic, step = settings.motion_correction, portion(progress, 0, 0.1)
        prepared = correct_body_motion(prepared, automatic, visit.nudges, memo, step)
    scan = prepared.scan
    outliner = memo(Outliner, late_image(scan, settings.late_frames))
    outliner.set_progress(portion(progress, 0.5, 0.5))
    class_map, idif = _class_map_and_idif(scan, setup, visit, memo, portion(progress, 0.1, 0.3))
    spots = _detect(outliner.image, setup, idif, memo, progress) if visit.search else []
    found = _detected_marks(outliner, setup, visit, spots)
    marks = sorted([*visit.marks, *found], key=lambda mark: mark.number)
    if len(marks) > MAX_LESIONS:
        raise InputError(f"There are more than {MAX_LESIONS:,} lesions.")
    # Rejected lesions take part, so that rejecting one changes no other.
    seeds = [mark.seed for mark in marks]
    resolution = cache(lambda: outliner.resolution(seeds, settings))
    drawn = {
        voi.key: voi.region for voi in study.vois if (voi.scan, voi.role) == (visit.scan, "lesion")
    }
    ambiguous = {spot.point for spot in spots if spot.twice_log_odds < CONFIDENT_TWICE_LOG_ODDS}
    outlines: dict[LesionMark, LesionOutline] = {}
    for done, mark in enumerate(marks):
        outliner.set_progress(portion(progress, *[0.5 + 0.5 * done / len(marks)] * 2))
        if mark.voi in drawn:
            outlines[mark] = outliner.drawn_outline(drawn[mark.voi])
            continue
        outline = outliner.outline(
            mark.seed, settings.method, settings, setup.classes, lambda: resolution().fwhm_mm
        )
        warnings = ("has a curve that fits normal tissue about as well",) * (
            mark.point in ambiguous
        )
        outlines[mark] = replace(outline, warnings=(*outline.warnings, *warnings))
    lesions = tuple(
        _measure_lesion(outliner, mark, outline, mark.voi in drawn, setup.classes, class_map)
        for mark, outline in _resolve_overlaps(outlines, set(drawn)).items()
    )
    checks = tuple(scan_checks(prepared, memo, uses_dose=True))
    lesions = with_status(lesions, outliner.image, checks)
    if lesions and scan.frame_count > 1:
        if not why_no_ki(scan):
            idif = memo(blood_pool_idif, scan, progress=portion(progress, 1, 1))
        lesions = with_ki(lesions, scan, idif, 60 * settings.t_star)
    psf = resolution() if resolution.cache_info().currsize else None
    normal = tuple(spot for spot in spots if not spot.is_lesion)
    return VisitLesions(prepared, checks, outliner.image, lesions, psf, class_map, idif, normal)


def compare_methods(
    setup: LesionSetup,
    delineated: VisitLesions,
    lesion: Lesion,
    memo: Memo,
    progress: Progress = silent,
) -> dict[str, Lesion | InputError]:
    """Return the lesion as each of `METHODS` outlines it, or why that method cannot."""
    outliner, settings = memo(Outliner, delineated.image), setup.settings
    outliner.set_progress(progress)
    seeds = [each.mark.seed for each in delineated.lesions]
    found: dict[str, Lesion | InputError] = {}

    def resolution() -> float:
        return outliner.resolution(seeds, settings).fwhm_mm

    for method in METHODS:
        try:
            outline = outliner.outline(
                lesion.mark.seed, method, settings, setup.classes, resolution
            )
            measured = _measure_lesion(outliner, lesion.mark, outline, False, None, None)
            (found[method],) = with_status([measured], delineated.image, delineated.scan_checks)
        except InputError as problem:
            found[method] = problem
    return found


def _check_marks(visit: LesionVisit, grid: Grid) -> None:
    numbers = [mark.number for mark in visit.marks]
    if len(set(numbers)) < len(numbers) or not all(0 < number < 2**31 for number in numbers):
        raise InputError("Each lesion needs a number of its own, from 1 up. Relabel the mask.")
    for mark in visit.marks:
        if mark.mask is not None:
            fits = not mark.mask or mark.mask.box & grid.box == mark.mask.box
        else:
            point = np.array(mark.point or np.nan)
            fits = np.abs(point).max() < 1e6 and grid.box.contains(grid.nearest_voxel(point))
        if not fits:
            corners = grid.corners(grid.box)
            spans = zip("xyz", corners.min(axis=0), corners.max(axis=0), strict=True)
            extent = ", ".join(f"{axis} {low:.0f} to {high:.0f}" for axis, low, high in spans)
            raise InputError(
                f"Lesion {mark.number} is marked outside the scan, which spans {extent} in RAS "
                "millimetres. DICOM's own x and y have the opposite signs."
            )


def _class_map(
    scan: Scan, classes: KineticClasses, options: KineticFilterOptions, progress: Progress
) -> Integers:
    return read_only(KineticClassifier(scan, classes, options).classify(scan.grid.box, progress))


def _class_map_and_idif(
    scan: Scan, setup: LesionSetup, visit: LesionVisit, memo: Memo, progress: Progress
) -> tuple[Integers | None, BloodPoolIdif | None]:
    """Unsuitable classes are an error only if the outlines need them; otherwise a check warns."""
    filtering = setup.settings.method == "kf"
    if (classes := setup.classes) is None:
        if filtering or visit.search:
            task = "Kinetic filtering" if filtering else "Finding lesions unaided"
            raise MissingClassesError(task)
        return None, None
    options, idif = setup.settings.filtering.options(classes), None
    try:
        require_dose_mbq(scan)
        idif = memo(blood_pool_idif, scan, progress=portion(progress, 0, 0.4))
        return memo(_class_map, scan, classes, options, progress=portion(progress, 0.4, 1)), idif
    except InputError:
        if filtering or (visit.search and idif is None):
            raise
        return None, idif


def _detect(
    image: LateImage,
    setup: LesionSetup,
    idif: BloodPoolIdif | None,
    memo: Memo,
    progress: Progress,
) -> list[HotSpot]:
    if idif is None or setup.classes is None:
        raise InputError(
            f"{image.scan.title}: No first pass of the tracer through the blood is seen, so "
            "lesions cannot be found unaided. Check the injection time, or mark the lesions."
        )
    return memo(find_hot_spots, image, setup.classes, idif, progress=portion(progress, 0.3, 0.5))


def _detected_marks(
    outliner: Outliner, setup: LesionSetup, visit: LesionVisit, spots: list[HotSpot]
) -> Iterator[LesionMark]:
    """Detected lesions take the free numbers in order, so reviewing one renumbers no other."""
    if not (spots := [spot for spot in spots if spot.is_lesion]):
        return
    threshold, used = setup.settings.threshold("auto"), {mark.number for mark in visit.marks}
    numbers = (number for number in itertools.count(1) if number not in used)
    known = [
        mark.mask or outliner.threshold_outline(mark.seed, threshold).region for mark in visit.marks
    ]
    for spot in spots:
        region = outliner.threshold_outline(LesionSeed(spot.point), threshold).region
        if region and not any(_is_same_lesion(region, other) for other in known):
            known.append(region)
            yield LesionMark(next(numbers), spot.point, found=True)


def _is_same_lesion(region: Region, other: Region) -> bool:
    return _overlap_voxels(region, other) > SAME_LESION_OVERLAP * min(region.count, other.count)


def _overlap_voxels(region: Region, other: Region) -> int:
    apart = any(
        map(int.__ge__, region.box.start + other.box.start, other.box.stop + region.box.stop)
    )
    return 0 if apart else (region & other).count


def _resolve_overlaps(
    outlines: dict[LesionMark, LesionOutline], drawn: set[str]
) -> dict[LesionMark, LesionOutline]:
    """No voxel counts twice: it stays with a drawn outline, or else with the lower number."""
    resolved: dict[LesionMark, LesionOutline] = {}
    kept = (mark for mark in outlines if not mark.rejected)
    for mark in sorted(kept, key=lambda mark: mark.voi not in drawn):
        outline = outlines[mark]
        for other, taken in resolved.items():
            if not (shared := _overlap_voxels(outline.region, taken.region)):
                continue
            left = 1 - shared / outline.region.count
            if left < 1 - SAME_LESION_OVERLAP and mark.voi not in drawn:
                outline = LesionOutline.empty(f"is part of lesion {other.number}")
            else:
                warnings = (
                    *outline.warnings,
                    f"gave the voxels it shared to lesion {other.number}",
                )
                region, volume = outline.region - taken.region, left * outline.volume_ml
                outline = replace(outline, region=region, volume_ml=volume, warnings=warnings)
        resolved[mark] = outline
    return outlines | resolved


def _position(mark: LesionMark, outline: LesionOutline, grid: Grid) -> Point | None:
    region = outline.region or mark.mask
    return as_point(centroid(region, grid)) if region else mark.point


def _measure_lesion(
    outliner: Outliner,
    mark: LesionMark,
    outline: LesionOutline,
    edited: bool,
    classes: KineticClasses | None,
    class_map: Integers | None,
) -> Lesion:
    image, region = outliner.image, outline.region
    statistics, tac = outliner.measure(region)
    name, parts = f"Lesion {mark.number}", []
    if classes and class_map is not None and region:
        labels = class_map[region.box.slices] * region.mask
        for label in np.unique(labels[labels > 0]).tolist():
            part, tissue = Region.of(labels == label, region.box.start), classes.names[label - 1]
            own, own_tac = outliner.measure(part)
            if own_tac:
                volume = outline.volume_ml * part.count / region.count
                named = replace(own_tac, name=f"{name}, as {tissue}")
                parts.append(LesionSubRegion(label - 1, tissue, part, volume, own.mean, named))
    position, tac = _position(mark, outline, image.grid), tac and replace(tac, name=name)
    in_suv = image.unit == SUV
    return Lesion(mark, outline, edited, position, statistics, in_suv, tac, tuple(parts))
