"""What a tumour delineation shows: the lesion list, the comparisons, the classes and the report."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from tracekin.core.analysis.agreement import agreement, variability_percent
from tracekin.core.analysis.display.planes import ORIENTATIONS, GridPlane
from tracekin.core.base.arrays import Mask
from tracekin.core.base.errors import InputError
from tracekin.core.base.text import format_number
from tracekin.core.data.charts import TIME, Abscissa, Chart, Series
from tracekin.core.data.classes import CLASS_UNIT, KineticClasses
from tracekin.core.data.colours import PALETTE, Tone, category_colour
from tracekin.core.data.curve import Curve
from tracekin.core.data.region import Region
from tracekin.core.study.study import Study
from tracekin.core.workflows.blocks import agreement_blocks, bold_cells, columns_of, number_cell
from tracekin.core.workflows.lesions.response_views import (
    PATLAK_PAGE,
    PERCIST_PAGE,
    patlak_blocks,
    percist_blocks,
    percist_headline_text,
)
from tracekin.core.workflows.lesions.results import (
    COMPARED,
    UNITS,
    Lesion,
    LesionPair,
    LesionResult,
    ReviewState,
    VisitLesions,
    paired_values,
)
from tracekin.core.workflows.lesions.setup import METHODS, VISIT_TITLES, LesionSetup
from tracekin.core.workflows.map_slices import slice_image
from tracekin.core.workflows.views import (
    Block,
    Choice,
    Column,
    Contour,
    Facts,
    Heading,
    Layer,
    Page,
    Row,
    Selection,
    SliceRow,
    TableCell,
    TableView,
    Text,
    Views,
)

COLOUR_TABLE, OUTLINE_COLOUR = "inverted", "#e8590c"
REFERENCE_COLOUR = "#4f9cf0"
CLOSE_UP_MARGIN_MM = 22.0
SELECTED_PAIR = "pair"
ONE_VISIT = "Open a second PET scan of this patient, and choose it as the follow-up."
NO_CLASSES = (
    "There are no kinetic classes.\n\nLoad a class file, or learn them: from VOIs named after "
    "their tissues (tumour, liver, vertebrae, lung…) on this study's scans, or from scans with "
    "label images."
)
SHORT_METHOD_NAMES = {
    "auto": "Auto",
    "a50": "A50%",
    "kf": "Filtering",
    "relative": "Relative",
    "fixed": "Fixed",
}
METHOD_TITLES = ("Method", "mL", "Mean", "Total", "Dice")
REVIEW_TITLES = ("No.", "mL", "Mean", "Max", "Peak", "Total", "")
REVIEW_SIGNS: dict[ReviewState, tuple[str, Tone, str]] = {
    "accepted": ("✓", "good", "Accepted"),
    "rejected": ("✕", "muted", "Rejected: left out of the results"),
    "changed": ("!", "warn", "Changed since it was accepted"),
    "unreviewed": ("", "plain", "Not reviewed yet"),
}


def lesion_colour(number: int) -> str:
    """A lesion's colour in the window, which is that of its label in an overlay."""
    return category_colour(number - 1)


def method_colour(method: str) -> str:
    """A method's colour where the methods are compared."""
    return category_colour(list(METHODS).index(method))


def summary(study: Study, result: LesionResult) -> str:
    """A line for each visit: the number of lesions and their total volume."""
    lines = []
    for title, visit in zip(VISIT_TITLES, result.visits, strict=False):
        volumes = [each.measurements["volume_ml"] for each in visit.outlined]
        count, missing = len(volumes), np.count_nonzero(np.isnan(volumes))
        size = f"{missing} without a volume" if missing else f"{format_number(sum(volumes))} mL"
        total = f"{count} lesion{'s' * (count > 1)}, {size}"
        lines.append(
            f"{title}: " * (len(result.visits) > 1) + (total if count else "No lesion is outlined.")
        )
    if result.percist and result.percist.category:
        lines.append(f"PERCIST: {percist_headline_text(result.percist)}")
    return "\n".join(lines)


