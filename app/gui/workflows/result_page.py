"""Pages of results, which never show old ones as current."""

from collections.abc import Sequence
from typing import Any

from PyQt6.QtCore import Qt, QTimer, pyqtSignal
from PyQt6.QtGui import QKeyEvent, QResizeEvent, QShowEvent
from PyQt6.QtWidgets import QHBoxLayout, QScrollArea, QVBoxLayout, QWidget

from tracekin.app.gui.privacy import anonymise
from tracekin.app.gui.session import Session
from tracekin.app.gui.widgets import theme
from tracekin.app.gui.widgets.messages import error_text
from tracekin.app.gui.workflows.block_view import BlockView
from tracekin.app.gui.workflows.painted_blocks import SlicesBlock
from tracekin.app.gui.workflows.state import WorkflowState
from tracekin.core.workflows.views import NARROW, Block, Choice, Page, Text

UPDATING, ANALYSING = "Updating…", "Analysing…"
NARROW_PX = 900
COVER_AFTER_MS = 200
"""A new choice that is answered sooner than this does not make the page flicker."""
BREATH_MS = 5
"""Between laying out a page and the next step: two short stalls, not one long one."""


class ResultPage(QWidget):
    """While there is no result, the page is covered. It catches up only when it is on screen."""

    images_requested = pyqtSignal()

    is_reading = False
    """As `Page.reading`."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.cover = theme.label("", "heading", wrap=True)
        self.cover.setParent(self)
        self.cover.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.cover.setMargin(40)
        session.result_changed.connect(self._follow_result)

    def show_result(self) -> None:
        """Bring the page up to date with `session.result`, which exists."""
        raise NotImplementedError

    def applies(self) -> bool:
        """Whether its tab is shown."""
        return True

    def showEvent(self, event: QShowEvent | None) -> None:
        self._follow_result()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self.cover.setGeometry(self.rect())

    def _follow_result(self) -> None:
        session = self.session
        if session.result is None:
            problem = error_text(session.problem) if session.problem else "There is no result yet."
            self._cover(UPDATING if session.analysing else problem)
        else:
            self.cover.hide()
            if self.isVisible():
                self.show_result()

    def _cover(self, text: str = UPDATING) -> None:
        opacity = "c0" if text == UPDATING else "ff"
        self.cover.setText(text)
        if (style := f"background: #{opacity}{theme.BACKGROUND[1:]}") != self.cover.styleSheet():
            self.cover.setStyleSheet(style)  # Slow, even if it changes nothing.
        self.cover.show()
        self.cover.raise_()


class BlockPage(ResultPage):
    """Shows any `Page`. Its blocks are computed in a worker, and kept while they hold.

    That is done only while it is on screen or, for a reading page, while another one is. Any
    other page is prepared once in that way, so that its widgets are there for the first turn to it.
    """

    answer_requested = pyqtSignal()

    def __init__(self, state: WorkflowState[Any, Any], page: Page[Any]) -> None:
        super().__init__(state.session)
        self._state, self._page, self._job = state, page, f"panel page {page.title}"
        self.is_reading, self._applies = page.reading, page.applies is None
        self._is_current = False
        """Whether the blocks on show are of the session's result."""
        self._asked: tuple[object, ...] = ()
        """Besides that result, what the last blocks that were asked for depend on."""
        self.view, self.scroller = BlockView(self.session), QScrollArea()
        self.scroller.setWidgetResizable(True)
        self.scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.scroller.setWidget(self.view)
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(*(12, 6, 10, 6) if page.reading else (6, 6, 6, 6))
        self.column.addWidget(self.scroller)
        self.answer = theme.button("", self.answer_requested.emit, "primary")
        self.review = theme.button("Review the images", self.images_requested.emit)
        below, buttons = QVBoxLayout(self.cover), QHBoxLayout()
        buttons.addStretch()
        for button in (self.answer, self.review):
            buttons.addWidget(button)
            button.hide()
        buttons.addStretch()
        below.addStretch(3)
        below.addLayout(buttons)
        below.addStretch(2)
        self._slow = QTimer(self)
        self._slow.setSingleShot(True)
        self._slow.timeout.connect(self._cover)
        self.view.picked.connect(state.pick)
        state.selection_changed.connect(self._follow_input)
        self.session.study_changed.connect(self._follow_input)
        state.reading_page_shown.connect(self._prepare)
        if page.reading:
            self.session.workers.progressed.connect(self._show_step)

    def applies(self) -> bool:
        if self._page.applies and not self.session.analysing:
            result = self.session.result
            self._applies = result is not None and self._page.applies(self.session.study, result)
        return self._applies

    def show_result(self) -> None:
        page, study, result = self._page, self.session.study, self.session.result
        selection = self._state.selection
        if not self._is_current:
            self._cover()
        if (asked := (study.without_report(), study.scale, selection)) == self._asked:
            return
        self._asked = asked
        if self._is_current:
            self._slow.start(COVER_AFTER_MS)
        # The 3D view, whose lane this is, is hidden while a page is in front.
        self.session.workers.submit(
            self._job,
            lambda _: page.blocks(study, result, selection),
            self.show_blocks,
            self._refuse,
            lane="render",
        )

    def offer_answer(self, title: str) -> None:
        """Name the button that would settle why there is no result; with no title, hide it."""
        self.answer.setText(title)
        self.answer.setVisible(self.is_reading and bool(title))

    def show_blocks(self, blocks: Sequence[Block]) -> None:
        """Uncover the page with the blocks that the worker made."""
        self._is_current = True
        self._slow.stop()
        self.view.show_blocks(blocks, self._state.selection)
        self.cover.hide()
        if not self.isVisible():
            QTimer.singleShot(BREATH_MS, self._paint_unseen)
            self._state.reading_page_shown.emit()
        elif self.is_reading:  # Once it is painted, which a busy worker would slow.
            QTimer.singleShot(BREATH_MS, self._state.reading_page_shown)

    def showEvent(self, event: QShowEvent | None) -> None:
        self._show_or_cover()
        if self.is_reading and self._is_current:
            QTimer.singleShot(0, self._state.reading_page_shown)

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        if self.is_reading:
            QTimer.singleShot(0, self._report_width)  # Once the docks have made room.

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        """Until a row of slices is clicked, the keys move the first."""
        first = next((each for each in self.view.widgets if isinstance(each, SlicesBlock)), None)
        if not (event and first and first.use_key(event.key())):
            super().keyPressEvent(event)

    def _follow_result(self) -> None:
        self._is_current, self._asked = False, ()
        self._slow.stop()
        self.session.workers.withdraw(self._job)
        self._show_or_cover()

    def _show_or_cover(self) -> None:
        super()._follow_result()
        session = self.session
        has_stopped = session.result is None and not session.analysing
        self.review.setVisible(self.is_reading and has_stopped)

    def _cover(self, text: str = UPDATING) -> None:
        is_first = self.is_reading and text == UPDATING and not self.view.blocks
        super()._cover(ANALYSING if is_first else text)

    def _show_step(self, fraction: float, message: str) -> None:
        if self.session.analysing and not self.view.blocks:
            self.cover.setText(f"{ANALYSING}\n\n{anonymise(message)}")

    def _report_width(self) -> None:
        value = "on" if self.width() < NARROW_PX else "off"
        if self.isVisible() and value != NARROW.value(self._state.selection):
            self._state.pick(NARROW.key, value)

    def _follow_input(self) -> None:
        if self.isVisible() and self.session.result is not None:
            self.show_result()

    def _prepare(self) -> None:
        """One page at a time, or their blocks would arrive together and stall the window."""
        if self.isVisible() or self.session.workers.is_running(self._state.page_job):
            return
        is_wanted = self.is_reading or not self.view.blocks
        if is_wanted and self.session.result is not None and self.applies():
            self._state.page_job = self._job
            self.show_result()

    def _paint_unseen(self) -> None:
        """At the size of the reading page in front, so that its pictures are ready too."""
        if not self.isVisible() and (stack := self.parentWidget()):
            for plot in self.view.plots:
                _ = plot.canvas.parts
            self.resize(stack.size())
            self.grab()

    def _refuse(self, problem: Exception) -> None:
        """The choices stay, as another may be possible."""
        choices = [block for block in self.view.blocks if isinstance(block, Choice)]
        self.show_blocks([*choices, Text(error_text(problem), colour="warn")])
