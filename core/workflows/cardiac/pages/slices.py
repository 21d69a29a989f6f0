"""Flow in contiguous short-axis and long-axis slices, over the anatomy.

Colour is flow, and it fades where there is little tissue, so that the wall has no cut edge and no
false rim of low flow. Blood and the other organs lie beneath it in grey, unless all tissue is asked
for.
Lengths and levels here are judgements, and change no number.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tracekin.core.analysis.smoothing import gaussian_smooth
from tracekin.core.base.arrays import Floats
from tracekin.core.cardiac.axes import VIEW_TITLES, CardiacPlane, CardiacView, cardiac_plane
from tracekin.core.cardiac.maps import FLOW_UNIT
from tracekin.core.data.grid import Box, as_point
from tracekin.core.study.study import Study
from tracekin.core.workflows.cardiac.pages.scales import colouring
from tracekin.core.workflows.cardiac.results import CardiacResult, ExamResult
from tracekin.core.workflows.views import (
    NARROW,
    Block,
    Choice,
    Contour,
    Layer,
    Row,
    Scroll,
    Selection,
    SliceImage,
    SliceRow,
    Text,
)

MIN_FIELD_MM, PIXELS, THICKNESS_MM = 120.0, 80, 8.0
MARGIN_MM = 12.0
"""Beyond base and apex. A dilated ventricle gets a wider field."""
TOWARDS_RV_MM = 14.0
"""The field is moved this far to the septum's side, to hold the right ventricle."""
LONG_AXIS_SLICES = 9
FADE_TISSUE = (0.12, 0.45)
"""Colour sets in at the first of these levels of the tissue image, and is full at the second."""
MIN_OPACITY = 0.7
"""Of measured wall, so that a defect with little uptake still shows its flow."""
FADE_MM = (2.0, 6.0)
"""From the wall, over which colour gives way to grey. The liver would pass for a defect."""
GREY_BLOOD, GREY_TISSUE, FULL_GREY_TISSUE = 0.1, 0.4, 0.35
"""The greys of blood and of tissue, which the thin wall of the RV is enough to reach."""
SOFTENING_VOXELS = 1.2
"""The FWHM that takes the voxels' steps out of an oblique slice."""
CONTOUR_COLOUR = "#ffffff"
DIRECTIONS: dict[CardiacView, str] = {
    "short": "apex to base",
    "horizontal": "inferior to anterior",
    "vertical": "septum to lateral wall",
}
ABBREVIATIONS: dict[CardiacView, str] = {"short": "SA", "horizontal": "HLA", "vertical": "VLA"}
ACROSS_ALL, ACROSS_FEWER, ACROSS_ONE = 7, 5, 4

Place = tuple[CardiacView, int]
"""A view, and the number of one of its slices from 0."""


class _Pictures(NamedTuple):
    """Volumes over the maps' box, or a slice of each."""

    grey: Floats
    flow: Floats
    opacity: Floats
    wall: Floats


_CUT: WeakKeyDictionary[ExamResult, dict[tuple[Place | None, bool], _Pictures]] = (
    WeakKeyDictionary()
)
"""Each scan's volumes under None and the slices cut so far, without and with all tissue."""


def slice_count(result: CardiacResult, view: CardiacView) -> int:
    """Enough to pass through the whole ventricle."""
    length = result.ventricle.lv.axes.length
    return int(np.ceil(length / THICKNESS_MM)) + 1 if view == "short" else LONG_AXIS_SLICES


def slice_rows(
    study: Study,
    result: CardiacResult,
    places: Sequence[Place],
    *,
    contours: bool = False,
    all_tissue: bool = False,
) -> list[SliceRow]:
    """These slices of each scan, stress above rest, each row beside its colour bar.

    Rest flow is as measured, without the rate-pressure correction.
    """
    rows: list[SliceRow] = []
    for state, exam in reversed(result.exams.items()):
        scale, slices = colouring(study, result, state), []
        for view, number in places:
            cut = _slice(exam, (view, number), all_tissue)
            colours = scale.window, scale.table, FLOW_UNIT, scale.cutoff, cut.opacity
            layers = [Layer(cut.grey, (0.0, 1.0), "grey"), Layer(cut.flow, *colours)]
            outline = [Contour(cut.wall, CONTOUR_COLOUR)] if contours else []
            name = slice_name((view, number))
            slices.append(SliceImage(layers, letters=(name, ""), contours=outline))
        rows.append(SliceRow(slices, state.capitalize(), colour_bar="side"))
    return rows


def slice_name(place: Place) -> str:
    """Such as "SA 3"."""
    return f"{ABBREVIATIONS[place[0]]} {place[1] + 1}"


def slice_strip(study: Study, result: CardiacResult, short: int = 4) -> list[SliceRow]:
    """Flow at the `strip_places`."""
    return slice_rows(study, result, strip_places(result, short))


def strip_places(result: CardiacResult, short: int) -> list[Place]:
    """So many short-axis slices from apex to base, then the middle one of each long axis."""
    count, middle = slice_count(result, "short"), LONG_AXIS_SLICES // 2
    numbers = np.linspace(0.22 * count, 0.76 * count, short).astype(int).tolist()
    places: list[Place] = [("short", number) for number in numbers]
    return [*places, ("horizontal", middle), ("vertical", middle)]


