"""Quality checks of a flow result. Messages hold no patient details.

All limits are judgements, tested on simulations only.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from tracekin.core.analysis.motion.heart_check import heart_motion_check
from tracekin.core.base.arrays import Mask
from tracekin.core.base.memo import Memo
from tracekin.core.base.parallel import parallel_map
from tracekin.core.cardiac.checks import heart_checks
from tracekin.core.cardiac.edits import edited_wall_verdict
from tracekin.core.cardiac.maps import FLOW_UNIT
from tracekin.core.cardiac.regional import SEGMENT_ROWS
from tracekin.core.cardiac.segments import SECTORS, SEGMENTS, segments_text
from tracekin.core.cardiac.tracers.table import cutoffs_clash, cutoffs_owner
from tracekin.core.data.patients import match_patients
from tracekin.core.data.region import Region
from tracekin.core.data.results import Check, Evidence, Status, graded
from tracekin.core.data.scan import Scan
from tracekin.core.inputs.cardiac.checks import blood_checks
from tracekin.core.inputs.cardiac.saturation import first_pass_counts, saturation_check
from tracekin.core.study.study import Study
from tracekin.core.workflows.cardiac.ct import ct_checks
from tracekin.core.workflows.cardiac.residue import residue_checks
from tracekin.core.workflows.cardiac.results import CardiacResult, ExamResult
from tracekin.core.workflows.cardiac.roles import state_checks
from tracekin.core.workflows.cardiac.setup import State
from tracekin.core.workflows.cardiac.stress import stress_response
from tracekin.core.workflows.preparation import scan_checks

MAX_RELATIVE_RESIDUAL = 0.15
"""Noise in a segment's TAC stays well below this; the wrong model or movement does not."""
MAX_INTERVAL_FACTOR = 1.5
"""A flow that is uncertain by more than this factor either way says little."""
MAX_FRACTION_AT_BOUND = 0.25
MAX_MISSING = (0.03, 0.1)
"""Of a segment's voxels, for a warning and a failure. Its uptake reads lower by as much."""
POSSIBLE_FLOW = (0.2, 8.0)
"""In mL/min/g. No living heart as a whole lies outside these flows."""


def cardiac_checks(study: Study, result: CardiacResult, memo: Memo) -> Iterator[Check]:
    """The checks of each scan, then of the ventricle, then of the two scans together."""

    def of_exam(state: State) -> list[Check]:
        checks = (*_exam_checks(study, result, state, memo), *state_checks(result, state))
        return [check.of_scan(state.capitalize()) for check in checks]

    yield from chain(*parallel_map(of_exam, list(result.exams)))
    yield from residue_checks(result)
    yield from ct_checks(result)
    ventricle = result.ventricle
    images = tuple(exam.maps.anatomy for exam in result.exams.values())
    transforms, scans = tuple(ventricle.transforms.values()), tuple(ventricle.transforms)
    yield from memo(heart_checks, ventricle.lv, images, transforms, scans, memo)
    yield from _edited_wall(result)
    if result.shows_scar:
        yield _perfusable_tissue(result)
    yield from _borrowed_cutoffs(result)
    if len(result.exams) == 2:
        yield _same_patient(study.scans[key] for key in result.setup.scan_keys)
    if "stress" in result.exams:
        yield stress_response(result, memo)
    if result.uptake:
        yield from result.uptake.checks()
    if ventricle.drags_are_stale:
        message = "The automatic wall has moved since its contours were dragged. Check them."
        yield Check(
            "Manual contours",
            "warn",
            message,
            Evidence(result.first.scan, ventricle.lv.axes.centre),
        )
    if ventricle.edit_is_stale:
        message = "The automatic axes have moved since they were corrected. Check the correction."
        yield Check(
            "Manual axes", "warn", message, Evidence(result.first.scan, ventricle.proposal.centre)
        )


def cardiac_notes(result: CardiacResult) -> tuple[str, ...]:
    """What no check can rule out in any study of this kind."""
    level = (
        f"The level of flow is that of {result.tracer.source}, and follows the image's blur: a "
        "thick wall reads higher than a thin one. The intervals do not allow for that.",
    )
    return level * result.tracer.model.is_retained + (
        *(result.uptake.notes() if result.uptake else ()),
        "The flow analysis has been tested on simulations only, and its intervals allow for no "
        "error of scatter or attenuation correction.",
        "A mild loss of counts in the first pass cannot always be seen. A loss of 10% raises flow "
        f"by up to {0.1 * result.tracer.saturation_gain:.0%}.",
    )


