"""The kinetic toolbox's panel: regions, model, input, parameters and maps."""

import math
import re
from collections.abc import Mapping
from functools import partial

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QHBoxLayout, QLineEdit, QSizePolicy, QVBoxLayout, QWidget

from tracekin.app.gui.session import Session
from tracekin.app.gui.voi_edits import selected_voi
from tracekin.app.gui.widgets import messages, theme
from tracekin.app.gui.widgets.controls import Chooser, LabelledRows, MenuButton, column
from tracekin.app.gui.widgets.table import TableWidget
from tracekin.app.gui.workflows.panel import DefaultPanel, Remedy
from tracekin.app.gui.workflows.result_page import UPDATING, BlockPage
from tracekin.app.gui.workflows.state import SetupField, SetupForm
from tracekin.app.gui.workflows.toolbox.dialogs import FREE, ControlDialog
from tracekin.app.gui.workflows.toolbox.pages import (
    ModelComparisonPage,
    RegionFitPage,
    ToolboxBloodPage,
)
from tracekin.app.gui.workflows.toolbox.registration import RegistrationPage
from tracekin.app.gui.workflows.toolbox.sources import InputChoice, RegionChoice
from tracekin.app.gui.workflows.toolbox.state import ToolboxState, ToolboxWidget
from tracekin.core.base.errors import InputError, MissingFactError
from tracekin.core.data.region import Region, union
from tracekin.core.io.tables.table import UnclearTableError
from tracekin.core.kinetics.model import ModelFit
from tracekin.core.kinetics.models import MODELS
from tracekin.core.kinetics.models.graphical import NO_BLOOD
from tracekin.core.kinetics.models.tissue import VB
from tracekin.core.workflows.toolbox.analysis import (
    MissingAifError,
    MissingReferenceError,
)
from tracekin.core.workflows.toolbox.inputs import ATLAS
from tracekin.core.workflows.toolbox.measuring import MissingRegionsError
from tracekin.core.workflows.toolbox.results import FitResult
from tracekin.core.workflows.toolbox.suitable import inputs_at_hand
from tracekin.core.workflows.toolbox.views import (
    SPECTRUM_PAGE,
    STABILITY_PAGE,
    estimate_table,
    goodness_of_fit,
    model_tip,
    symbol,
)

SETTINGS = (
    "weights",
    "blood_volume",
    "couple",
    "t_star_rule",
    "end",
    "delay",
    "smoothing_mm",
    "pvc_fwhm",
    "stability",
)


class ToolboxPanel(DefaultPanel):
    """Adds the tab Model, and pages on which the fit is edited."""

    state: ToolboxState
    state_type = ToolboxState
    region_page = "Fit"
    summary_lines = 1

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.maps.shown.connect(partial(self.page_requested.emit, ""))
        self.state.step_changed.connect(self._show)
        session.study_changed.connect(self._show)
        self._show()

    def editors(self) -> Mapping[str, QWidget]:
        state = self.state
        self.regions, self.inputs = RegionChoice(state, self), InputChoice(state)
        self.model, self.t_star = Chooser("Model"), SetupField(state, "t_star")
        self.model.picked.connect(partial(state.set_setting, "model"))
        self.parameters, self.maps = ParameterEditor(state), MapChoice(state)
        problems = [theme.label(text, "warn", wrap=True) for text in MODELS.problems]
        self._rows = LabelledRows(
            {
                "Regions": self.regions.regions,
                "Model": self.model,
                "Input": self.inputs,
                "Reference": self.regions.reference,
                "t*": self.t_star,
            }
        )
        self._rows.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        return {"Model": column(self._rows, *problems, self.parameters, self.maps)}

    def settings_tab(self) -> QWidget:
        self.form = SetupForm(self.state, SETTINGS)
        self.frames = LeftOutFrames(self.state)
        self.form.add_control(self.frames.accessibleName(), self.frames)
        return column(self.form, self.frames.problem)

    def show_first_result(self, result: FitResult) -> None:
        """`MapChoice` does this, as the maps may be asked for long after the first result."""

    def pages(self) -> Mapping[str, QWidget]:
        state, blood = self.state, ToolboxBloodPage(self.state)
        blood.blood.sample_picked.connect(self.inputs.toggle_sample)
        pages: dict[str, QWidget] = {
            "Fit": RegionFitPage(state),
            "Blood": blood,
            "Compare models": ModelComparisonPage(state),
            **{page.title: BlockPage(state, page) for page in (STABILITY_PAGE, SPECTRUM_PAGE)},
        }
        if self.session.study.scans:
            pages["MR"] = registration = RegistrationPage(state)
            registration.labels_wanted.connect(partial(self.regions.load_atlas, on_mr=True))
        return pages

    def remedy(self, problem: Exception) -> Remedy:
        setup, source = self.state.setup, self.inputs.source
        if isinstance(problem, UnclearTableError | MissingFactError):
            name = problem.scan if isinstance(problem, MissingFactError) else problem.table.name
            for table in source.tables if source else ():
                if table.name == name:
                    return "Settle it…", partial(self.inputs.review, table)
            if setup.regions.table:
                return "Settle it…", partial(
                    self.regions.review_table, needs_units=isinstance(problem, UnclearTableError)
                )
        elif isinstance(problem, MissingAifError):
            return "Load blood…", self.inputs.load_blood
        elif isinstance(problem, MissingReferenceError):
            if self.state.names or setup.regions.table:
                return "Choose it…", self.regions.choose_reference
            return "Load its curve…", self.regions.load_reference
        elif isinstance(problem, MissingRegionsError):
            return "Load labels…", self.regions.load_atlas
        return None

    def _show(self) -> None:
        setup, settings = self.state.setup, self.state.setup.settings
        models = [MODELS[name] for name in (settings.model, *setup.compared) if name in MODELS]
        self.model.show_options({m.name: m.title for m in self.state.offered}, settings.model)
        # A missing input stays in view, as supplying it brings its models into the list.
        needs, at_hand = {m.needs for m in models}, inputs_at_hand(self.session.study, setup)
        may_refer = "reference" not in at_hand and models[0].modality == "PET"
        for widget, shown in (
            (self.inputs, "plasma" in needs or "plasma" not in at_hand),
            (self.regions.reference, "reference" in needs or may_refer),
            (self.t_star, any(model.t_star_share is not None for model in models)),
        ):
            self._rows.form.setRowVisible(widget, shown)
        self.model.setToolTip(theme.tip(model_tip(models[0])))
        used = self.state.result.headline.get("t_star_min") if self.state.result else None
        if isinstance(line := self.t_star.editor, QLineEdit):
            is_known = settings.t_star is None and used is not None and not self.state.outdated
            line.setPlaceholderText(f"automatic: {used:.3g}" if is_known else "automatic")
        self.tabs.setTabVisible(self.tabs.indexOf(self.motion), bool(setup.scan))