def review_cells(lesion: Lesion) -> list[TableCell]:
    """A row of the window's lesion list: number, the `QUANTITIES` and a sign of its review."""
    sign, tone, tip = REVIEW_SIGNS[lesion.review]
    if lesion.review == "unreviewed" and lesion.outline.warnings:
        sign, tone, tip = "!", "warn", lesion.warning_text
    ink: Tone = "muted" if lesion.mark.rejected else "plain"
    return [
        TableCell(f"■ {lesion.number}", lesion.number, lesion_colour(lesion.number)),
        *_value_cells(lesion, ink),
        TableCell(sign, None, tone, tip=tip),
    ]


def _value_cells(lesion: Lesion, ink: Tone = "plain") -> list[TableCell]:
    return [
        number_cell(value, colour=ink, tip=lesion.withheld.get(name, ""))
        for name, value in lesion.measurements.items()
    ]


def _remarks(lesion: Lesion) -> str:
    """What is left out and why, and the warnings that this does not already name."""
    withheld = lesion.withheld_text
    others = (f"It {each}." for each in lesion.outline.warnings if each not in withheld)
    return " ".join(filter(None, (withheld, *others)))


def review_text(lesion: Lesion) -> str:
    """A lesion's review state, warnings and volume by class."""
    edited, verdict = ", edited by hand" * lesion.edited, REVIEW_SIGNS[lesion.review][2]
    state = f"Lesion {lesion.number}{edited}. {verdict}."
    by_class = f"By class: {_class_volumes(lesion)}." if _has_class_volumes(lesion) else ""
    ki = f"Ki {format_number(lesion.ki)} {UNITS['ki']}." * bool(np.isfinite(lesion.ki))
    return " ".join(filter(None, (state, _remarks(lesion), ki, by_class)))


def method_table(
    lesion: Lesion,
    by_method: Mapping[str, Lesion | InputError],
    explain: Callable[[InputError], str],
) -> TableView:
    """A lesion by each method, and Dice = 2|A ∩ B| / (|A| + |B|) with its present outline.

    `explain` words a method's refusal for the note.
    """
    rows, notes = {}, [f"Lesion {lesion.number}. Dice is the overlap with its present outline."]
    for method, each in by_method.items():
        if isinstance(each, InputError):
            values, remark = [np.nan] * 4, explain(each)
        else:
            shared = (each.region & lesion.region).count
            dice = 2 * shared / max(each.region.count + lesion.region.count, 1)
            values = [each.measurements[name] for name in ("volume_ml", "suv_mean", "total_uptake")]
            values, remark = [*values, dice], _remarks(each)
        name = SHORT_METHOD_NAMES[method]
        rows[method] = [
            TableCell(f"■ {name}", None, method_colour(method)),
            *map(number_cell, values),
        ]
        notes += [f"{name}: {remark}"] * bool(remark)
    return TableView("Methods", columns_of(*METHOD_TITLES), rows, "\n".join(notes))


def visits_page(study: Study, result: LesionResult, selection: Selection) -> list[Block]:
    """One quantity at both visits: each pair's change, then the agreement of them all."""
    if len(result.visits) < 2:
        return [Text(ONE_VISIT, "note")]
    if not result.pairs:
        return [Text("No lesion is outlined at either visit.", "note")]
    choice = Choice("quantity", "Compare", {name: COMPARED[name] for name in result.repeatability})
    quantity = choice.value(selection)
    blocks: list[Block] = [choice, pair_table(result, quantity)]
    try:
        found = agreement(*paired_values(result.pairs, quantity))
    except InputError as problem:
        return [*blocks, Text(str(problem), "note")]
    return [*blocks, *agreement_blocks(found, UNITS.get(quantity, ""))]


def pair_key(pair: LesionPair) -> str:
    """A pair's row in `pair_table`. It follows the follow-up lesion through a change of partner."""
    return (
        f"B{pair.follow_up.number}"
        if pair.follow_up
        else f"A{pair.baseline and pair.baseline.number}"
    )