def _exam_checks(study: Study, result: CardiacResult, state: State, memo: Memo) -> Iterator[Check]:
    exam, tracer = result.exams[state], result.tracer
    blood, scan = exam.blood, exam.blood.scan
    judge = partial(heart_motion_check, is_retained=tracer.model.is_retained)
    yield from scan_checks(blood.prepared, memo, judge_motion=judge)
    yield from (of_blood := memo(blood_checks, scan, exam.scan, blood.idif, tracer, memo))
    if all(check.status != "fail" for check in of_blood):
        counts = memo(first_pass_counts, blood.source, blood.idif, memo)
        wall = exam.regional.tacs[SEGMENT_ROWS], exam.model.weights
        limit = result.setup.settings.dead_time_limit
        yield saturation_check(scan, exam.scan, blood.idif, counts, tracer, wall, limit, memo)
    if blood.choice_is_stale:
        message = (
            "The roles were chosen before the scan was clustered anew. Their voxels still apply."
        )
        yield Check("Cluster choice", "warn", message, Evidence(exam.scan))
    if tracer.check_model:
        yield from tracer.check_model(exam.model, exam.scan)
    yield from _missing_values(exam, memo)
    yield _fits(exam)
    yield _flow_range(exam)
    yield _neighbours(exam)


def _edited_wall(result: CardiacResult) -> Iterator[Check]:
    """One check for the study: that of the scan in which the wall fits worst."""
    checks = [
        Check("Edited wall", *verdict, Evidence(exam.scan, exam.wall.axes.centre))
        for exam in result.exams.values()
        if (verdict := edited_wall_verdict(exam.wall))
    ]
    if checks:
        yield max(checks, key=lambda check: (check.status == "fail", check.status == "warn"))


def _verdict(
    name: str, status: Status, problem: str, sound: str, evidence: Evidence | None = None
) -> Check:
    return Check(name, status, sound if status == "pass" else problem, evidence)


def _segments_have(regions: Mask) -> str:
    marked = regions[SEGMENT_ROWS]
    return f"{segments_text(marked).capitalize()} {'has' if marked.sum() == 1 else 'have'}"


def _at_segment(exam: ExamResult, regions: Mask) -> Evidence:
    sector = SECTORS[SEGMENTS[int(regions[SEGMENT_ROWS].argmax())]]
    return Evidence(exam.scan, exam.polar.layout.position(*sector.centre))


def _perfusable_tissue(result: CardiacResult) -> Check:
    """Whether scar could be judged. Scar itself is a finding, and no fault of the study."""
    regional, name = result.first.regional, "Perfusable tissue"
    if not regional.volume_ml[-1]:
        return Check(name, "not-assessed", "No segment could be measured.")
    if (doubtful := regional.thin_or_scarred).any():
        message = f"{_segments_have(doubtful)} little tissue, and may be either thin or scarred."
        return Check(name, "not-assessed", message, _at_segment(result.first, doubtful))
    return Check(name, "pass", "Every segment measured could be judged for scar.")


def _borrowed_cutoffs(result: CardiacResult) -> Iterator[Check]:
    """Typed values, or a set-up that was built in Python, can put another tracer's in force."""
    own, other = result.tracer, cutoffs_owner(result.setup.settings.values())
    if other and cutoffs_clash(own, other):
        message = (
            f"The stress cut-off is that of {other.tracer.name}. For {own.tracer.name} it is "
            f"{own.stress_cutoff:g} {FLOW_UNIT}, and that of the reserve is "
            f"{own.reserve_cutoff:g}. Check the settings."
        )
        yield Check("Cut-offs", "warn", message)


def _incomplete_voxels(scan: Scan, wall: Region) -> Mask:
    return np.asarray(~np.isfinite(scan.read(wall.box)).all(axis=-1) & wall.mask)


