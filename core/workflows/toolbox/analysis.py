"""The analysis that fits kinetic models to regional TACs and to voxels."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tracekin.core.base.arrays import Floats, Mask
from tracekin.core.base.errors import InputError
from tracekin.core.base.memo import Memo
from tracekin.core.base.progress import Progress, portion
from tracekin.core.base.text import join_names
from tracekin.core.data.curve import Curve
from tracekin.core.data.results import Cell, Check, ParameterMap, Status
from tracekin.core.data.scan import Scan
from tracekin.core.io.tables.table import inherit_scan_timing
from tracekin.core.kinetics.compartments import CompartmentModel
from tracekin.core.kinetics.model import DELAY, Experiment, Model, ModelFit
from tracekin.core.kinetics.models import MODELS
from tracekin.core.kinetics.regression import LinearModel
from tracekin.core.study.study import Study
from tracekin.core.workflows.outputs import blood_fingerprints, nudge_edits, with_free_vt
from tracekin.core.workflows.toolbox.checks import data_checks, fit_checks, tissue_checks
from tracekin.core.workflows.toolbox.coupling import fix_by_coupling
from tracekin.core.workflows.toolbox.fitting import (
    ModelFits,
    apply_controls,
    caching_fitter,
    can_be_fitted,
    fix_from_regions,
    fix_parameter,
    fix_shared_parameters,
    is_free,
    representative_tacs,
)
from tracekin.core.workflows.toolbox.inputs import (
    PreparedInput,
    frame_weights,
    input_sources,
    kept_frames,
    make_experiment,
    prepare_input,
    reference_tac,
    suv_factor,
)
from tracekin.core.workflows.toolbox.maps import default_smoothing_mm, tac_area, voxel_maps
from tracekin.core.workflows.toolbox.measuring import (
    NO_REGIONS,
    MissingRegionsError,
    reported_regions,
    tac_table,
)
from tracekin.core.workflows.toolbox.method import fit_methods
from tracekin.core.workflows.toolbox.partial_volume import (
    PVC_NOTE,
    CorrectedTacs,
    correct_partial_volume,
    with_corrected_columns,
)
from tracekin.core.workflows.toolbox.presets import tracer_checks, usual_blood_volume
from tracekin.core.workflows.toolbox.results import (
    FitResult,
    comparison_table,
    fitted_table,
    input_table,
    parameter_table,
    spectrum_table,
)
from tracekin.core.workflows.toolbox.setup import (
    COUPLINGS,
    FitSetup,
    InputSource,
)
from tracekin.core.workflows.toolbox.stability import stability_table
from tracekin.core.workflows.toolbox.suitable import (
    inputs_at_hand,
    offer,
    require_suitable,
    suitable_models,
)
from tracekin.core.workflows.toolbox.t_star import linear_t_star
from tracekin.core.workflows.toolbox.tacs import RegionalTacs, load_tacs


class MissingAifError(InputError):
    """The model needs an arterial input, and the set-up has none."""


class MissingReferenceError(InputError):
    """The model needs a reference region, and the set-up has none."""


def fit_models(study: Study, setup: FitSetup, memo: Memo, progress: Progress) -> FitResult:
    """Fit the chosen and the compared models to each region, and the chosen one to each voxel."""
    if unknown := set(setup.compared) - MODELS.keys():
        raise InputError(f"There is no model named {', '.join(sorted(unknown))}.")
    wanted = dict.fromkeys((setup.settings.model, *setup.compared))
    models = [setup.settings.model_named(name) for name in wanted]
    tissue = _tacs_for(models, study, setup, memo, portion(progress, 0, 0.2))
    require_suitable(models, study, setup, tissue)
    analysis = _FitAnalysis(study, setup, tissue, kept_frames(setup, tissue.times), memo, progress)
    mapping = setup.settings.maps and tissue.scan is not None and models[0].has_maps
    if not (analysis.names(models[0]) or mapping):
        raise MissingRegionsError(
            NO_REGIONS if models[0].has_maps else f"{_no_maps(models[0])} {NO_REGIONS}"
        )
    found = {model.name: analysis.fit_regions(model) for model in models}
    chosen, needs = found[models[0].name], {model.needs for model in models}
    maps, map_checks = analysis.maps(chosen) if mapping else ((), ())
    blood = analysis.input if "plasma" in needs else None
    reference, reference_checks = analysis.reference if "reference" in needs else (None, ())
    names = analysis.names(chosen.model)
    measured = reported_regions(tissue, setup.regions)
    tables = [
        parameter_table(chosen, names, tissue.volumes_ml),
        fitted_table(chosen, tissue.unit),
        tac_table("measured", tissue, measured),
    ]
    corrected, corrected_fits = analysis.fit_corrected(chosen)
    if corrected and corrected_fits:
        again = parameter_table(corrected_fits, names, {})
        tables[0] = with_corrected_columns(tables[0], again, chosen.model, corrected.recovery)
        tables.append(tac_table("measured_pvc", corrected.tissue, measured))
    tables[0] = with_free_vt(tables[0], blood.blood if blood else None)
    tables += [spectrum_table(chosen)] if any(f.spectrum for f in chosen.regions.values()) else []
    if setup.settings.stability and chosen.regions:
        tables.append(stability_table(chosen, portion(progress, 0.95, 1)))
    tables = tables if names else []
    tables += [comparison_table(list(found.values()), names)] if len(found) > 1 else []
    tables += [input_table(blood.blood)] if blood else []
    input_checks = blood.blood.checks if blood else ()
    result = FitResult(
        curves={name: tissue.curve(name) for name in measured},
        fits=found,
        input=blood,
        other_inputs=tuple(analysis.other_inputs()) if blood else (),
        reference=reference,
        corrected=corrected,
        corrected_fits=corrected_fits,
        maps=maps,
        tables=tuple(tables),
        checks=(
            *tissue_checks(tissue, setup.regions, memo, setup.left_out_frames, "nothing" in needs),
            *input_checks,
            *reference_checks,
            *chosen.checks,
            *map_checks,
        ),
        notes=tuple(_notes(chosen.model, analysis, mapping)),
        headline=_headline(chosen, setup)
        | ({"smoothing_mm": analysis.smoothing_mm(chosen.model)} if mapping else {}),
        edits=tuple(_edits(setup, analysis)),
        sources=_fingerprints(setup),
    )
    source = analysis.source if blood else None
    return replace(result, methods=tuple(fit_methods(setup, tissue, source, result)))


@dataclass(frozen=True, eq=False)
class _FitAnalysis:
    """One analysis. Its parts are worked out when the first model asks for them."""

    study: Study
    setup: FitSetup
    tissue: RegionalTacs
    kept: Mask
    memo: Memo
    progress: Progress

    @cached_property
    def end_s(self) -> float:
        return float(self.tissue.times.end[self.kept][-1])

    @cached_property
    def source(self) -> InputSource:
        sources = input_sources(self.study, self.setup)
        if not 0 <= self.setup.chosen_input < len(sources):
            raise MissingAifError(
                "This model needs an input. Load blood data (--input) or draw an artery."
                + self._alternatives()
            )
        return sources[self.setup.chosen_input]

    @cached_property
    def input(self) -> PreparedInput:
        return self._prepare(self.source)

    def other_inputs(self) -> Iterator[PreparedInput]:
        for source in self.setup.inputs:
            if source is not self.source:
                # They are only drawn, so one that is not ready must not stop the analysis.
                with suppress(InputError):
                    yield self._prepare(source)

    @cached_property
    def reference(self) -> tuple[Curve, tuple[Check, ...]]:
        if (found := reference_tac(self.study, self.setup, self.tissue)) is None:
            raise MissingReferenceError(
                "This model needs a reference region. Name one (--reference) or draw one."
                + self._alternatives()
            )
        return found

    @cached_property
    def representative(self) -> list[Floats]:
        """Curves that stand for the scan's voxels."""
        assert self.tissue.scan is not None
        sampling = portion(self.progress, 0.2, 0.3)
        return self.memo(representative_tacs, self.tissue.scan, self.setup.mask, progress=sampling)

    def names(self, model: Model) -> list[str]:
        """The regions to fit. A reference region is not fitted against itself."""
        names, reference = reported_regions(self.tissue, self.setup.regions), self.setup.reference
        if model.needs == "reference" and reference.table is None and len(reference.names) == 1:
            own = self.tissue.members(reference.names)
            return [name for name in names if [name] != own]
        return names

    def tacs(self, model: Model) -> list[Floats]:
        named = [self.tissue.tacs[name] for name in self.names(model)]
        return named or (self.representative if self.tissue.scan else [])

    def experiment(self, model: Model, t_star: float) -> Experiment:
        settings, tissue = self.setup.settings, self.tissue
        activity = np.ones(len(self.kept))
        if settings.weights == "counts":
            tacs = self.representative if tissue.scan else self.tacs(model)
            activity = np.nan_to_num(tacs).mean(axis=0)
        weights = frame_weights(self.setup, tissue, self.kept, activity)
        reference = None
        if model.needs == "reference":
            reference = np.where(self.kept, self.reference[0].values, np.nan).tobytes()
        return self.memo(
            make_experiment,
            tissue.times,
            tuple(weights.tolist()),
            t_star,
            self.input.blood if model.needs == "plasma" else None,
            reference,
            suv_factor(tissue) if model.needs == "nothing" else None,
        )

    def fit_regions(self, model: Model) -> ModelFits:
        experiment, fitter = self.experiment(model, self._t_star(model)), self.memo(caching_fitter)
        checks = list(data_checks(model, experiment, self.tacs(model)))
        checks += tracer_checks(model, experiment, self.tacs(model), self.tissue.details)
        population = model.needs == "plasma" and bool(self.source.population)
        parameters = apply_controls(model, experiment, self.setup, population, checks)
        if self.setup.settings.blood_volume == "tracer" and is_free(parameters, "vB"):
            parameters = fix_parameter(parameters, "vB", usual_blood_volume(self.tissue.details))
        parameters = fix_from_regions(
            model, experiment, parameters, self.setup.controls, self.tissue, fitter, checks
        )
        parameters = fix_shared_parameters(
            model, experiment, parameters, lambda: self.tacs(model), fitter, checks
        )
        settings, names = self.setup.settings, self.names(model)
        if isinstance(model, LinearModel) and model.seeks_t_star:
            search = settings.t_star is None and settings.t_star_rule == "linearity"
            t_star, check = linear_t_star(model, experiment, parameters, self.tacs(model), search)
            experiment, checks = self.experiment(model, t_star), [*checks, check]
        found: dict[str, ModelFit] = {}
        coupled: tuple[str, ...] = ()
        shared = tuple(name for name in COUPLINGS[settings.couple] if is_free(parameters, name))
        if shared and isinstance(model, CompartmentModel):
            parameters, found, check = fix_by_coupling(
                model, experiment, parameters, shared, names, self.tacs(model), self.memo,
                portion(self.progress, 0.3, 0.5),
            )  # fmt: skip
            checks, coupled = [*checks, check], shared
        for done, name in enumerate(names):
            self.progress(0.3 + 0.2 * done / len(names), f"Fitting {model.title}")
            if name not in found and can_be_fitted(self.tissue.tacs[name], experiment, parameters):
                found[name] = fitter(model, experiment, parameters, self.tissue.tacs[name])
        taken = [each.parameter for each in self.setup.controls if each.from_regions]
        checks += fit_checks(model, found, names, taken)
        return ModelFits(model, experiment, parameters, found, tuple(checks), coupled)

    def fit_corrected(
        self, chosen: ModelFits
    ) -> tuple[CorrectedTacs, ModelFits] | tuple[None, None]:
        """The same fits to TACs that are corrected for partial volume, if that is asked for."""
        setup, model = self.setup, chosen.model
        if not (fwhm_mm := setup.settings.curves.pvc_fwhm):
            return None, None
        if model.needs == "reference" and setup.reference.table:
            raise InputError(
                "A reference curve from a table cannot be corrected for partial volume. Name a "
                "region of the scan instead, or turn the correction off (--pvc-fwhm)."
            )
        vois, step = self.study.region(setup.scan, "reference"), portion(self.progress, 0.5, 0.5)
        corrected = correct_partial_volume(self.tissue, vois, fwhm_mm, self.memo, step)
        if model.seeks_t_star:  # The same t*, so that only the correction differs.
            minutes = chosen.experiment.t_star / 60
            setup = replace(setup, settings=setup.settings.changed(t_star=minutes))
        return corrected, replace(self, setup=setup, tissue=corrected.tissue).fit_regions(model)

    def maps(self, chosen: ModelFits) -> tuple[tuple[ParameterMap, ...], tuple[Check, ...]]:
        """Voxels share one delay, and a graphical model's vB: their own would be mostly noise."""
        model, experiment, parameters = chosen.model, chosen.experiment, chosen.parameters
        fitter, checks = self.memo(caching_fitter), []
        mean_fit = fitter(model, experiment, parameters, np.mean(self.representative, axis=0))
        if is_free(parameters, DELAY.name):
            delay = mean_fit.optimum(DELAY.name)
            parameters = fix_parameter(parameters, DELAY.name, delay)
            message = f"The maps share a delay of {delay:.1f} s, fitted to the mean curve."
            checks.append(
                Check("map delay", "warn" if DELAY.name in mean_fit.bound_hits else "pass", message)
            )
        if isinstance(model, LinearModel) and is_free(parameters, "vB"):
            parameters = fix_parameter(parameters, "vB", vB := mean_fit.optimum("vB"))
            message = f"The maps share a vB of {vB:.3f}, fitted to the mean curve."
            status: Status = "warn" if mean_fit.estimates["vB"].reason else "pass"
            checks.append(Check("map vB", status, message, id="shared-parameter"))
        if not chosen.regions:
            checks += fit_checks(model, {"the mean curve": mean_fit}, [])
        assert self.tissue.scan is not None
        # The representative curves rise in uptake, from the faintest tissue.
        tissue_area = float(tac_area(experiment, self.representative[0]))
        maps, more = self.memo(
            voxel_maps, self.tissue.scan, self.setup.regions.scan, model, experiment, parameters,
            self.setup.mask, self.smoothing_mm(model), tissue_area,
            progress=portion(self.progress, 0.5, 1),
        )  # fmt: skip
        return maps, (*checks, *more)

    def smoothing_mm(self, model: Model) -> float:
        assert self.tissue.scan is not None
        chosen = self.setup.settings.smoothing_mm
        return default_smoothing_mm(model, self.tissue.scan.grid) if chosen is None else chosen

    def _alternatives(self) -> str:
        """A sentence on the models that could be fitted with the other kind of input."""
        if not inputs_at_hand(self.study, self.setup):
            return ""
        return f" {offer(suitable_models(self.study, self.setup, self.tissue))}"

    def _t_star(self, model: Model) -> float:
        """The typed t*, or the customary one, in seconds."""
        if model.t_star_share is None:
            return 0.0
        if self.setup.settings.t_star is not None:
            return self.setup.settings.t_star * 60
        # Early enough to leave a line its three points, or a mean its one.
        middles = self.tissue.times.mid[self.kept][-model.min_points :]
        return float(min(model.t_star_share * self.end_s, middles[0]))

    def _prepare(self, source: InputSource) -> PreparedInput:
        untimed = source.population and self.tissue.scan and not self.tissue.tacs
        representative = self.representative if untimed else ()
        return prepare_input(
            self.study, self.setup, source, self.tissue, self.end_s, self.memo, representative
        )


