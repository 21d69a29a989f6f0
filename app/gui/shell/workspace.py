"""The reading layout: pages in the middle, and around them the docks that have something to show.

A workflow's reading pages come before the images. While one is in front, only the quality checks,
the impression and any worklist stay beside it.
"""

from collections.abc import Callable, Iterator
from itertools import islice

from PyQt6 import sip
from PyQt6.QtCore import QByteArray, QCoreApplication, QEvent, QSize, Qt, QTimer, pyqtSignal
from PyQt6.QtGui import QResizeEvent
from PyQt6.QtWidgets import QDockWidget, QMainWindow, QSizePolicy, QTabWidget, QVBoxLayout, QWidget

from tracekin.app.gui.editors.voi.panel import VoiPanel
from tracekin.app.gui.editors.voi.toolbar import VoiToolBar
from tracekin.app.gui.impression import ImpressionPanel
from tracekin.app.gui.plots.live import AifPlot, TacPlot
from tracekin.app.gui.session import Session
from tracekin.app.gui.shell.bars import Banner
from tracekin.app.gui.shell.docks import AnalysisDock, CheckList, all_checks
from tracekin.app.gui.shell.page_bar import PageBar
from tracekin.app.gui.viewer.viewer import Viewer
from tracekin.app.gui.widgets import theme
from tracekin.app.gui.workflows.result_page import BlockPage, ResultPage
from tracekin.core.data.results import Evidence

LEFT = Qt.DockWidgetArea.LeftDockWidgetArea
RIGHT = Qt.DockWidgetArea.RightDockWidgetArea
ACROSS, DOWN = Qt.Orientation.Horizontal, Qt.Orientation.Vertical
# Of the window's width and height. The images keep the full height, which is what a laptop lacks.
LEFT_FRACTION, RIGHT_FRACTION = 0.25, 0.27
CHECKS_FRACTION, PLOT_FRACTION, IMPRESSION_FRACTION = 0.26, 0.37, 0.2
MAX_LEFT_WIDTH = 400
READING_LEFT_FRACTION, READING_RIGHT_FRACTION, READING_CHECKS_FRACTION = 0.17, 0.24, 0.6
"""Beside a reading page. The checks take their share only if they need it."""
PREPARE_EVERY_MS = 30
LAYOUT_ROUNDS = 4
"""A widget's new size reaches its parent's layout only in the next round of events."""