def _missing_values(exam: ExamResult, memo: Memo) -> Iterator[Check]:
    """The fits count them as no activity, which reads as a defect or a scar."""
    wall = exam.wall
    if not wall.region:
        return
    lacking = memo(_incomplete_voxels, exam.blood.source, wall.region)
    missing, whole = (
        np.bincount(wall.labels[voxels], minlength=len(SEGMENTS) + 1)[1:]
        for voxels in (lacking, wall.region.mask)
    )
    shares = missing / np.maximum(whole, 1)
    if (affected := shares > MAX_MISSING[0]).any():
        message = (
            f"{_segments_have(affected)} voxels without a value (NaN) in some frames, which would "
            "read as a defect. Use the scan as it was reconstructed, without masking or reslicing."
        )
        status = graded(float(shares.max()), *MAX_MISSING)
        yield Check("Missing values", status, message, _at_segment(exam, affected))


def _fits(exam: ExamResult) -> Check:
    regional = exam.regional
    residuals = np.array([fit.residual if fit else np.nan for fit in regional.fits])
    with np.errstate(invalid="ignore", divide="ignore"):
        relative_residual = np.sqrt(residuals / (regional.tacs**2 @ exam.model.weights))
    # A deep defect's flow is uncertain by a large factor, yet surely low.
    level = np.maximum(regional.mbf, np.nan_to_num(regional.mbf[-1]) / 2)
    uncertain = ~(regional.interval[1] < MAX_INTERVAL_FACTOR * level)
    if exam.model.is_retained:  # Beside a defect its intervals are wide, however good the curves.
        errors = np.array([fit.error("MBF") if fit else np.nan for fit in regional.fits])
        uncertain = ~(level + 2 * errors < MAX_INTERVAL_FACTOR * level)
    poor = ((relative_residual > MAX_RELATIVE_RESIDUAL) | uncertain) & ~regional.scarred
    count = int(poor[SEGMENT_ROWS].sum())
    return _verdict(
        "Fits",
        "fail" if count > len(SEGMENTS) / 2 else "warn" if count else "pass",
        f"{_segments_have(poor)} a curve that the model fits poorly, or that leaves the flow "
        "uncertain.",
        "The model fits every segment's curve.",
        _at_segment(exam, poor),
    )


def _flow_range(exam: ExamResult) -> Check:
    regional, (low, high) = exam.regional, exam.model.mbf_range
    if not POSSIBLE_FLOW[0] < regional.mbf[-1] < POSSIBLE_FLOW[1]:
        message = (
            "The ventricle's flow cannot be measured, or lies outside what a heart can have. "
            "Check the blood curves, the frame times and the decay correction."
        )
        return Check("Flow range", "fail", message, Evidence(exam.scan, exam.wall.axes.centre))
    clipped = regional.at_bound > MAX_FRACTION_AT_BOUND
    return _verdict(
        "Flow range",
        "fail" if clipped[-1] else "warn" if clipped[SEGMENT_ROWS].any() else "pass",
        f"{_segments_have(clipped)} many voxels at an end of the range {low:g} to {high:g} "
        f"{FLOW_UNIT}. They are masked.",
        f"Flows lie within the range searched, {low:g} to {high:g} {FLOW_UNIT}.",
        _at_segment(exam, clipped),
    )


def _neighbours(exam: ExamResult) -> Check:
    if np.isnan(exam.regional.mbf).all():
        return Check("Neighbouring organs", "not-assessed", "No segment's flow could be measured.")
    affected = exam.regional.high_spill_in
    return _verdict(
        "Neighbouring organs",
        "warn" if affected[SEGMENT_ROWS].any() else "pass",
        f"{_segments_have(affected)} much spill from outside the heart, as from the liver or "
        "stomach. Flow there may read too low, even with the blur correction. Check the wall's "
        "outline.",
        "No segment has much spill from outside the heart.",
        _at_segment(exam, affected),
    )


def _same_patient(scans: Iterable[Scan]) -> Check:
    first, second = scans
    if first.origin and second.origin and first.origin.fingerprint == second.origin.fingerprint:
        return Check("Same patient", "fail", "Rest and stress are one and the same scan.")
    verdicts: dict[str, tuple[Status, str]] = {
        "different": ("fail", "Rest and stress name different patients."),
        "same": ("pass", "Both scans name the same patient."),
        "unknown": ("not-assessed", "The files do not confirm that both scans are of one patient."),
    }
    return Check("Same patient", *verdicts[match_patients((first, second))])
