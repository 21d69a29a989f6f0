"""What the cardiac widgets share, and what they lay over the images and the plots."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from PyQt6.QtCore import QObject

from tracekin.app.gui.editors.clusters.editor import ClusterThumbnail, cluster_thumbnails
from tracekin.app.gui.session import Session
from tracekin.app.gui.widgets import theme
from tracekin.app.gui.workflows.overlays import OverlayCollector, TacFit
from tracekin.app.gui.workflows.state import EarlyStepState
from tracekin.core.base.arrays import Floats
from tracekin.core.base.memo import Memo
from tracekin.core.base.progress import Progress, portion
from tracekin.core.cardiac.maps import FLOW_UNIT
from tracekin.core.cardiac.regional import REGION_NAMES
from tracekin.core.cardiac.segments import SECTORS, SEGMENTS, segment_at
from tracekin.core.data.curve import Curve
from tracekin.core.data.results import ParameterMap
from tracekin.core.data.voi import BLOOD_COLOURS, ROLE_LABELS
from tracekin.core.inputs.cardiac.cluster_names import cluster_names
from tracekin.core.study.study import Study
from tracekin.core.workflows.cardiac.analysis import provisional_maps
from tracekin.core.workflows.cardiac.inputs import CardiacBlood, find_blood
from tracekin.core.workflows.cardiac.pages.scales import flow_overlays, provisional_overlays
from tracekin.core.workflows.cardiac.results import CardiacResult, ExamResult
from tracekin.core.workflows.cardiac.setup import CardiacSetup, Exam, State

MEMBERSHIP = "cluster_share"
"""The name of the overlay that shows the selected cluster before thresholding."""
PREVIEW_JOB = "panel preview"


@dataclass(frozen=True)
class ScanClusters:
    """One scan's blood step, with a thumbnail and a name for each cluster."""

    blood: CardiacBlood
    thumbnails: tuple[ClusterThumbnail, ...]
    names: tuple[str, ...]


class CardiacState(EarlyStepState[CardiacSetup, CardiacResult, dict[str, ScanClusters]]):
    """The early step is clustering each scan's blood."""

    _cluster: int | None = None
    _flows: tuple[object, list[ParameterMap]] = (None, [])
    """The overlays of flow, after the result and the scale that they were made for."""
    _last: CardiacResult | None = None
    """The latest result, which the session drops at an edit."""
    _provisional: Sequence[ParameterMap] = ()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(session, parent)
        self._scale = session.study.scale
        session.study_changed.connect(self._follow_scale)
        session.analysis_starting.connect(self._preview)

    @staticmethod
    def load(
        study: Study, setup: CardiacSetup, memo: Memo, progress: Progress
    ) -> dict[str, ScanClusters]:
        found = {}
        for exam in setup.exams.values():
            blood = find_blood(study, exam, setup.settings, setup.tracer(study), memo, progress)
            grid, box = blood.scan.grid, blood.segmentation.box
            thumbnails = memo(cluster_thumbnails, grid, box, blood.clusters)
            names = memo(cluster_names, blood.scan, blood.segmentation, blood.clusters)
            found[exam.scan] = ScanClusters(blood, thumbnails, names)
        return found

    @property
    def shown(self) -> State | None:
        """Whether the scan in the views is rest or stress."""
        key = self.session.view.scan
        return next((state for state, exam in self.setup.exams.items() if exam.scan == key), None)

    @property
    def exam(self) -> Exam | None:
        """The scan in the views, with its edits."""
        return self.setup.exams[self.shown] if self.shown else None

    @property
    def clusters(self) -> ScanClusters | None:
        """Those of the scan in the views."""
        return self.loaded.get(self.session.view.scan) if self.loaded and self.shown else None

    def edit_exam(self, step: str, exam: Exam, *, merge: bool = False) -> None:
        """Replace the edits of the scan in the views, as one undo step."""
        if self.shown:
            self.use(step, self.setup.with_exam(self.shown, exam), merge=merge)

    def select_cluster(self, index: int | None) -> None:
        """Show a cluster's unthresholded image in place of the flow map, or with None go back."""
        self._cluster = index
        self.publish()
        if index is not None:
            self.session.set_view(overlay=MEMBERSHIP)
        elif self.session.view.overlay == MEMBERSHIP:
            self.session.set_view(overlay=f"{self.shown}_mbf")

    def pick(self, key: str, value: str) -> None:
        """A click on a polar map or on a segment's row also takes the views there."""
        if key.startswith("polar:"):
            radius, degrees = map(float, value.split())
            super().pick("region", str(int(segment_at(radius, degrees)) - 1))
            self._go_to(key.removeprefix("polar:"), radius, degrees)
            return
        super().pick(key, value)
        if key == "region" and int(value) < len(SEGMENTS):
            self._go_to(self.shown or "stress", *SECTORS[SEGMENTS[int(value)]].centre)

    def follow_result(self) -> None:
        if not self.session.analysing:
            self._last, self._provisional = self.result, ()
            self.session.workers.withdraw(PREVIEW_JOB)
        super().follow_result()

    def add_overlays(self, overlays: OverlayCollector) -> None:
        study = self.session.study
        overlays.images += self._provisional
        for key, found in (self.loaded or {}).items():
            if study.scans.get(key) is not (blood := found.blood).source:
                continue
            _add_blood(overlays, study, blood)
            if self._cluster is not None and self._cluster < len(blood.clusters):
                overlays.images.append(_membership(found, self._cluster))
            if self.show_corrected:
                overlays.corrected_scans[blood.source] = blood.scan
        if result := self.result:
            if self._flows[0] != (made_for := (result, study.scale)):
                self._flows = made_for, flow_overlays(study, result)
            overlays.images += self._flows[1]
            for exam in result.exams.values():
                overlays.fits[exam.scan] = partial(_fit_tac, result, exam)
                if row := self.selection.get("region"):
                    _add_region(overlays, exam, int(row))

    def _preview(self) -> None:
        """New blood shows in the maps at once, while the wall and the numbers take longer."""
        session, setup, last, self._provisional = self.session, self.setup, self._last, ()
        study, memo = session.study, session.memo
        if last is None or session.workflow is not self.workflow:
            return

        def overlays(progress: Progress) -> list[ParameterMap]:
            maps = provisional_maps(study, setup, last, memo, portion(progress, 0, 0.8))
            return provisional_overlays(study, last, maps)

        # The analysis meets any problem too, and reports it.
        session.workers.submit(PREVIEW_JOB, overlays, self._show_provisional, lambda _: None)

    def _show_provisional(self, overlays: list[ParameterMap]) -> None:
        self._provisional = overlays
        if overlays:
            self.publish()

    def _follow_scale(self) -> None:
        if self._scale != self.session.study.scale:
            self._scale = self.session.study.scale
            self.publish()

    def _go_to(self, quantity: str, radius: float, degrees: float) -> None:
        """In the scan that the quantity is measured in."""
        if result := self.result:
            under_stress = quantity in ("stress", "reserve")
            exam = result.exams.get("stress", result.first) if under_stress else result.first
            self.session.set_view(
                scan=exam.scan, position=exam.polar.layout.position(radius, degrees)
            )