def pair_table(result: LesionResult, quantity: str) -> TableView:
    """Each pair's values, change and test-retest variability, with the statistics as a note."""
    rows, unit, note = {}, UNITS.get(quantity, "SUV"), ""
    for pair in result.pairs:
        values, lesions = pair.values(quantity), (pair.baseline, pair.follow_up)
        by_hand = bool(pair.follow_up and pair.follow_up.mark.partner is not None)
        remark = (
            "new" if not pair.baseline else "by hand" * by_hand if pair.follow_up else "not seen"
        )
        rows[pair_key(pair)] = [
            TableCell(" → ".join(str(each.number) if each else "–" for each in lesions)),
            *map(number_cell, values),
            number_cell(pair.change_percent(quantity), "+.1f"),
            number_cell(float(variability_percent(*values)), ".1f"),
            TableCell(remark, None, "muted"),
        ]
    if (found := result.repeatability[quantity]).pairs:
        note = (
            f"As a test and retest: median variability {found.median_percent:.1f}%, mean "
            f"{found.mean_percent:.1f}% ({format_number(found.mean_difference)} {unit}), "
            f"repeatability coefficient {found.coefficient_percent:.1f}%."
        )
    columns = [Column("Lesions"), Column("Baseline (A)", unit), Column("Follow-up (B)", unit)]
    columns += [Column("Change", "%"), Column("Variability", "%"), Column("")]
    return TableView("Paired lesions", columns, rows, note, export="pairs", selects=SELECTED_PAIR)


def report(study: Study, result: LesionResult) -> list[Block]:
    """Each visit's overview, the changes between visits, then every lesion and the classes."""
    classes, paired = result.setup.classes, len(result.visits) > 1
    visits = list(zip(VISIT_TITLES if paired else ("Scan",), result.visits, strict=True))
    blocks: list[Block] = [method_facts(result)]
    if result.percist:
        blocks += [Heading("PERCIST 1.0"), *percist_blocks(result)]
    for title, visit in visits:
        blocks += [Heading(f"{title}: maximum-intensity projections and lesions")]
        blocks.append(mips(visit, _window_top(result, visit), result.reference(visit.scan)))
        blocks.append(lesion_table(visit) if visit.kept else Text("No lesions."))
    if result.pairs:
        blocks += [Heading("Change from baseline to follow-up (%)"), change_table(result)]
    if plots := list(patlak_blocks(result, with_input=True)):
        blocks += [
            Heading(f"Ki by the Patlak plot, from {result.setup.settings.t_star:g} min"),
            *plots,
        ]
    for title, visit in visits:
        for lesion in visit.outlined:
            name = f"{title}, lesion" if paired else "Lesion"
            blocks += _lesion_section(name, visit, lesion, _window_top(result, visit, lesion))
    if classes:
        simulated = ", SIMULATED" * classes.simulated
        blocks.append(Heading(f"Kinetic classes{simulated} (mean, and dashed ± 1 SD)"))
        blocks += _printed_class_charts(classes)
    return blocks


def method_facts(result: LesionResult) -> Facts:
    """How the lesions were outlined."""
    settings, classes = result.setup.settings, result.setup.classes
    preset = f", {settings.filtering.preset} (Hoyng 2015)" * (settings.method == "kf")
    lines = [("Method", METHODS[settings.method] + preset)]
    return Facts([*lines, ("Classes", classes_text(classes))] if classes else lines)


def classes_text(classes: KineticClasses) -> str:
    """What the kinetic classes were learned from."""
    scans = f"{classes.scans} {'SIMULATED ' * classes.simulated}scan{'s' * (classes.scans > 1)}"
    frames = f"{len(classes.times)} frames over {classes.times.end[-1] / 60:.0f} min"
    return ", ".join(filter(None, (f"From {scans}", classes.tracer, frames)))


def _window_top(result: LesionResult, visit: VisitLesions, lesion: Lesion | None = None) -> float:
    """The maximum of a lesion, or of them all, over both visits, so that a change shows."""
    pair = next((p for p in result.pairs if lesion and lesion in (p.baseline, p.follow_up)), None)
    shown = (pair.baseline, pair.follow_up) if pair else (lesion,)
    alike = (each for each in result.visits if each.image.unit == visit.image.unit)
    lesions = (one for each in alike for one in each.outlined if lesion is None or one in shown)
    return max((each.statistics.maximum for each in lesions), default=0.0)


