"""A reading of rest and stress in the real window: each step's time, and the longest stall."""

import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from harness.figures import Figure
from harness.inputs import water_files
from harness.processes import Cost
from harness.window import in_window, median, send, ticks, wait
from PyQt6.QtCore import QEvent, QPointF
from PyQt6.QtWidgets import QApplication

from topics import water
from tracekin.app.gui.viewer.pane import SlicePane
from tracekin.app.gui.voi_edits import add_voi, change
from tracekin.app.gui.workflows.cardiac.axes_page import AxesPage
from tracekin.core.cardiac.contours import surface_point
from tracekin.core.data.region import Region
from tracekin.core.io.masks import read_mask

TITLE = "Reading a water study"
SIZES = {size: water.SIZES[size] for size in ("usual", "tenfold")}
EDITS, DRAG_PIXELS = 3, range(1, 11)
DROP_LIMIT_S, STALL_LIMIT_S = 0.2, 0.03
GLANCE_STEPS = 100
"""Of three idle ticks each, so about a third of a second."""


def measure(size):
    figures, folder = [], water_files(size)
    with tempfile.TemporaryDirectory() as scratch:
        in_window(lambda window: figures.extend(read(window, folder, Path(scratch), size)))
    return figures


def turn_to(window, index: int):
    """From the summary until that page is up to date and painted."""
    pages = window.workspace.pages
    ticks(window, partial(pages.setCurrentIndex, 0))
    return ticks(window, partial(pages.setCurrentIndex, index))[-1]


class Reading:
    """Times a reader's steps in the window, and keeps the longest stall of each."""

    def __init__(self, window) -> None:
        self.window, self.stalls = window, {}

    def step(self, job: str, *commands, limit_s: float | None = None) -> Figure:
        runs = [ticks(self.window, command) for command in commands]
        gaps = np.vstack([np.diff(run, axis=0) for run in runs])
        self.stalls[job] = Cost(*gaps[gaps[:, 0].argmax()].tolist())
        return Figure(job, median([run[-1] for run in runs]), limit_s)

    def open(self, folder: Path) -> Figure:
        scans = [folder / "rest", folder / "stress"]
        opening = self.step("Opening and analysing", partial(self.window.opener.open, scans))
        self.step("A glance at the summary", *[lambda: None] * GLANCE_STEPS)
        return opening

    def turn_pages(self):
        pages, firsts = self.window.workspace.pages, []
        for index in filter(pages.isTabVisible, range(1, pages.count())):
            turns = [turn_to(self.window, index) for _ in range(EDITS)]
            firsts.append(Cost(*turns[0].tolist()))
            yield Figure(f"Summary to {pages.tabText(index)}", median(turns), 0.05)
        yield Figure("The slowest first turn to a page", max(firsts), 0.05)

    def short_axis_view(self):
        page = next(each for each in QApplication.allWidgets() if isinstance(each, AxesPage))
        ticks(self.window, partial(self.window.workspace.pages.setCurrentWidget, page))
        return page.views["short"]

    def drag_axis(self):
        view = self.short_axis_view()
        handle = next(iter(view.handles().values()))
        places = [handle + QPointF(pixels, 0) for pixels in DRAG_PIXELS]
        send(view, QEvent.Type.MouseButtonPress, handle)
        moves = (partial(send, view, QEvent.Type.MouseMove, place) for place in places)
        yield self.step("A dragged axis to the polar map", *moves, limit_s=0.1)
        drop = partial(send, view, QEvent.Type.MouseButtonRelease, places[-1])
        yield self.step("A dropped axis to new results", drop)
        assert self.window.session.result.setup.axes

    def drag_contours(self, limit_s: float | None):
        session, view, drops = self.window.session, self.short_axis_view(), []
        for degrees in range(0, 360, 360 // EDITS):
            lv = session.result.ventricle.lv
            outside = lv.axes.from_cylinder(lv.axes.to_heart(view.plane.centre)[2], degrees, 50)
            grip = view.pixel_of(surface_point(lv.shell, "epicardium", outside))
            places = [grip + QPointF(pixels, pixels) for pixels in DRAG_PIXELS]
            send(view, QEvent.Type.MouseButtonPress, grip)
            moves = (partial(send, view, QEvent.Type.MouseMove, place) for place in places)
            following = self.step("A dragged contour to its outline", *moves, limit_s=1 / 60)
            drop = partial(send, view, QEvent.Type.MouseButtonRelease, places[-1])
            drops.append(self.step("A dropped contour to new numbers", drop, limit_s=limit_s))
        assert len(session.result.setup.wall.drags) == EDITS
        yield following
        yield replace(drops[0], cost=median([each.cost for each in drops]))


class MapPictures:
    """Times each edit until the axial view holds a map again, be it provisional."""

    def __init__(self, window) -> None:
        self.pane, self.waits = window.findChild(SlicePane), []

    def timed(self, edit):
        def run() -> None:
            began, before = clocks(), self.shown()
            edit()
            wait(lambda: self.shown() not in (None, before))
            self.waits.append(clocks() - began)

        return run

    def shown(self):
        return self.pane._shown.row.overlay


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def read(window, folder: Path, scratch: Path, size: str):
    reading, session, usual = Reading(window), window.session, size == "usual"
    step, stalls = reading.step, reading.stalls
    yield reading.open(folder)
    yield from reading.turn_pages()
    yield from reading.drag_axis()
    yield from reading.drag_contours(DROP_LIMIT_S if usual else None)
    ticks(window, partial(window.workspace.show_page, ""))

    aorta = read_mask(folder / "rest-aorta.nii", session.scan.grid)
    voi = add_voi(session, "Aorta", aorta, "arterial")
    ticks(window, lambda: None)
    parts = [
        Region.of(aorta.mask[:, :, n:], np.add(aorta.box.start, (0, 0, n)))
        for n in range(1, EDITS + 1)
    ]
    trims = (partial(change, session, "Trim", [voi], region=part) for part in parts)
    pictures, limit_s = MapPictures(window), 0.15 if usual else 0.5
    final = step("A changed blood VOI to final maps", *map(pictures.timed, trims), limit_s=limit_s)
    yield Figure("A changed blood VOI to a provisional map", median(pictures.waits), limit_s)
    yield final
    assert not session.result.failed
    yield step("Saving", partial(window.document.save, scratch / "study.tracekin"))
    yield step("Exporting, with the report", partial(window.review.export, scratch / "results"))
    opening = stalls.pop("Opening and analysing")
    yield Figure("Longest stall while opening", opening, STALL_LIMIT_S)
    yield Figure("Longest stall afterwards", max(stalls.values()), STALL_LIMIT_S)
