"""A workflow's row of slices or maps in the window, drawn as in its report."""

import numpy as np
from PyQt6.QtCore import QPointF, QRectF, QSize, QSizeF, Qt
from PyQt6.QtGui import (
    QColor,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPixmap,
    QShowEvent,
)
from PyQt6.QtWidgets import QSizePolicy, QWidget

from tracekin.app.gui.session import Session
from tracekin.app.gui.viewer.slice_widget import Modifier, MouseDrag, SliceWidget
from tracekin.app.gui.widgets import theme
from tracekin.app.render.ink import Ink
from tracekin.app.render.slices import draw_slice_row, slice_row_height
from tracekin.core.analysis.display.planes import GridPlane, clamped_voxel, voxel_centre
from tracekin.core.base.arrays import Floats
from tracekin.core.data.grid import Box, Grid, Point
from tracekin.core.workflows.map_slices import map_row_slices
from tracekin.core.workflows.views import MapRow, SliceImage, SliceRow

SCREEN = Ink(
    theme.TEXT,
    theme.MUTED,
    theme.BORDER,
    theme.RAISED,
    theme.ACCENT,
    theme.PASS,
    theme.WARN,
    theme.FAIL,
)
TEXT_POINTS, CROSSHAIR_RADIUS_PX = 8.0, 3.5
USUAL_WIDTH_PX, MIN_SLICE_PX, MAX_SLICE_PX = 640, 70, 400
HELP = "A click or the arrow keys move the crosshair; the wheel and Page Up or Down change slice."


class RowSlice(SliceWidget):
    """Lies exactly over one of a row's pictures. On a map it shows and moves the crosshair."""

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent=parent)
        self._session = session
        self._map: tuple[Grid, Box, Point] | None = None
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent, False)

    def cover(self, image: SliceImage, shown_map: tuple[Grid, Box, Point] | None) -> None:
        """Take on a slice. A map gives its grid, the box shown and the default crosshair."""
        rows, columns = image.layers[0].values.shape
        self.picture_mm = QSizeF(columns * image.pixel_mm[0], rows * image.pixel_mm[1])
        self.title, self._map, self.scrollable = image.title, shown_map, bool(shown_map)
        self.setAccessibleName(image.title)
        self.setToolTip(theme.tip(HELP) if shown_map else "")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus if shown_map else Qt.FocusPolicy.NoFocus)

    @property
    def is_empty(self) -> bool:
        return False

    def background(self) -> Qt.GlobalColor:
        return Qt.GlobalColor.transparent

    def paint_captions(self, painter: QPainter) -> None:
        """The row has drawn them."""

    def paint_overlay(self, painter: QPainter) -> None:
        if self._map:
            plane, position = self._crosshair()
            corner, pixel_mm = self._frame(plane)
            coordinates = plane.to_plane_coordinates(clamped_voxel(plane.grid, position))
            centre = self.to_pixel(QPointF(*((coordinates - corner) * pixel_mm)))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(theme.ACCENT))
            painter.drawEllipse(centre, CROSSHAIR_RADIUS_PX, CROSSHAIR_RADIUS_PX)

    def begin_drag(self, event: QMouseEvent) -> MouseDrag | None:
        self._point_at(event)
        return MouseDrag(self._point_at)

    def step_slice(self, steps: int) -> None:
        self._step(0, 0, steps)

    def step_in_plane(self, right: int, down: int, modifiers: Modifier) -> bool:
        self._step(right, down, 0)
        return bool(self._map)

    def _step(self, right: int, down: int, slices: int) -> None:
        if self._map:
            plane, position = self._crosshair()
            self._session.set_view(position=plane.step_from(position, right, down, slices))

    def _point_at(self, event: QMouseEvent) -> None:
        if self._map and QRectF(self.rect()).contains(event.position()):
            plane, at = self._crosshair()[0], self.to_mm(event.position())
            corner, pixel_mm = self._frame(plane)
            voxel = plane.to_voxels(corner + np.array([at.x(), at.y()]) / pixel_mm)
            self._session.set_view(position=voxel_centre(plane.grid, plane.grid.to_world(voxel)))

    def _crosshair(self) -> tuple[GridPlane, Point]:
        """Its slice and its world position."""
        assert self._map
        position = self._session.view.position or self._map[2]
        return GridPlane.through(self._map[0], "axial", position), position

    def _frame(self, plane: GridPlane) -> tuple[Floats, Floats]:
        """The column and row of the picture's top left corner, and a voxel's width and height."""
        assert self._map
        return np.array(plane.bounds(self._map[1])[:2]), np.linalg.norm(plane.directions, axis=1)