def mips(visit: VisitLesions, hottest: float, reference: Region | None) -> SliceRow:
    """Coronal and sagittal maximum-intensity projections, with the lesions and the other VOIs."""
    image, lesions = visit.image, visit.outlined
    values = image.read(image.grid.box)
    window = (0.0, hottest if hottest > 0 else float(np.fmax.reduce(values, None, initial=0)))
    slices = []
    for plane in (GridPlane(image.grid, orientation) for orientation in ORIENTATIONS[1:]):
        mip = plane.picture(np.fmax.reduce(values, plane.normal, keepdims=True))
        contours = [
            Contour(_projection(lesion.region, plane), OUTLINE_COLOUR, str(lesion.number))
            for lesion in lesions
        ]
        if reference:
            contours.append(Contour(_projection(reference, plane), REFERENCE_COLOUR, "ref."))
        if visit.has_ki and visit.idif:
            contours.append(
                Contour(_projection(visit.idif.region, plane), REFERENCE_COLOUR, "blood")
            )
        layer = Layer(mip, window, COLOUR_TABLE, image.unit)
        slices.append(slice_image(image.scan, plane, [layer], contours))
    return SliceRow(slices)


def lesion_table(visit: VisitLesions) -> TableView:
    """The lesions that were not rejected, keyed by number, and their sums."""
    unit = visit.image.unit
    columns = [Column("Lesion"), Column("Volume", "mL")]
    columns += [Column(title, unit) for title in ("Mean", "Maximum", "Peak")]
    columns += [Column("Total", f"{unit}·mL"), *[Column("Ki", UNITS["ki"])] * visit.has_ki]
    columns += columns_of("From", "Review")
    rows = {
        str(lesion.number): [
            TableCell(str(lesion.number)),
            *_value_cells(lesion),
            *[number_cell(lesion.ki)] * visit.has_ki,
            TableCell(lesion.source),
            TableCell(lesion.review + ", see checks" * bool(lesion.outline.warnings)),
        ]
        for lesion in visit.kept
    }
    volume, total = (
        number_cell(sum((lesion.measurements[name] for lesion in visit.outlined), 0.0))
        for name in ("volume_ml", "total_uptake")
    )
    blank = TableCell()
    sums = [TableCell("All"), volume, blank, blank, blank, total]
    rows["all"] = bold_cells(sums + [blank] * (len(columns) - len(sums)))
    notes = [f"{each.name}. {each.withheld_text}" for each in visit.kept if each.withheld]
    notes += [f"{e.name} has no Ki: {e.no_ki}." for e in visit.kept if e.no_ki and visit.has_ki]
    notes += ["Ki is from whole blood in the image, uncorrected for metabolites."] * visit.has_ki
    return TableView("Lesions", columns, rows, " ".join(notes))


def change_table(result: LesionResult) -> TableView:
    """Each pair's change in percent, and the test-retest statistics of them all."""
    rows, names = {}, list(result.repeatability)
    for pair in result.pairs:
        first, second = (
            str(each.number) if each else "none" for each in (pair.baseline, pair.follow_up)
        )
        changes = (number_cell(pair.change_percent(name), "+.1f") for name in names)
        rows[f"{first} {second}"] = [TableCell(f"Baseline {first}, follow-up {second}"), *changes]
    columns = columns_of("Lesions", *(COMPARED[name] for name in names))
    if result.percist and result.percist.category:  # A response is no test and retest.
        return TableView("Changes", columns, rows)
    found = result.repeatability.values()
    for title, percents in (
        ("Median test-retest variability", [each.median_percent for each in found]),
        ("Repeatability coefficient", [each.coefficient_percent for each in found]),
    ):
        rows[title] = bold_cells([TableCell(title), *(number_cell(p, ".1f") for p in percents)])
    note = "The last two rows apply only if nothing was treated in between."
    return TableView("Changes", columns, rows, note)


def close_up(visit: VisitLesions, lesion: Lesion, top: float) -> SliceRow:
    """Three planes through a lesion, from zero to `top`."""
    image, centre = visit.image, np.asarray(lesion.position)
    reach = np.abs(image.grid.corners(lesion.region.box) - centre).max() + CLOSE_UP_MARGIN_MM
    box = image.grid.box_around(centre, reach)
    grid, values, mask = image.grid.cropped(box), image.read(box), lesion.region.on(box)
    window, slices = (0.0, top), []
    for plane in (GridPlane.through(grid, orientation, centre) for orientation in ORIENTATIONS):
        layer = Layer(plane.picture(values[plane.box.slices]), window, COLOUR_TABLE, image.unit)
        contour = Contour(plane.picture(mask[plane.box.slices]), OUTLINE_COLOUR)
        slices.append(slice_image(image.scan, plane, [layer], [contour]))
    return SliceRow(slices, colour_bar="none")