def _membership(found: ScanClusters, index: int) -> ParameterMap:
    blood = found.blood
    title, values = (
        f"Cluster {index + 1} ({found.names[index].lower()})",
        blood.segmentation.membership_images[..., index],
    )
    key, grid, box = blood.prepared.key, blood.scan.grid, blood.segmentation.box
    return ParameterMap(MEMBERSHIP, title, "share", key, grid, box, values, (0.0, 1.0))


def _add_blood(overlays: OverlayCollector, study: Study, blood: CardiacBlood) -> None:
    """The chosen clusters, the cores inside them, and the automatic TACs that those give."""
    key, chosen, idif, scan = blood.prepared.key, blood.choice, blood.cluster_idif, blood.scan
    pools = (
        (chosen.arterial, idif.arterial_region, idif.aif),
        (chosen.rv, idif.rv_region, idif.rv_tac),
    )
    for (role, colour), (clusters, core, tac) in zip(BLOOD_COLOURS.items(), pools, strict=True):
        name, replaced = ROLE_LABELS[role], bool(study.region(key, role))
        if not replaced:
            overlays.outline(key, f"{name} blood", clusters, colour)
            if core != clusters:
                overlays.outline(key, "Sampled for the curves", core, theme.TEXT)
        if core and scan.times:
            curve = Curve(name + ", automatic" * replaced, scan.times, tac, scan.unit)
            overlays.aif(key, curve, colour, dashed=replaced)


def _add_region(overlays: OverlayCollector, exam: ExamResult, row: int) -> None:
    name, wall = REGION_NAMES[row], exam.wall.part(list(exam.wall.regions.values())[row])
    if fit := exam.regional.fits[row]:
        tac = Curve(name, exam.model.times, exam.regional.tacs[row], exam.blood.scan.unit)
        overlays.selected_region(exam.scan, wall, tac, fit.fitted)
    else:
        overlays.outline(exam.scan, name, wall, theme.ACCENT)


def _fit_tac(result: CardiacResult, exam: ExamResult, tac: Floats) -> TacFit:
    model = exam.model
    if not (np.isfinite(tac).all() and tac.any()):
        return None
    fit = model.fit(tac)
    parameters = {name: np.array(fit[name]) for name in fit.names}
    blood = f"Blood: {fit['VA']:z.0%} arterial, {fit['VRV']:z.0%} RV"
    if "MBF" in fit.bound_hits or not model.is_tissue(parameters, result.setup.settings.maps):
        return fit.fitted, f"too little perfused tissue for a flow\n{blood}"
    extras = "".join(f"{each.name} {fit[each.name]:.2f}  " for each in model.extras if each.is_read)
    flow = f"MBF {fit['MBF']:.2f} ± {fit.error('MBF'):.2f} {FLOW_UNIT}"
    return fit.fitted, f"{flow}, unsmoothed\n{extras}{blood}"