class Workspace(QMainWindow):
    """A main window inside the real one, so that its docks come and go with the study."""

    laid_out = pyqtSignal()
    page_turned = pyqtSignal(bool)
    """Whether a reading page is now in front."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setWindowFlags(Qt.WindowType.Widget)
        self._session = session
        self._front_dock: QDockWidget | None = None
        self.viewer = Viewer(session)
        self.tools = VoiToolBar(session, self.viewer)
        self.analysis, self.checks = AnalysisDock(session), CheckList(session)
        self.banner = Banner(session, self.analysis.remedy)
        self.vois, self.tac, self.aif = VoiPanel(session), TacPlot(session), AifPlot(session)
        self.impression = ImpressionPanel(session)
        self.pages, self.images = QTabWidget(), _column(self.tools, self.viewer)
        self.pages.addTab(self.images, "Images")
        self.page_bar = PageBar(self.pages)
        self.setMenuWidget(self.page_bar)
        self.setCentralWidget(_column(self.banner, self.pages))
        self.docks = {
            self._dock("Analysis", self.analysis): LEFT,
            self._dock("VOIs", self.vois): LEFT,
            self._dock("Quality checks", self.checks): RIGHT,
            self._dock("Tissue curves (TAC)", self.tac): RIGHT,
            self._dock("Input curves (AIF)", self.aif): RIGHT,
            self._dock("Impression", self.impression): RIGHT,
        }
        self._unwanted: dict[QDockWidget, bool] = {}
        """The docks that are put away for now, and whether each was open."""
        self._review: dict[QDockWidget, tuple[QSize, bool]] = {}
        """While a reading page is in front: each dock's size before, and whether it was open."""
        self._is_mounting, self._checks_fitted = False, (0, False)
        self.setTabPosition(LEFT | RIGHT, QTabWidget.TabPosition.North)
        self._voi_count = len(session.study.vois)
        self._unprepared: list[Callable[[], object]] = []
        """What the first turn from a reading page to the images would otherwise wait for."""
        self._later_pages: Iterator[tuple[str, QWidget]] = iter(())
        self._preparing = QTimer(self)
        self._connect()
        self.analysis.mount()

    @property
    def is_reading(self) -> bool:
        """Whether a reading page is in front."""
        return _is_reading(self.pages.currentWidget())

    @property
    def front_dock(self) -> QDockWidget | None:
        """A dock that stays on top, if it is there, when another study is opened."""
        return self._front_dock

    @front_dock.setter
    def front_dock(self, dock: QDockWidget | None) -> None:
        self._front_dock = dock
        self._size_for_reading()

    def reset_layout(self) -> None:
        """Put every dock back in its default place and size."""
        self.restore_layout(QByteArray())

    def restore_layout(self, state: QByteArray) -> None:
        """Restore a layout from `layout_state`, or for an empty one the default."""
        self._leave_reading()
        self._unwanted, self._checks_fitted = {}, (0, False)
        for dock, area in self.docks.items():
            dock.setFloating(False)
            self.addDockWidget(area, dock)
            dock.show()
        analysis, vois, *right = self.docks
        self.tabifyDockWidget(analysis, vois)
        analysis.raise_()
        widths = [min(self.width() * LEFT_FRACTION, MAX_LEFT_WIDTH), self.width() * RIGHT_FRACTION]
        shares = CHECKS_FRACTION, PLOT_FRACTION, PLOT_FRACTION, IMPRESSION_FRACTION
        self.resizeDocks([analysis, right[0]], map(round, widths), ACROSS)
        self.resizeDocks(right, [round(self.height() * share) for share in shares], DOWN)
        if not state.isEmpty():
            self.restoreState(state)
            if self.dockWidgetArea(right[-1]) == Qt.DockWidgetArea.NoDockWidgetArea:
                self.addDockWidget(RIGHT, right[-1])  # An earlier release's layout lacks it.
        self._arrange()
        self.laid_out.emit()

    def layout_state(self) -> QByteArray:
        """The user's own layout, whatever the study and the page have put away."""
        self._leave_reading()
        self._put_away(set())
        self._settle()
        state = self.saveState()
        self._arrange()
        return state

    def show_page(self, title: str) -> None:
        """Show the result page with that title, or the images for an empty title."""
        self._add_later_pages()
        titles = [self.pages.tabText(index) for index in range(self.pages.count())]
        self.pages.setCurrentIndex(titles.index(theme.caption(title or "Images")))

    def review_images(self) -> None:
        """Turn from a reading page to the images."""
        if self.is_reading:
            self.show_page("")

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        if self._review:  # The docks have shared out the change in size.
            self._checks_fitted = 0, True
            QTimer.singleShot(0, self._size_for_reading)

    def show_evidence(self, evidence: Evidence) -> None:
        """Show the images at the scan, position and frame that a check points to."""
        self.show_page("")
        self._session.show_evidence(evidence)

    def _connect(self) -> None:
        session = self._session
        self.analysis.panel_changed.connect(self._mount_pages)
        self.checks.evidence_chosen.connect(self.show_evidence)
        self.banner.evidence_chosen.connect(self.show_evidence)
        self.checks.height_changed.connect(self._fit_checks)
        self.pages.currentChanged.connect(self._on_page)
        for plot in (self.tac, self.aif):
            plot.filled.connect(self._unfold_plots)
        for action in self.tools.menu_actions():
            action.triggered.connect(self.review_images)
        session.opened.connect(self._on_opened)
        session.result_changed.connect(self._follow_result)
        self._preparing.timeout.connect(self._prepare_next)
        session.study_changed.connect(self._show_new_vois)
        for signal in (session.study_changed, session.result_changed, session.overlays_changed):
            signal.connect(self._arrange)

    def _dock(self, title: str, content: QWidget) -> QDockWidget:
        dock = QDockWidget(title, self)
        dock.setObjectName(title)
        dock.setWidget(content)
        if content in (self.analysis, self.vois, self.impression):  # A tab or heading names them.
            dock.setTitleBarWidget(QWidget())
            dock.setFeatures(QDockWidget.DockWidgetFeature.DockWidgetClosable)
        return dock

    def _on_opened(self) -> None:
        self._voi_count = len(self._session.study.vois)
        if not self.front_dock or self.front_dock.visibleRegion().isEmpty():
            _dock_of(self.analysis).raise_()
        self.viewer.setFocus()  # Not the workflow chooser, which an arrow key would change.

    def _on_page(self) -> None:
        self._release_widths()
        self._arrange()
        self.page_turned.emit(self.is_reading)
        if self.is_reading and (page := self.pages.currentWidget()):
            page.setFocus()

    def _release_widths(self) -> None:
        """A reading page is as wide as it needs only in front, where no panel is beside it."""
        for page in filter(_is_reading, self._all_pages()):
            in_front = self._review and page is self.pages.currentWidget()
            across = QSizePolicy.Policy.Preferred if in_front else QSizePolicy.Policy.Ignored
            page.setSizePolicy(across, page.sizePolicy().verticalPolicy())

    def _follow_result(self) -> None:
        if not self._session.analysing:
            self._add_later_pages()
        self._offer_answer()

    def _offer_answer(self) -> None:
        """A covered page repeats the banner's button, where the reader is looking."""
        title = self.banner.button.text() if self._session.problem else ""
        for page in self._all_pages():
            if isinstance(page, BlockPage):
                page.offer_answer(title)

    def _show_new_vois(self) -> None:
        count = len(self._session.study.vois)
        if count > self._voi_count:
            self.review_images()
            _dock_of(self.vois).raise_()
        self._voi_count = count

    def _mount_pages(self) -> None:
        pages, panel = self.pages, self.analysis.panel
        self._is_mounting = True
        self._later_pages = panel.later_pages() if panel else iter(())
        if own := pages.tabBar():
            own.hide()  # Until `_show_tabs`, or it would be laid out anew for each tab.
        pages.setCurrentWidget(self.images)
        for page in self._all_pages():
            if page is not self.images:
                sip.delete(page)
        self.tools.offer(panel.tools() if panel else {})
        self.vois.offer(panel.voi_notice() if panel else None)
        self.page_bar.offer(panel.page_control() if panel else None)
        if panel:
            for title, added in panel.pages().items():
                self._add_page(title, added)
            panel.page_requested.connect(self.show_page)
            pages.setCurrentIndex(0)
        self._is_mounting = False
        self._on_page()
        self._unprepared = [
            lambda: self.tac.canvas.parts,
            lambda: self.aif.canvas.parts,
            self.images.grab,
            self._paint_panel,
        ]
        self._preparing.start(PREPARE_EVERY_MS)

    def _paint_panel(self) -> None:
        self.analysis.grab()
        self._size_for_reading()  # Qt made room for the hidden dock in order to paint it.

    def _add_page(self, title: str, page: QWidget) -> None:
        place = self.pages.indexOf(self.images) if _is_reading(page) else self.pages.count()
        self.pages.insertTab(place, page, theme.caption(title))
        if isinstance(page, ResultPage):
            page.images_requested.connect(self.review_images)
        if isinstance(page, BlockPage):
            page.answer_requested.connect(self.banner.button.click)

    def _add_later_pages(self, count: int | None = None) -> bool:
        """So many of them, or all. False if none was left."""
        pages = list(islice(self._later_pages, count))
        for title, page in pages:
            self._add_page(title, page)
        if pages:
            self._release_widths()
            self._show_tabs()
        return bool(pages)

    def _prepare_next(self) -> None:
        """One short step: a page or, while a reading page is read and nothing is due, the rest."""
        session = self._session
        if self._add_later_pages(1):
            return
        if not (self._unprepared and self.is_reading) or session.problem:
            self._preparing.stop()
        elif session.result is not None and session.workers.idle:
            panel = self.analysis.panel
            if not (panel and panel.build_next_tab()):
                self._unprepared.pop(0)()

    def _all_pages(self) -> list[QWidget]:
        return list(filter(None, map(self.pages.widget, range(self.pages.count()))))

    # --- What has room ---

    def _arrange(self) -> None:
        """Show the tabs and the docks that the study and the page in front have use for."""
        if self._is_mounting:
            return
        self._show_tabs()
        if self._session.study.is_empty:
            return
        if self.is_reading != bool(self._review):
            self.setUpdatesEnabled(False)  # A dock that appears would repaint the window at once.
            (self._enter_reading if self.is_reading else self._leave_reading)()
            for _ in range(LAYOUT_ROUNDS):  # Or the window would be painted after each.
                QCoreApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
                self._fit_checks()
            self.setUpdatesEnabled(True)
            # That asks each widget to repaint later, which would be after a plot's first paint.
            QCoreApplication.sendPostedEvents(None, QEvent.Type.UpdateLater)
        self._put_away({_dock_of(content) for content in self._without_use()})

    def _show_tabs(self) -> None:
        """A study of tables alone has no images. A tab stays as it is while a result is due."""
        session, pages, every = self._session, self.pages, self._all_pages()
        for index, page in enumerate(every):
            if page is self.images:
                shown = bool(session.study.scans) or len(every) == 1
            elif isinstance(page, ResultPage):
                shown = page.applies()
            else:
                continue
            if shown != pages.isTabVisible(index):
                pages.setTabVisible(index, shown)
        has_reading = any(map(_is_reading, every))
        self.page_bar.follow()
        self.page_bar.setVisible(has_reading)
        if own := pages.tabBar():
            own.setVisible(len(every) > 1 and not has_reading)

    def _without_use(self) -> list[QWidget]:
        session, overlays = self._session, self._session.overlays
        if self.is_reading:
            return [self.analysis, self.vois, self.tac, self.aif]
        scans = session.study.scans.values()
        is_static = bool(scans) and all(scan.frame_count == 1 for scan in scans)
        is_idle = {
            self.vois: not scans,
            self.checks: not (session.workflow or all_checks(session)),
            self.tac: is_static and not overlays.tissues,
            self.aif: is_static and not overlays.inputs,
            self.impression: not self.page_bar.isVisibleTo(self),
        }
        return [content for content, idle in is_idle.items() if idle]

    def _put_away(self, docks: set[QDockWidget]) -> None:
        """Only what has just lost or gained its use, so that the View menu has the last word."""
        for dock in self.docks:
            if dock in docks and dock not in self._unwanted:
                self._unwanted[dock] = not dock.isHidden()
                dock.hide()
            elif dock not in docks and self._unwanted.pop(dock, False):
                dock.show()
                if dock.widget() is self.vois:
                    _dock_of(self.analysis).raise_()

    def _enter_reading(self) -> None:
        self._put_away(set())
        self._settle()
        self._review = {dock: (dock.size(), not dock.isHidden()) for dock in self.docks}
        self._release_widths()
        self._put_away({_dock_of(content) for content in self._without_use()})
        for content in (self.checks, self.impression):
            _dock_of(content).show()
        self._size_for_reading()

    def _size_for_reading(self) -> None:
        if not self._review:
            return
        widths = {_dock_of(self.checks): READING_RIGHT_FRACTION}
        if self.front_dock:
            widths[self.front_dock] = READING_LEFT_FRACTION
        self.resizeDocks(widths, [round(self.width() * w) for w in widths.values()], ACROSS)
        self._settle()
        self._fit_checks()

    def _leave_reading(self) -> None:
        if not (before := self._review):
            return
        self._review = {}
        self._release_widths()
        for _ in range(LAYOUT_ROUNDS):  # Or the width that the last page needed would hold.
            QCoreApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
        self._put_away(set())
        _dock_of(self.checks).setVisible(before[_dock_of(self.checks)][1])
        sizes = {
            dock: size
            for dock, (size, _) in before.items()
            if not (dock.isHidden() or dock.isFloating() or dock.widget() is self.vois)
        }
        if sizes:
            self.resizeDocks(sizes, [size.width() for size in sizes.values()], ACROSS)
            self.resizeDocks(sizes, [size.height() for size in sizes.values()], DOWN)
        self._settle()  # The checks wrap to their new width, and so are fitted only once.
        self._fit_checks()

    def _fit_checks(self) -> None:
        """The checks get the height that they need, up to their share, whenever that changes."""
        dock, share = _dock_of(self.checks), CHECKS_FRACTION
        if dock.isHidden() or dock.isFloating():
            return
        if self._review:
            share = READING_CHECKS_FRACTION
        title = dock.minimumSizeHint().height() - self.checks.minimumSizeHint().height()
        needed = self.checks.needed_height()
        wanted = min(needed + max(title, 0), round(self.height() * share))
        if self._checks_fitted != (wanted, bool(self._review)):
            self._checks_fitted = wanted, bool(self._review)
            self._settle()
            self._resize_down({dock: wanted})

    def _unfold_plots(self) -> None:
        """A plot that has curves again gets as much height as the other."""
        docks = [_dock_of(plot) for plot in (self.tac, self.aif)]
        if all(dock.isVisible() and not dock.isFloating() for dock in docks):
            self._resize_down(dict.fromkeys(docks, sum(dock.height() for dock in docks) // 2))

    def _resize_down(self, heights: dict[QDockWidget, int]) -> None:
        """The other docks of their column give or take the difference, by their heights."""
        first = next(iter(heights))
        column = [d for d in self.docks if d.isVisible() and d.x() == first.x()]
        rest = {dock: dock.height() for dock in column if dock not in heights}
        room = sum(dock.height() for dock in column) - sum(heights.values())
        heights |= {
            dock: max(room * h // max(sum(rest.values()), 1), 1) for dock, h in rest.items()
        }
        self.resizeDocks(heights, heights.values(), DOWN)

    def _settle(self) -> None:
        """Bring the docks' sizes up to date."""
        if layout := self.layout():
            layout.activate()


def _is_reading(page: QWidget | None) -> bool:
    return isinstance(page, ResultPage) and page.is_reading


def _dock_of(content: QWidget) -> QDockWidget:
    dock = content.parentWidget()
    assert isinstance(dock, QDockWidget)
    return dock


def _column(top: QWidget, rest: QWidget) -> QWidget:
    column = QWidget()
    layout = QVBoxLayout(column)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(0)
    layout.addWidget(top)
    layout.addWidget(rest, 1)
    return column