def class_chart(classes: KineticClasses | None) -> Chart:
    """Each class's dose-normalised mean TAC, with its SD."""
    if classes is None:
        return Chart([], TIME, empty=NO_CLASSES)
    tacs = (
        Curve(each.name, classes.times, np.array(each.mean), CLASS_UNIT, np.array(each.sd))
        for each in classes.classes
    )
    series = [Series.of(tac, category_colour(index)) for index, tac in enumerate(tacs)]
    return Chart(series, Abscissa.of(classes.times))


def _printed_class_charts(classes: KineticClasses) -> Iterator[Chart]:
    """Paper shows the SD as dashed lines, and no colour twice in a chart."""
    means = class_chart(classes).series
    for first in range(0, len(means), len(PALETTE)):
        series = []
        for mean, each in zip(
            means[first : first + len(PALETTE)], classes.classes[first:], strict=False
        ):
            line = replace(mean, style="line", sd=None)
            bounds = (mean.y + sign * np.array(each.sd) for sign in (-1, 1))
            series += [line, *(replace(line, name="", y=y, style="dashed") for y in bounds)]
        yield Chart(series, TIME)


def unused_settings(study: Study, setup: LesionSetup) -> list[str]:
    """Those of other methods, and of steps that these scans do not have."""
    method = setup.settings.method
    is_dynamic = any(study.scans[key].frame_count > 1 for key in setup.scan_keys)
    is_used = {
        "adaptive_percent": method == "a50",
        "relative_percent": method == "relative",
        "fixed_suv": method == "fixed",
        "resolution_mm": method == "auto",
        "reference_tissue": any(visit.reference for visit in setup.visits),
        **dict.fromkeys(("t_star", "late_frames", "motion_correction"), is_dynamic),
        **dict.fromkeys(setup.settings.filtering.values(), setup.classes is not None),
    }
    return [name for name, used in is_used.items() if not used]


def _lesion_section(title: str, visit: VisitLesions, lesion: Lesion, top: float) -> Iterator[Block]:
    image, found = visit.image, lesion.measurements
    volume, maximum = format_number(found["volume_ml"]), format_number(found["suv_max"])
    figures = f"{volume} mL, maximum {maximum} {image.unit}"
    place = ", ".join(f"{each:.0f}" for each in np.asarray(lesion.position))
    yield Heading(f"{title} {lesion.number}: {figures}, at {place} mm (RAS)")
    beside: list[Block] = [close_up(visit, lesion, top)]
    if curve := lesion.tac:
        uptake = curve.values * image.unit_factor
        mean = Series("", curve.times.mid, uptake, OUTLINE_COLOUR, image.unit, "line")
        beside.append(Chart([mean], TIME, "Mean"))
    yield Row(beside, across=2, shares=(3, 2))
    if len(lesion.sub_regions) > 1 and _has_class_volumes(lesion):
        yield Text(f"Nearest class: {_class_volumes(lesion)}.", "note")


def _has_class_volumes(lesion: Lesion) -> bool:
    return bool(lesion.sub_regions) and "volume_ml" not in lesion.withheld


def _class_volumes(lesion: Lesion) -> str:
    parts = sorted(lesion.sub_regions, key=lambda part: -part.volume_ml)
    return ", ".join(f"{part.name} {format_number(part.volume_ml)} mL" for part in parts)


def _projection(region: Region, plane: GridPlane) -> Mask:
    shape, place = list(plane.grid.shape), list(region.box.slices)
    shape[plane.normal], place[plane.normal] = 1, slice(None)
    projected = np.zeros(shape, bool)
    projected[tuple(place)] = region.mask.any(plane.normal, keepdims=True)
    return plane.picture(projected)


VISITS_PAGE = Page("Visits", visits_page)
VIEWS = Views(
    report, [VISITS_PAGE, PATLAK_PAGE, PERCIST_PAGE], summary, unused_settings=unused_settings
)
