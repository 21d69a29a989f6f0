"""A slider over a scan's frames, which also holds the range of a sum."""

from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PyQt6.QtWidgets import QSizePolicy, QWidget

from tracekin.app.gui.session import Session
from tracekin.app.gui.viewer.labels import format_time
from tracekin.app.gui.viewer.slice_widget import WheelAccumulator, use_caption_font
from tracekin.app.gui.widgets import theme
from tracekin.core.data.scan import Scan

HEIGHT = 28
TRACK_Y = 8
HANDLE = 5
INSET = 8
LABEL_GAP = 16
HELP = "Drag to choose a frame. Shift+drag sums a range of frames; drag its ends to change it."


def step_frame(session: Session, steps: int) -> None:
    """Move by so many frames, ending any sum."""
    session.set_view(frame=session.view.frame + steps, summed=None)


class FrameSlider(QWidget):
    """Frames are evenly spaced, so that the short early ones are as easy to reach as the rest."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._anchor: int | None = None
        """The end of the range that stays put while the other is dragged."""
        self._wheel = WheelAccumulator()
        self.setFixedHeight(HEIGHT)
        self.setMinimumWidth(80)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setToolTip(theme.tip(HELP))
        self.setAccessibleName("Frames")

    def x_of(self, frame: int) -> float:
        """Return the pixel column of a frame."""
        return INSET + frame * self._pitch

    @property
    def _pitch(self) -> float:
        scan = self.session.study.scans.get(self.session.view.scan)
        count = scan.frame_count if scan else 1
        return (self.width() - 2 * INSET) / max(count - 1, 1)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if not event:
            return
        x, summed = event.position().x(), self.session.view.summed
        self._anchor = None
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._anchor = self._frame_at(x)
        elif summed:
            near, far = sorted(summed, key=lambda frame: abs(self.x_of(frame) - x))
            self._anchor = far if abs(self.x_of(near) - x) <= INSET else None
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if not event:
            return
        frame = self._frame_at(event.position().x())
        if self._anchor is None:
            self.session.set_view(frame=frame, summed=None)
        else:
            self.session.set_view(summed=(min(frame, self._anchor), max(frame, self._anchor)))

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event and (steps := self._wheel.turned(event)):
            step_frame(self.session, steps)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        scan, view = self.session.scan, self.session.view
        if not scan:
            return
        with QPainter(self) as painter:
            self._paint_times(painter, scan)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            chosen = view.summed or (view.frame, view.frame)
            for (first, last), colour in (
                ((0, scan.frame_count - 1), theme.BORDER),
                (chosen, theme.ACCENT),
            ):
                painter.setBrush(QColor(colour))
                painter.drawRect(
                    QRectF(self.x_of(first), TRACK_Y - 2, (last - first) * self._pitch, 4)
                )
            for frame in chosen:
                painter.drawEllipse(QPointF(self.x_of(frame), TRACK_Y), HANDLE, HANDLE)

    def _paint_times(self, painter: QPainter, scan: Scan) -> None:
        """Labels as many frames with their starts as there is room for."""
        use_caption_font(painter)
        free, metrics = 0.0, painter.fontMetrics()
        for frame in range(0, scan.frame_count, max(1, round(4 / self._pitch))):
            x = self.x_of(frame)
            text = format_time(scan.times.starts[frame]) if scan.times else str(frame + 1)
            width = metrics.horizontalAdvance(text)
            left = x - width / 2 if frame else 0
            labelled = free <= left <= self.width() - width
            painter.setPen(QColor(theme.MUTED if labelled else theme.BORDER))
            painter.drawLine(QPointF(x, TRACK_Y + 3), QPointF(x, TRACK_Y + 6))
            if labelled:
                painter.drawText(QPointF(left, HEIGHT - 2), text)
                free = left + width + LABEL_GAP

    def _frame_at(self, x: float) -> int:
        return max(0, round((min(x, self.width() - INSET) - INSET) / self._pitch))