def slices_page(study: Study, result: CardiacResult, selection: Selection) -> list[Block]:
    """All three views, or one of them larger. Each scrolls through its series."""
    options = {"all": "All three views"} | {str(view): VIEW_TITLES[view] for view in VIEW_TITLES}
    which = Choice("slice view", "Show", options)
    contours = Choice("contours", "Contours", tip="Outline the wall that is measured")
    shown, outlined = which.value(selection), contours.value(selection) == "on"
    tip = "Unmasked: colour the right ventricle and the organs too. Their flow is not validated"
    tissue = Choice("all tissue", "All tissue", tip=tip)
    hint = f"{THICKNESS_MM:g} mm slices, MBF in {FLOW_UNIT}. Scroll by wheel or keys."
    unmasked = tissue.value(selection) == "on"
    rows = partial(slice_rows, study, result, contours=outlined, all_tissue=unmasked)
    controls = Row([which, contours, tissue, Text(hint, "note")], shares=(2, 1, 1, 4))
    return [controls, *series_page(result, selection, shown, rows)]


def series_page(
    result: CardiacResult,
    selection: Selection,
    shown: str,
    rows_at: Callable[[Sequence[Place]], list[SliceRow]],
) -> list[Block]:
    """The scrolling series of one view, or of "all", with the rows that `rows_at` cuts."""

    def series(view: CardiacView, across: int) -> Row:
        count = slice_count(result, view)
        last, key = max(count - across, 0), f"first slice:{view}:{across}"
        first = min(max(int(selection.get(key, last // 2)), 0), last)
        places = [(view, number) for number in range(first, min(first + across, count))]
        title = f"{VIEW_TITLES[view]}, {DIRECTIONS[view]}: {first + 1} to {first + len(places)}"
        rows = rows_at(places)
        scrolled = [replace(row, across=across, scroll=Scroll(key, first, last)) for row in rows]
        return Row([Text(f"{title} of {count}", "note"), *scrolled], across=1)

    if shown != "all":
        return [series(view, ACROSS_ONE) for view in VIEW_TITLES if view == shown]
    if len(result.exams) == 1:  # There is the height for each view to have a row.
        return [series(view, ACROSS_FEWER) for view in VIEW_TITLES]
    across = ACROSS_FEWER if NARROW.value(selection) == "on" else ACROSS_ALL
    long_axes = Row([series("horizontal", across // 2), series("vertical", across // 2)])
    return [series("short", across), long_axes]


def cut_volumes(exam: ExamResult, place: Place, volumes: Sequence[Floats]) -> list[Floats]:
    """Slice volumes over the maps' box: the mean of two planes, a quarter in from either face."""
    from scipy.ndimage import map_coordinates  # Slow to import.

    positions = [_plane(exam, place[0], place[1] + part).positions() for part in (-0.25, 0.25)]
    voxels = np.moveaxis(exam.maps.grid.to_voxels(positions) - exam.maps.box.start, -1, 0)
    return [map_coordinates(each, voxels, np.float32, order=1).mean(axis=0) for each in volumes]


def _slice(exam: ExamResult, place: Place, all_tissue: bool) -> _Pictures:
    cut, whole, key = _CUT.setdefault(exam, {}), (None, all_tissue), (place, all_tissue)
    if whole not in cut:
        cut[whole] = _volumes(exam, all_tissue)
    if key not in cut:
        grey, flow, opacity, wall = cut_volumes(exam, place, cut[whole])
        cut[key] = _Pictures(grey, flow / np.maximum(opacity, 1e-6), opacity.clip(0, 1), wall)
    return cut[key]


def _plane(exam: ExamResult, view: CardiacView, number: float) -> CardiacPlane:
    axes, across = exam.wall.axes, (number - LONG_AXIS_SLICES // 2) * THICKNESS_MM
    through = {
        "short": (0, 0, axes.length - number * THICKNESS_MM),
        "horizontal": (0, across, 0),
        "vertical": (across, 0, 0),
    }[view]
    field_mm = max(MIN_FIELD_MM, axes.length + 2 * MARGIN_MM)
    plane = cardiac_plane(axes, view, axes.to_world(through), field_mm, field_mm / PIXELS)
    shift = TOWARDS_RV_MM * (view != "vertical") * axes.directions[0]
    return replace(plane, centre=as_point(plane.centre - shift))


def _volumes(exam: ExamResult, all_tissue: bool) -> _Pictures:
    """Flow is multiplied by its opacity, so that what is hidden adds nothing to a slice."""
    from scipy.ndimage import distance_transform_edt  # Slow to import.

    maps, channels = exam.maps, exam.maps.anatomy.channels
    wall, measured = exam.wall.region.on(maps.box), np.isfinite(maps.mbf)
    # The wall's blurred edge takes the flow of its nearest measured voxel.
    known = measured if all_tissue else wall & measured
    flow, opacity = (np.zeros(maps.box.shape, np.float32, "F") for _ in range(2))
    if known.any():
        reach = Box.around(known).padded(maps.grid.voxels_in(FADE_MM[1]) + 1)
        near = (reach.shifted(maps.box.start) & maps.box).within(maps.box)
        distance, nearest = distance_transform_edt(
            ~known[near], maps.grid.spacing, return_indices=True
        )
        tissue = np.interp(channels["tissue"][near], FADE_TISSUE, (0, 1))
        faded = tissue * np.interp(distance, FADE_MM, (1, 0))
        flow[near] = maps.mbf[near][tuple(nearest)]
        opacity[near] = np.maximum(faded, MIN_OPACITY * known[near])
    blood = np.minimum(channels["lv_blood"] + channels["rv_blood"], 1)
    grey = GREY_BLOOD * blood + GREY_TISSUE * np.tanh(channels["tissue"] / FULL_GREY_TISSUE)
    volumes = grey, flow * opacity, opacity, wall.astype(np.float32)
    fwhm_mm = SOFTENING_VOXELS * maps.grid.spacing
    return _Pictures(*(gaussian_smooth(each, maps.grid, fwhm_mm) for each in volumes))
