"""The open study: the one place where it changes, and the signals that widgets follow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from threading import RLock
from typing import TYPE_CHECKING, Any

from PyQt6.QtCore import QObject, QTimer, pyqtSignal

from tracekin.app.gui.privacy import ANONYMISER
from tracekin.app.gui.workers import Workers
from tracekin.core.base.arrays import Floats
from tracekin.core.base.errors import InputError
from tracekin.core.base.memo import Memo
from tracekin.core.base.progress import Progress
from tracekin.core.data.curve import Curve
from tracekin.core.data.region import Region
from tracekin.core.data.results import Check, Evidence, LabelMap, ParameterMap, Result
from tracekin.core.data.scan import Scan
from tracekin.core.study.impression import with_impression
from tracekin.core.study.letterhead import Letterhead
from tracekin.core.study.signing import sign
from tracekin.core.study.snapshot import has_snapshot, snapshot_of
from tracekin.core.study.study import Study, UndoHistory
from tracekin.core.study.view import ViewState

if TYPE_CHECKING:  # Its views are not needed for the first paint.
    from tracekin.core.workflows.workflow import Workflow

# How long typing may go on before the rest of the window hears of it (a judgement).
TYPING_MS = 500


@dataclass(frozen=True)
class OverlayRegion:
    """Voxels that a panel wants marked in the views, such as the chosen blood."""

    scan: str
    name: str
    region: Region
    colour: str


@dataclass(frozen=True, eq=False)
class OverlayCurve:
    """A curve that a panel wants plotted."""

    scan: str
    curve: Curve
    colour: str
    dashed: bool = False
    fitted: Floats | None = None
    """The model's value at each of the curve's times."""


@dataclass(frozen=True, eq=False)
class PanelOverlays:
    """What a panel adds to the views and plots, beside its result's maps and labels."""

    images: tuple[ParameterMap | LabelMap, ...] = ()
    outlines: tuple[OverlayRegion, ...] = ()
    inputs: tuple[OverlayCurve, ...] = ()
    """For the AIF plot."""
    tissues: tuple[OverlayCurve, ...] = ()
    """For the TAC plot."""
    fit: Callable[[str, Floats], tuple[Floats, str] | None] | None = None
    """From a scan's key and a curve of it to the fitted values and a caption. Runs in a worker."""
    corrected_scans: Mapping[Scan, Scan] = field(default_factory=dict)
    """What to show in place of a study's scan, such as the same scan corrected for motion.

    It has the same voxel indices, so that a VOI of one is a VOI of the other.
    """
    plotted_scans: Mapping[Scan, Scan] = field(default_factory=dict)
    """What the plots read in place of that, such as concentration while the views show signal."""