def _tacs_for(
    models: list[Model], study: Study, setup: FitSetup, memo: Memo, progress: Progress
) -> RegionalTacs:
    """The curves, once the details that these models rest on are known."""
    needs, regions = {model.needs for model in models}, setup.regions
    sources = input_sources(study, setup)[setup.chosen_input :][:1] if "plasma" in needs else ()
    details: tuple[Callable[[Scan], object], ...] = ()
    if regions.table is not None:
        for table in (table for source in sources for table in source.tables):
            shared = inherit_scan_timing(regions.table, table.image_details, table.has_sidecar)
            regions = replace(regions, table=shared)
    elif scan := study.scans.get(regions.scan):
        if scan.unit == "signal":
            raise InputError("The models need concentrations, and this scan holds MR signal.")
        if scan.unit != "mM":
            details = (Scan.require_decay_corrected,)
            if any(source.tables or source.population for source in sources):
                details += (Scan.require_activity,)
    return load_tacs(
        study, regions, setup.settings.curves, memo, progress, needs != {"reference"}, details,
        setup.left_out_frames, setup.settings.end,
    )  # fmt: skip


def _headline(chosen: ModelFits, setup: FitSetup) -> dict[str, Cell]:
    model = chosen.model
    found: dict[str, Cell] = {"model": model.name, "weights": setup.settings.weights}
    if values := [v for fit in chosen.regions.values() if np.isfinite(v := fit[model.headline])]:
        found |= {"regions": len(values), f"median_{model.headline}": float(np.median(values))}
    if model.t_star_share is not None:
        found["t_star_min"] = chosen.experiment.t_star / 60
    return found | {each.name: float(each.low) for each in chosen.parameters if each.is_fixed}


