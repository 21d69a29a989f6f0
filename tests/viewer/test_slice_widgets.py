"""The slice widget, and the rows of slices and maps that are built on it."""

from dataclasses import replace

import numpy as np
import pytest
from PyQt6.QtCore import QPoint, QPointF, Qt
from PyQt6.QtGui import QImage
from PyQt6.QtTest import QTest

from support.viewer import LEFT, awkward_grids, drag_pixels, wheel
from tracekin.app.gui.session import Session
from tracekin.app.gui.viewer.slice_row import SliceRowWidget
from tracekin.app.gui.viewer.slice_widget import SliceWidget
from tracekin.app.render.colours import table
from tracekin.core.analysis.display.windows import map_window
from tracekin.core.data.grid import Box, as_point
from tracekin.core.data.results import ParameterMap
from tracekin.core.data.scan import Scan
from tracekin.core.study.study import Study
from tracekin.core.workflows.views import Layer, MapRow, SliceImage, SliceRow

GRIDS = awkward_grids()
BOX, HOT = Box.between((2, 3, 1), (20, 17, 14)), (6, 12, 9)


class TwoHandles(SliceWidget):
    def __init__(self):
        super().__init__()
        self.moves, self.drops = [], []
        self.show_picture(QImage(4, 4, QImage.Format.Format_RGB32), 100, 50)
        self.resize(400, 400)

    def handles_mm(self):
        return {"a": QPointF(10, 10), "b": QPointF(12, 10)}

    def move_handle(self, name, start_mm, end_mm):
        self.moves.append((name, end_mm - start_mm))

    def drop_handle(self, name, start_mm, end_mm):
        self.drops.append((name, end_mm - start_mm))


@pytest.fixture
def handles(qtbot):
    widget = TwoHandles()
    qtbot.addWidget(widget)
    widget.show()
    return widget


def shown_row(qtbot, grid, row):
    session = Session()
    session.open(Study({"pet": Scan(grid, np.zeros((*grid.shape, 1), np.float32))}))
    widget = SliceRowWidget(session)
    qtbot.addWidget(widget, before_close_func=lambda _: session.workers.close())
    widget.show_row(row)
    widget.resize(600, 300)
    widget.show()
    widget.grab()  # Painting places its views.
    return session, widget


def hot_spot(grid):
    values = np.zeros(grid.shape, np.float32)
    values[HOT] = 1
    return ParameterMap("k", "K", "1/min", "pet", grid, BOX, values[BOX.slices], (0, 1))


def colour_of(row, view, pixel):
    return row.grab().toImage().pixelColor(view.pos() + pixel).getRgb()


def test_the_nearest_handle_is_dragged_in_millimetres(handles):
    assert handles.image_rect().getRect() == (0, 100, 400, 200)
    drag_pixels(handles, [QPointF(47, 140), QPointF(67, 132)])
    assert handles.moves == handles.drops == [("b", QPointF(5, -2))]
    drag_pixels(handles, [QPointF(200, 200), QPointF(220, 200)])
    assert len(handles.drops) == 1


def test_escape_takes_a_drag_back_and_the_keys_move_each_handle(handles):
    QTest.mousePress(handles, LEFT, pos=QPoint(40, 140))
    QTest.mouseMove(handles, QPoint(80, 140))
    QTest.keyClick(handles, Qt.Key.Key_Escape)
    QTest.mouseRelease(handles, LEFT, pos=QPoint(80, 140))
    assert handles.moves == [("a", QPointF(10, 0)), ("a", QPointF())]
    for key in (Qt.Key.Key_Up, Qt.Key.Key_Return, Qt.Key.Key_Right):
        QTest.keyClick(handles, key)
    assert handles.drops == [("a", QPointF(0, -1)), ("b", QPointF(1, 0))]


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_a_click_on_a_maps_hot_voxel_puts_the_crosshair_there(qtbot, grid):
    position = as_point(grid.to_world(HOT))
    session, row = shown_row(qtbot, grid, MapRow([hot_spot(grid)] * 2, position))
    view, image = row.views[1], row.grab().toImage()
    pixels = [QPoint(x, y) for x in range(view.width()) for y in range(20, view.height())]
    greens = [image.pixelColor(view.pos() + pixel).green() for pixel in pixels]
    QTest.mouseClick(view, LEFT, pos=pixels[np.argmax(greens)])
    assert session.view.position == pytest.approx(position)


def test_a_map_row_follows_the_crosshair_and_steps_it(qtbot):
    grid = GRIDS["flipped"]
    start = grid.to_world(HOT)
    session, row = shown_row(qtbot, grid, MapRow([hot_spot(grid)], as_point(start)))
    (view,) = row.views
    spot = view.to_pixel(QPointF(4.5 * 4, 9.5 * 5)).toPoint()
    assert colour_of(row, view, spot)[1] > 150
    wheel(view, 0.5)
    assert session.view.position is None
    wheel(view, 0.5)
    assert session.view.position == pytest.approx(np.add(start, (0, 0, 6)))
    assert colour_of(row, view, spot) == tuple(table("viridis")[0])
    for key in (Qt.Key.Key_PageDown, Qt.Key.Key_Left, Qt.Key.Key_Down):
        QTest.keyClick(view, key)
    assert session.view.position == pytest.approx(np.add(start, (4, -5, 0)))


def test_fixed_slices_are_true_to_shape_and_leave_the_crosshair_alone(qtbot):
    image = SliceImage([Layer(np.ones((10, 10)), (0, 1), "grey")], (2.0, 1.0))
    session, row = shown_row(qtbot, GRIDS["plain"], SliceRow([image] * 4))
    row.show_row(SliceRow([image] * 3))
    assert [view.width() / view.height() for view in row.views] == pytest.approx([2] * 3, 0.02)
    assert 95 < row.heightForWidth(600) < 150
    wheel(row.views[0], 1)
    QTest.mouseClick(row.views[0], LEFT)
    assert session.view.position is None


def test_a_map_without_a_range_gets_one_from_its_values():
    fixed = hot_spot(GRIDS["plain"])
    assert map_window(replace(fixed, values=37 * fixed.values)) == (0, 1)
    assert map_window(replace(fixed, values=37 * fixed.values, window=None)) == (0, 40)