class Session(QObject):
    """Holds the study, its history, the view and the result of the current workflow.

    `result` is always that of the present study: an edit that could change it removes it until
    the workflow, which is rerun at once in a worker, has caught up.
    """

    opened = pyqtSignal()
    """Another study took this one's place: forget everything about the last."""
    study_changed = pyqtSignal()
    impression_typed = pyqtSignal()
    """The study has a new impression. `study_changed` follows shortly."""
    accepted = pyqtSignal()
    """The reader has just signed the result."""
    lapsed = pyqtSignal(Study, Study)
    """The result was not the one accepted, which is no edit: the study before and after."""
    view_changed = pyqtSignal()
    analysis_starting = pyqtSignal()
    """A job that is submitted now, as for a quick preview, runs ahead of the analysis."""
    result_changed = pyqtSignal()
    overlays_changed = pyqtSignal()
    sketch_changed = pyqtSignal()
    commit_requested = pyqtSignal()
    """The study is about to be saved, left or signed, or a VOI changed: apply open edits."""
    workflow_changed = pyqtSignal()
    scans_offered = pyqtSignal(list)
    """A panel asks the window to add the scans at these paths to the study."""
    status_message = pyqtSignal(str)
    """A passing message for the status bar."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._building = RLock()
        self.workers = Workers(self)
        self.history = UndoHistory(Study())
        self.view = ViewState()
        self.memo = Memo()
        self.workflow: Workflow[Any, Any] | None = None
        self.result: Result | None = None
        self.problem: Exception | None = None
        """Why there is no result."""
        self.overlays = PanelOverlays()
        self.sketch: Region | None = None
        """The selected VOI as it stands in the middle of a stroke."""
        self._typing = QTimer(self)
        self._typing.setSingleShot(True)
        self._typing.setInterval(TYPING_MS)
        self._typing.timeout.connect(self.study_changed)

    @property
    def study(self) -> Study:
        """The present study."""
        return self.history.study

    @property
    def scans(self) -> Mapping[str, Scan]:
        """The scans as they are shown and measured. Edits start from `study.scans`."""
        return {
            key: self.overlays.corrected_scans.get(scan, scan)
            for key, scan in self.study.scans.items()
        }

    @property
    def scan(self) -> Scan | None:
        """The scan in view, as it is shown and measured."""
        return self.scans.get(self.view.scan)

    @property
    def analysing(self) -> bool:
        """Whether the workflow is running or waiting to run."""
        return self.workers.is_running("analysis")

    @property
    def reviewed(self) -> Study:
        """The study, accepted only if it was the current workflow's result that was accepted."""
        return self.study.as_reviewed_for(self.workflow.name if self.workflow else "")

    def scan_warnings(self) -> list[Check]:
        """The doubts of the scans' readers that are not among the result's checks."""
        checks = self.result.checks if self.result else ()
        return [
            Check(scan.title, "warn", doubt, Evidence(key))
            for key, scan in self.study.scans.items()
            for doubt in scan.doubts
            if not any(doubt in check.message for check in checks)
        ]

    def open(self, study: Study, view: ViewState | None = None, memo: Memo | None = None) -> None:
        """Start afresh on another study; `memo` may hold steps already run on it."""
        self.history, self.view, self.memo = UndoHistory(study), view or ViewState(), memo or Memo()
        self.workflow, self.result, self.overlays, self.sketch = None, None, PanelOverlays(), None
        self.problem = None
        ANONYMISER.note_study(study)
        self._keep_view_valid()
        self.workflow_changed.emit()
        self.opened.emit()
        self.overlays_changed.emit()
        self._study_replaced()

    def edit(self, name: str, study: Study, *, merge: bool = False) -> None:
        """Make `study` current as one named undo step."""
        withdrawn = self.study.acceptance and not study.acceptance
        # Undo must stop at the signed study, so an edit of that joins no earlier step.
        self._move_to(self.history.after(name, study, merge=merge and not withdrawn))
        if withdrawn:
            self.status_message.emit(
                "That change needs an amendment. Undo brings the signed report back."
            )

    def set_scale(self, **values: Any) -> None:
        """Change settings of the study's colour scale. Changes in a row are one undo step."""
        self.edit("Change the colour scale", self.study.with_scale(**values), merge=True)

    def type_impression(self, text: str, basis: str) -> None:
        """Put a keystroke into the study at once, without redrawing the window for each."""
        name, study = "Edit the impression", with_impression(self.study, text, basis)
        if self.study.acceptance:
            self.edit(name, study)
            return
        self.history = self.history.after(name, study, merge=True)
        self.impression_typed.emit()
        if not self._typing.isActive():
            self._typing.start()

    def prepare_acceptance(self, then: Callable[[], object]) -> None:
        """Summarise the result's images in a worker; call `then` if it is still the current one.

        This is done on request, so that an edit does not wait for a summary that is seldom needed.
        """

        def ready(_: object) -> None:
            if self.result is result:
                then()
            else:
                self.status_message.emit("Not accepted: the results changed first")

        if (result := self.result) is None:
            return
        if has_snapshot(result):
            then()
        else:
            self.workers.submit("snapshot", lambda _: snapshot_of(result), ready, lane="live")

    def accept(
        self, reader: str, reason: str = "", amendment: str = "", site: Letterhead | None = None
    ) -> None:
        """Sign the current result, as `sign` does. It is no edit, so it cannot be undone.

        Call it through `prepare_acceptance`, which caches the summary that it stores. The report
        keeps the letterhead of `site`, unless the study has one.
        """
        if self.result is None or self.workflow is None:
            raise InputError("There is no current result to accept.")
        study = sign(self.study, self.workflow.name, self.result, reader, reason, amendment)
        if site and not study.report_letterhead:
            study = replace(study, letterhead=site)
        self._move_to(UndoHistory(study, self.history.past))
        self.accepted.emit()

    def undo(self) -> None:
        """Take back the last edit."""
        self._move_to(self.history.undone())

    def redo(self) -> None:
        """Repeat the last edit that was undone."""
        self._move_to(self.history.redone())

    def set_view(self, **changes: Any) -> None:
        """Change fields of the `ViewState`. This is not an edit."""
        before, self.view = self.view, replace(self.view, **changes)
        self._keep_view_valid()
        if self.view != before:
            self.view_changed.emit()

    def show_evidence(self, evidence: Evidence) -> None:
        """Move the view to the scan, position and frame that a check points to."""
        moved = {"position": evidence.position} if evidence.position else {}
        frame = {} if evidence.frame is None else {"frame": evidence.frame, "summed": None}
        self.set_view(scan=evidence.scan, **moved, **frame)

    def show_overlays(self, overlays: PanelOverlays) -> None:
        """Replace what the workflow's panel adds to the views and plots."""
        self.overlays = overlays
        self.overlays_changed.emit()

    def set_sketch(self, region: Region | None) -> None:
        """Show the region of a stroke in progress, or None when the stroke ends."""
        self.sketch = region
        self.sketch_changed.emit()

    def use_workflow(self, workflow: "Workflow[Any, Any] | None") -> None:
        """Make a workflow the current one, or none, and run it."""
        self.workflow, self.overlays = workflow, PanelOverlays()
        self.view = replace(self.view, workflow=workflow.name if workflow else "")
        # The analysis waits for the panel to be built, or it would take most of the interpreter.
        with self._building:
            self._start_analysis()
            # First, so that the last workflow's panel is gone before anything else is signalled.
            self.workflow_changed.emit()
            self.overlays_changed.emit()
            self.view_changed.emit()
            self.result_changed.emit()

    def analyse(self) -> None:
        """Run the workflow, if the study has a set-up for it."""
        self._start_analysis()
        self.result_changed.emit()

    def _start_analysis(self) -> None:
        workflow, study, memo = self.workflow, self.study, self.memo
        self.result = self.problem = None
        # Undo or redo can bring an acceptance back without another analysis.
        steps = (*self.history.past, *self.history.future)
        needs_snapshot = any(each.acceptance for each in (study, *(step.study for step in steps)))
        if workflow and workflow.name in study.setups:

            def run(progress: Progress) -> Result:
                with self._building:
                    pass
                result: Result = workflow.run(study, memo, progress)
                if needs_snapshot:
                    snapshot_of(result)  # Cached, so that the GUI thread reads no image.
                return result

            self.analysis_starting.emit()
            self.workers.submit(
                "analysis",
                run,
                lambda result: self._finish(result, None),
                lambda problem: self._finish(None, problem),
            )
        else:
            self.workers.withdraw("analysis")

    def _finish(self, result: Result | None, problem: Exception | None) -> None:
        self.result, self.problem = result, problem
        if self._withdraw_if_changed():
            self.study_changed.emit()
        self.result_changed.emit()

    def _withdraw_if_changed(self) -> bool:
        study = self.study
        if not (self.workflow and self.result and self.reviewed.acceptance):
            return False
        if (paired := study.checked_against(self.workflow.name, self.result)).acceptance:
            return False
        self.history = replace(self.history, study=paired)
        self.lapsed.emit(study, paired)
        return True

    def _move_to(self, history: UndoHistory) -> None:
        if history is self.history:
            return
        before = self.study
        self.history = replace(history, study=history.study.with_records_of(before))
        ANONYMISER.note_study(self.study)
        self._keep_view_valid()
        if self.workflow and self.workflow.same_result(before, self.study):
            self._withdraw_if_changed()
            self.study_changed.emit()
            self.view_changed.emit()
        else:
            self._study_replaced()

    def _study_replaced(self) -> None:
        self._start_analysis()
        self.study_changed.emit()
        self.view_changed.emit()
        self.result_changed.emit()

    def _keep_view_valid(self) -> None:
        view, scans = self.view, self.study.scans
        key = view.scan if view.scan in scans else next(iter(scans), "")
        last = scans[key].frame_count - 1 if key else 0

        def within(frame: int) -> int:
            return min(max(frame, 0), last)

        self.view = replace(
            view,
            scan=key,
            frame=within(view.frame),
            summed=view.summed and (within(min(view.summed)), within(max(view.summed))),
            voi=view.voi if any(voi.key == view.voi for voi in self.study.vois) else "",
        )