class ParameterEditor(ToolboxWidget):
    """The selected region's parameters, which can be fixed, bounded or shared from here."""

    def __init__(self, state: ToolboxState) -> None:
        super().__init__(state)
        self.region, self.table = Chooser("Region"), TableWidget("Parameters")
        self.region.setPlaceholderText("No regions")
        self.quality = theme.label("", "muted", wrap=True)
        self.control = MenuButton("Fix or bound", self._offer)
        self.control.setText("Fix or bound")
        self.control.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.control.setToolTip(theme.tip("Fix, bound or share a parameter"))
        row, layout = QHBoxLayout(), QVBoxLayout(self)
        row.addWidget(self.region, 1)
        row.addWidget(self.control)
        layout.setContentsMargins(0, 8, 0, 0)
        layout.setSpacing(4)
        layout.addLayout(row)
        layout.addWidget(self.table)
        layout.addWidget(self.quality)
        self.region.picked.connect(state.select)
        self.table.fitted.connect(self.table.show_every_row)
        self.table.activated.connect(self._control_current)

    def refresh_selected(self) -> None:
        state, model, fit = self.state, self.state.model, self._fit()
        names = {name: name for name in (*state.reported, state.selected) if name}
        self.region.show_options(names, state.selected)
        view = estimate_table(model, fit, state.setup.controls)
        self.table.show_table(view, greyed=state.outdated)
        quality = goodness_of_fit(fit) if fit else "No fit." if names else ""
        self.quality.setText(UPDATING if state.outdated else quality)
        self.control.setEnabled(bool(model.parameters))

    def _fit(self) -> ModelFit | None:
        fit = self.state.fit
        model = self.state.model
        is_current = fit and fit.model == model.name and fit.estimates.keys() == model.units.keys()
        return fit if is_current else None

    def _offer(self, menu: MenuButton) -> None:
        state = self.state
        for each in state.model.parameters:
            menu.offer(f"{symbol(each.name)}…", partial(self._control, each.name))
        menu.commands.addSeparator()
        free = partial(state.edit, "Free the parameters", controls=())
        menu.offer("Free them all", free, bool(state.setup.controls))

    def _control_current(self) -> None:
        self._control(self.table.current)

    def _control(self, name: str) -> None:
        state, fit = self.state, self._fit()
        parameters = {each.name: each for each in state.model.parameters}
        if name not in parameters:
            state.session.status_message.emit(f"{name} follows from the model's parameters")
            return
        now = next((each for each in state.setup.controls if each.parameter == name), None)
        value = fit[name] if fit and math.isfinite(fit[name]) else parameters[name].start
        is_blood_of_a_plot = parameters[name] == NO_BLOOD
        own = VB if is_blood_of_a_plot else parameters[name]
        dialog = ControlDialog(self, own, now, value, state.names)
        if is_blood_of_a_plot:
            dialog.ways[FREE].setText("As the Settings tab says")
        if messages.run(dialog):
            others = [each for each in state.setup.controls if each.parameter != name]
            controls = tuple(filter(None, (*others, dialog.control)))
            state.edit(f"Control {symbol(name)}", controls=controls)