def _notes(model: Model, analysis: _FitAnalysis, mapping: bool) -> Iterator[str]:
    if model.needs == "plasma":
        source = analysis.source
        if source.voi or source.region:
            yield "The image's blood curve is not corrected for partial volume or spill-in."
        if source.population:
            yield "The input is a population's curve; this subject's own will differ."
    if analysis.setup.settings.curves.pvc_fwhm:
        yield PVC_NOTE
    settings, own = analysis.setup.settings, {each.name for each in model.parameters}
    if unshared := [name for name in COUPLINGS[settings.couple] if name not in own]:
        yield f"{model.title} has no {' or '.join(unshared)} for the regions to share."
    if settings.maps and analysis.tissue.scan and not model.has_maps:
        yield _no_maps(model)
    if mapping and "k3" in model.units:
        yield "Voxels have k3 and k4 only where they determine them: read the rates from regions."


def _no_maps(model: Model) -> str:
    return f"{model.title} makes no maps, as a voxel cannot determine its parameters."


def _edits(setup: FitSetup, analysis: _FitAnalysis) -> Iterator[str]:
    model = setup.settings.model_named(setup.settings.model)
    yield from (each.describe() for each in setup.controls if each.parameter in model.units)
    if setup.left_out_frames:
        yield f"Frames left out: {', '.join(str(n + 1) for n in sorted(setup.left_out_frames))}."
    if model.needs == "plasma" and analysis.source.left_out:
        times = ", ".join(f"{each.time_s:g}" for each in analysis.source.left_out)
        yield f"Blood samples left out at {times} s."
    if setup.settings.curves.motion_correction:
        yield from nudge_edits(setup.nudges)
    for merge in setup.regions.merges:
        yield f"{merge.name} merged from {join_names(merge.members)}."


def _fingerprints(setup: FitSetup) -> dict[str, str]:
    blood = (table for source in setup.inputs for table in source.tables)
    named = {"table": setup.regions.table, "reference": setup.reference.table}
    tissue = {name: table.fingerprint for name, table in named.items() if table}
    return tissue | blood_fingerprints(blood)
