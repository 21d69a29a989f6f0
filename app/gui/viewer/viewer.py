"""The images of the open study: linked views, colour bars, and the bars that control them."""

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QGridLayout, QHBoxLayout, QWidget

from tracekin.app.gui.session import Session
from tracekin.app.gui.viewer import scene
from tracekin.app.gui.viewer.bars import DisplayBar, FrameBar, Readout, tool_button
from tracekin.app.gui.viewer.colour_bars import ColourBars
from tracekin.app.gui.viewer.commands import ViewerCommands
from tracekin.app.gui.viewer.jobs import FrameLoader, LatestRequest
from tracekin.app.gui.viewer.pictures import RowPicture, SliceRenderer
from tracekin.app.gui.viewer.scene import ViewerScene, distinct_scales
from tracekin.app.gui.viewer.tool import Tool
from tracekin.app.gui.viewer.views import LinkedViews
from tracekin.core.analysis.display.planes import grid_contains
from tracekin.core.analysis.display.windows import ScanOverview
from tracekin.core.base.errors import InputError
from tracekin.core.data.grid import Point
from tracekin.core.data.scan import Scan

OVERVIEW_JOB = "viewer overview"


class Viewer(QWidget):
    """Shows what the session says, and changes nothing in it but the view."""

    def __init__(self, session: Session, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.session = session
        self._renderer = SliceRenderer()
        self._scan: Scan | None = None
        self._position: Point | None = None
        self._jobs: LatestRequest[ViewerScene, tuple[RowPicture, ...]] = LatestRequest(
            session.workers,
            "viewer slices",
            "view",
            lambda wanted, progress: self._renderer.render(wanted, progress),
            lambda _, pictures: self._show(pictures),
            self._fail,
        )
        self._frame_loader = FrameLoader(session.workers, self._jobs.ask_again, self._fail, self)
        self.views = LinkedViews(session, self._renderer)
        self.commands = ViewerCommands(session, self.views)
        self.display_bar = DisplayBar(session, self.commands)
        self.frame_bar = FrameBar(session, self.commands)
        self.colour_bars, self.readout = ColourBars(session), Readout()
        self._actions = self.commands.listed()
        self.addActions(self._actions)
        self._lay_out()
        self._frame_loader.progressed.connect(self.views.show_progress)
        self.views.pointed.connect(self._update_readout)
        session.opened.connect(self._reset)
        session.sketch_changed.connect(self._ask)
        for changed in (session.view_changed, session.result_changed, session.overlays_changed):
            changed.connect(self._refresh)
        self._reset()

    def menu_actions(self) -> list[QAction]:
        """Return the actions of the View menu."""
        return self._actions

    def set_tool(self, tool: Tool | None) -> None:
        """Give the left button and the keys to a drawing tool, or back to the crosshair."""
        self.views.set_tool(tool)

    def repaint_views(self) -> None:
        """Repaint for a tool whose preview changed without a mouse event."""
        self.views.repaint_panes()

    def _lay_out(self) -> None:
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.display_bar, 0, 0, 1, 2)
        layout.addWidget(self.views, 1, 0)
        layout.addWidget(self.colour_bars, 1, 1, 2, 1)
        layout.addWidget(self.readout, 2, 0)
        layout.addWidget(self.frame_bar, 3, 0, 1, 2)
        layout.setRowStretch(1, 1)
        corner = QHBoxLayout(self.views.volume)
        corner.setContentsMargins(2, 2, 2, 2)
        corner.setSpacing(2)
        corner.addStretch()
        for action in (self.commands.mip, self.commands.turn):
            button = tool_button(action)
            button.setCursor(Qt.CursorShape.ArrowCursor)
            corner.addWidget(button, alignment=Qt.AlignmentFlag.AlignBottom)

    def _reset(self) -> None:
        """Nothing of the last study may stay on the screen, or in memory."""
        self._jobs.forget()
        self.session.workers.withdraw(OVERVIEW_JOB)
        self._renderer, self._scan = SliceRenderer(), None
        self._position = self.session.view.position
        self.views.reset(self._renderer)
        self.commands.reset()
        self._show(())
        self._refresh()

    def _refresh(self) -> None:
        if self.session.scan is not self._scan:
            self._change_scan(self.session.scan)
        self._ask()
        self._show(self.views.pictures, self.views.message)
        self.display_bar.refresh()
        self.frame_bar.refresh()
        if self._position != self.session.view.position:
            self._position = self.session.view.position
            self.views.keep_crosshair_in_sight()

    def _change_scan(self, scan: Scan | None) -> None:
        """Ask for a new scan's overview, unless the crosshair and frames already suit it."""
        after_static, self._scan = bool(self._scan and self._scan.frame_count == 1), scan
        workers, view = self.session.workers, self.session.view
        # An overview that is cut short by a change of scan passes its task on.
        choose_frames = after_static or view.position is None or workers.is_running(OVERVIEW_JOB)
        workers.withdraw(OVERVIEW_JOB)
        if scan and (choose_frames or not grid_contains(scan.grid, view.position)):
            renderer = self._renderer
            workers.submit(
                OVERVIEW_JOB,
                lambda progress: renderer.overview(scan, progress),
                lambda overview: self._apply_overview(scan, overview, choose_frames),
                self._fail,
                "view",
            )

    def _apply_overview(self, scan: Scan, overview: ScanOverview, choose_frames: bool) -> None:
        view, changes = self.session.view, dict[str, object]()
        if not grid_contains(scan.grid, view.position):
            changes |= {"position": overview.focus, "centre": None}
        if choose_frames and view.frame == 0 and view.summed in (None, (0, 0)):
            first, last = overview.frames
            summed = overview.frames if first < last else None
            changes |= {"frame": (first + last) // 2, "summed": summed}
        self.session.set_view(**changes)
        self._ask()

    def _ask(self) -> None:
        wanted = scene.scene_of(self.session)
        if wanted is None:
            self._jobs.forget()
        elif not self.session.workers.is_running(OVERVIEW_JOB):
            self._jobs.ask(wanted)

    def _show(self, pictures: tuple[RowPicture, ...], message: str = "") -> None:
        """A map that the session has withdrawn goes at once, without waiting for a worker.

        A provisional one stays until its successor is drawn, or the views would blink.
        """
        current, result = (None, *scene.overlay_images(self.session)), self.session.result

        def stays(overlay: scene.Overlay | None) -> bool:
            return overlay in current or (result is not None and scene.is_provisional(overlay))

        pictures = tuple(
            each if stays(each.row.overlay) else each.without_overlay()
            for each in pictures
            if each.row.key in self.session.study.scans
        )
        self.views.show_pictures(pictures, message)
        lacking = (each.row.image for each in pictures if not each.is_complete)
        self._frame_loader.fetch(next(lacking, None), self._renderer.cache)
        self.colour_bars.show_scales(distinct_scales([each.scales for each in pictures]))
        self.frame_bar.describe(self.views.current.row.image if self.views.current else None)
        self.commands.refresh()
        self._update_readout()

    def _update_readout(self) -> None:
        self.readout.show_texts(self.views.readout_texts())

    def _fail(self, problem: Exception) -> None:
        self._show((), f"The scan cannot be shown. {problem}")
        if not isinstance(problem, InputError | OSError):
            self.session.workers.failed.emit(problem)