class MapChoice(QWidget):
    """Asks for voxel maps, limits their extent, and chooses the one on show."""

    shown = pyqtSignal()
    """The user asked to see a map."""

    def __init__(self, state: ToolboxState) -> None:
        super().__init__()
        self._state, self._session = state, state.session
        self.make = theme.button("Make voxel maps", self._make, "primary")
        self.make.setToolTip(theme.tip("Fit the model in every voxel, with a map of the fit's R²"))
        self.extent = MenuButton("Extent of the maps", self._offer)
        self.chooser = Chooser("Map")
        self.chooser.setPlaceholderText("Choose a map")
        self.chooser.picked.connect(self._choose)
        # A saved study comes back as it was left.
        self._introduced = bool(self._session.view.overlay)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 4, 0, 4)
        self._label = theme.label("Map")
        row.addWidget(self._label)
        row.addWidget(self.make, 1)
        row.addWidget(self.chooser, 1)
        row.addWidget(self.extent, 1)
        state.step_changed.connect(self._follow_result)
        self._session.view_changed.connect(self._show)
        self._show()

    def _make(self) -> None:
        self._introduced = False
        self._state.set_setting("maps", True)
        self.shown.emit()

    def _offer(self, menu: MenuButton) -> None:
        state, voi = self._state, selected_voi(self._session)
        regions = (state.loaded and state.loaded.tissue.regions) or {}
        reported = [regions[name] for name in state.reported if name in regions]

        def limit(parts: list[Region]) -> None:
            state.edit("Choose what to map", mask=union(parts) if parts else None)

        menu.offer("Map the whole scan", partial(limit, []))
        menu.offer(
            "Map only the regions, as they are now", partial(limit, reported), bool(reported)
        )
        if voi and voi.region and voi.scan == state.setup.scan:
            menu.offer(f"Map only {voi.name}, as it is now", partial(limit, [voi.region]))
        menu.commands.addSeparator()
        menu.offer("Stop making maps", partial(state.set_setting, "maps", False))

    def _choose(self, name: str) -> None:
        self._session.set_view(scan=self._state.setup.scan, overlay=name)
        self.shown.emit()

    def _follow_result(self) -> None:
        """Another model's main map takes the place of one that is gone."""
        result, overlay = self._session.result, self._session.view.overlay
        if result and result.maps:
            gone = overlay not in ("", ATLAS, *(each.name for each in result.maps))
            if gone or not self._introduced:
                self._introduced, first = True, result.maps[0]
                self._state.show_map(first.scan, first.name)
        self._show()

    def _show(self) -> None:
        setup, result = self._state.setup, self._state.result
        maps = result.maps if result else ()
        can_map = bool(setup.scan) and self._state.model.has_maps
        titles = {each.name: each.title for each in maps}
        self.chooser.show_options(titles, self._session.view.overlay)
        self.extent.show_text("Whole scan" if setup.mask is None else "Part of the scan")
        self.make.setVisible(can_map and not setup.settings.maps)
        for widget in (self._label, self.chooser, self.extent):
            widget.setVisible(can_map and setup.settings.maps)


class LeftOutFrames(QLineEdit):
    """The frames that are left out, as a typed list. `problem` says why one was refused."""

    def __init__(self, state: ToolboxState) -> None:
        super().__init__()
        self._state = state
        self.problem = theme.label("", "fail", wrap=True)
        self.setAccessibleName("Frames left out")
        self.setPlaceholderText("such as 3, 20-24")
        self.editingFinished.connect(self._commit)
        state.session.study_changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        self.setText(", ".join(str(n + 1) for n in self._state.setup.left_out_frames))
        self.problem.hide()

    def _commit(self) -> None:
        if not self.isModified():
            return
        loaded, text = self._state.loaded, self.text()
        self._show()
        try:
            frames = parse_frames(text, len(loaded.tissue.times) if loaded else 0)
        except InputError as problem:
            self.problem.setText(f"{problem} Nothing was changed.")
            self.problem.show()
        else:
            self._state.edit("Leave out frames", left_out_frames=frames)


def parse_frames(text: str, count: int) -> tuple[int, ...]:
    """Turn numbers and ranges that count from 1, such as "3, 20-24", into indices."""
    frames: set[int] = set()
    for word in filter(None, re.split(r"[,;\s]+", re.sub(r"\s*[-–]\s*", "-", text))):
        match = re.fullmatch(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", word)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= count:
            raise InputError(f"“{word}” is not a frame or a range from 1 to {count}.")
        frames.update(range(int(match[1]) - 1, int(match[2] or match[1])))
    return tuple(sorted(frames))


PANEL = ToolboxPanel