class SliceRowWidget(QWidget):
    """Shows fixed slices, or maps in the axial slice of the crosshair."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.views: list[RowSlice] = []
        self._session, self._study = session, session.study
        self._row: SliceRow | MapRow = SliceRow(())
        self._slices = SliceRow(())
        self._planes: list[GridPlane] = []
        self._pixmap: QPixmap | None = None
        policy = QSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)
        session.view_changed.connect(self._follow_crosshair)

    def show_row(self, row: SliceRow | MapRow) -> None:
        """Show a row of the session's present study in place of the last."""
        self._row, self._study = row, self._session.study
        self._cut()
        while len(self.views) > len(self._slices.slices):
            self.views[-1].hide()
            self.views.pop().deleteLater()
        for index, image in enumerate(self._slices.slices):
            if index == len(self.views):
                self.views.append(RowSlice(self._session, self))
                self.views[index].show()
            self.views[index].cover(image, _map_frame(row, index))
        self.setAccessibleName("Maps side by side" if isinstance(row, MapRow) else row.label)
        self.updateGeometry()
        self._invalidate()

    def heightForWidth(self, width: int) -> int:
        return self._height(width, MAX_SLICE_PX)

    def sizeHint(self) -> QSize:
        return QSize(USUAL_WIDTH_PX, self.heightForWidth(USUAL_WIDTH_PX))

    def minimumSizeHint(self) -> QSize:
        return QSize(2 * MIN_SLICE_PX, self._height(USUAL_WIDTH_PX, MIN_SLICE_PX))

    def showEvent(self, event: QShowEvent | None) -> None:
        self._follow_crosshair()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        pixmap = self._rendered()
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, pixmap)

    def _height(self, width: int, max_slice_px: int) -> int:
        inner = max(width, MIN_SLICE_PX)
        return round(slice_row_height(self, self._slices, inner, TEXT_POINTS, max_slice_px))

    def _crosshair_planes(self) -> list[GridPlane]:
        if not isinstance(row := self._row, MapRow):
            return []
        position = self._session.view.position or row.position
        return [GridPlane.through(each.grid, "axial", position) for each in row.maps]

    def _cut(self) -> None:
        row, self._planes = self._row, self._crosshair_planes()
        if isinstance(row, MapRow):
            row = map_row_slices(self._study, row, self._session.view.position)
        self._slices = row

    def _follow_crosshair(self) -> None:
        if self.isVisible():
            if self._planes != self._crosshair_planes():
                self._cut()
                self._invalidate()
            self.update()

    def _invalidate(self) -> None:
        self._pixmap = None
        self.update()

    def _rendered(self) -> QPixmap:
        """Drawing the row tells where its slices lie, so this also places the views."""
        ratio = self.devicePixelRatioF()
        if self._pixmap is None or self._pixmap.size() != self.size() * ratio:
            self._pixmap = QPixmap(self.size() * ratio)
            self._pixmap.setDevicePixelRatio(ratio)
            self._pixmap.fill(Qt.GlobalColor.transparent)
            area = QRectF(self.rect())
            with QPainter(self._pixmap) as painter:
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                placed = draw_slice_row(painter, area, self._slices, SCREEN, TEXT_POINTS)
            for view, rectangle in zip(self.views, placed, strict=True):
                view.setGeometry(rectangle.toRect())
        return self._pixmap


def _map_frame(row: SliceRow | MapRow, index: int) -> tuple[Grid, Box, Point] | None:
    if isinstance(row, SliceRow):
        return None
    return row.maps[index].grid, row.box or row.maps[index].box, row.position
