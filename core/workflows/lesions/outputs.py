"""The label images, tables, headline values and edits that are written from the lesions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace

import numpy as np

from tracekin.core.analysis.agreement import Repeatability, variability_percent
from tracekin.core.data.classes import KineticClasses
from tracekin.core.data.region import union
from tracekin.core.data.results import Cell, LabelMap, Table
from tracekin.core.kinetics.model import CLEARANCE
from tracekin.core.workflows.lesions.results import (
    CLASS_MAP,
    LESIONS,
    QUANTITIES,
    UNITS,
    Lesion,
    LesionPair,
    VisitLesions,
    paired_values,
)
from tracekin.core.workflows.lesions.setup import UNPAIRED, LesionVisit
from tracekin.core.workflows.outputs import frame_table, label_map, table_from_rows

# The methods that are not thresholds.
ALGORITHMS = {"auto": "Model fitting", "kf": "TAC classification"}
LESION_COLUMNS = (
    *("lesion", *QUANTITIES, "review", "source", "x", "y", "z", "voxels"),
    *("mean", "max", "peak", "threshold", "background", "doubts", "index", "name"),
)


def label_maps(
    prefix: str, visit: VisitLesions, classes: KineticClasses | None, method: str
) -> Iterator[LabelMap]:
    """Yield the lesions' label image and, with classes, the class map."""
    grid, lesions = visit.image.grid, visit.outlined
    box = union([lesion.region for lesion in lesions]).box
    labels = {lesion.number: (lesion.name, lesion.region) for lesion in lesions}
    outlines = label_map(prefix + LESIONS, "Lesions", visit.scan, grid, box, labels)
    yield replace(outlines, method=ALGORITHMS.get(method, "Thresholding"))
    if classes and visit.class_map is not None:
        title, names = "Kinetic classes", dict(enumerate(classes.names, 1))
        values = visit.class_map
        yield LabelMap(
            prefix + CLASS_MAP, title, visit.scan, grid, grid.box, values, names, ALGORITHMS["kf"]
        )


def visit_tables(
    prefix: str, visit: VisitLesions, classes: KineticClasses | None
) -> Iterator[Table]:
    """Yield a visit's tables of lesions and TACs and, with classes, of sub-regions."""
    scan, unit = visit.image.scan, visit.image.unit
    units = UNITS | dict.fromkeys("xyz", "mm") | dict.fromkeys(("threshold", "background"), unit)
    units |= dict.fromkeys(("mean", "max", "peak"), scan.unit)
    rows = [_lesion_row(lesion, visit) for lesion in visit.kept]
    columns = (*LESION_COLUMNS, *("ki", "ki_se") * visit.is_dynamic, "flag")
    units = {name: unit for name, unit in (units | {"ki_se": CLEARANCE}).items() if name in columns}
    yield table_from_rows(prefix + LESIONS, rows, units, columns)
    parts = [(lesion, part) for lesion in visit.outlined for part in lesion.sub_regions]
    tacs = [each.tac for each in visit.outlined if each.tac]
    if tacs := tacs + [part.tac for _, part in parts]:
        curves = {tac.name: tac.values for tac in tacs}
        yield frame_table(f"{prefix}tacs", tacs[0].times, curves, dict.fromkeys(curves, scan.unit))
    if classes and visit.class_map is not None:
        names = classes.names
        yield Table(prefix + CLASS_MAP, {"index": range(1, len(names) + 1), "name": names})
        by_class: dict[str, Sequence[Cell]] = {
            "lesion": [lesion.number for lesion, _ in parts],
            "class": [part.name for _, part in parts],
            "volume_ml": [
                None if "volume_ml" in lesion.withheld else part.volume_ml for lesion, part in parts
            ],
            "suv_mean": [
                part.mean if np.isfinite(lesion.suv_measurements["suv_mean"]) else None
                for lesion, part in parts
            ],
            "flag": [lesion.flag or None for lesion, _ in parts],
        }
        yield Table(f"{prefix}sub_regions", by_class, {"volume_ml": "mL"})


def _lesion_row(lesion: Lesion, visit: VisitLesions) -> dict[str, Cell]:
    found, factor = lesion.measurements, visit.image.unit_factor
    return {
        "lesion": lesion.number,
        **lesion.suv_measurements,
        "review": lesion.review,
        "source": lesion.source,
        **dict(zip("xyz", lesion.position or (None,) * 3, strict=True)),
        "voxels": lesion.region.count,
        **{name: found[f"suv_{name}"] / factor for name in ("mean", "max", "peak")},
        "threshold": lesion.outline.level,
        "background": lesion.outline.background,
        "doubts": "; ".join(lesion.outline.warnings) or None,
        # With these two, the table also names the labels of the image beside it.
        "index": lesion.number,
        "name": lesion.name,
        "flag": lesion.flag or None,
        "ki": lesion.ki,
        "ki_se": lesion.ki_se,
    }


def pair_tables(
    pairs: Sequence[LesionPair], repeats: Mapping[str, Repeatability]
) -> Iterator[Table]:
    """Yield the tables of each pair's changes and of the test-retest statistics."""
    columns: dict[str, Sequence[Cell]] = {
        "baseline_lesion": [pair.baseline.number if pair.baseline else None for pair in pairs],
        "follow_up_lesion": [pair.follow_up.number if pair.follow_up else None for pair in pairs],
    }
    for name in repeats:
        first, second = paired_values(pairs, name)
        columns[f"baseline_{name}"], columns[f"follow_up_{name}"] = first.tolist(), second.tolist()
        columns[f"{name}_change_percent"] = [pair.change_percent(name) for pair in pairs]
        columns[f"{name}_variability_percent"] = variability_percent(first, second).tolist()
    visits = {
        f"{visit}_{name}": UNITS[name] for visit in ("baseline", "follow_up") for name in UNITS
    }
    yield Table("pairs", columns, {name: visits[name] for name in columns if name in visits})
    rows = [{"quantity": name, **asdict(found)} for name, found in repeats.items()]
    yield table_from_rows("test_retest", rows)


def visit_headline(prefix: str, visit: VisitLesions) -> dict[str, Cell]:
    """Return a visit's lesion count, totals, highest SUV and resolution.

    A total that would lack a lesion's value is missing.
    """
    values = [lesion.suv_measurements for lesion in visit.outlined]
    found: dict[str, Cell] = {
        "lesions": len(values),
        "total_volume_ml": float(sum(each["volume_ml"] for each in values)),
        "total_uptake": float(sum(each["total_uptake"] for each in values))
        if visit.in_suv
        else None,
        "highest_suv_max": float(np.max([each["suv_max"] for each in values])) if values else None,
        "resolution_mm": visit.resolution.fwhm_mm if visit.resolution else None,
    }
    return {prefix + name: value for name, value in found.items()}


def manual_edits(title: str, marked: LesionVisit, visit: VisitLesions) -> Iterator[str]:
    """Yield a sentence for the reference, and for each rejection, outline and pairing by hand."""
    if marked.reference:
        place = ", ".join(f"{each:.0f}" for each in marked.reference)
        yield f"{title}reference".capitalize() + f" placed at {place} mm (RAS)."
    for lesion in visit.lesions:
        name, partner = f"{title}lesion {lesion.number}".capitalize(), lesion.mark.partner
        if lesion.mark.rejected:
            yield f"{name} rejected."
        elif lesion.edited:
            yield f"{name} edited by hand."
        if partner is not None:
            pairing = "unpaired" if partner == UNPAIRED else f"paired with {partner}"
            yield f"{name} {pairing} by hand."
