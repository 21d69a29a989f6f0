"""The analysis of myocardial blood flow from end to end, and the comparison of its methods."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tracekin.core.analysis.agreement import Agreement, agreement
from tracekin.core.base.arrays import Floats
from tracekin.core.base.errors import InputError
from tracekin.core.base.memo import Memo
from tracekin.core.base.parallel import parallel_map, side_by_side, single_threaded_blas
from tracekin.core.base.progress import Progress, portion, silent
from tracekin.core.cardiac.maps import FlowMaps, FlowModel, MapSettings, fit_maps
from tracekin.core.cardiac.regional import (
    SEGMENT_ROWS,
    SegmentedWall,
    bootstrap_models,
    measure_regions,
    polar_maps,
)
from tracekin.core.cardiac.scar import find_scar, without_scar
from tracekin.core.cardiac.segments import SEGMENTS
from tracekin.core.cardiac.spillover import map_blur_mm, refit_wall, wall_tacs
from tracekin.core.cardiac.tracers.description import FlowTracer
from tracekin.core.cardiac.tracers.midwall import measure_midwall, with_positron_range
from tracekin.core.cardiac.tracers.table import require_one_tracer
from tracekin.core.cardiac.tracers.uptake import late_uptake
from tracekin.core.data.scan import Scan
from tracekin.core.inputs.cardiac.idif import CardiacIdif
from tracekin.core.inputs.cardiac.settings import METHODS
from tracekin.core.kinetics.fitting import count_weights
from tracekin.core.study.study import Study
from tracekin.core.workflows.cardiac.checks import cardiac_checks, cardiac_notes
from tracekin.core.workflows.cardiac.ct import ct_fingerprints, examine_ct
from tracekin.core.workflows.cardiac.geometry import find_ventricle, geometry_edits
from tracekin.core.workflows.cardiac.inputs import CardiacBlood, find_blood
from tracekin.core.workflows.cardiac.outputs import with_outputs
from tracekin.core.workflows.cardiac.prior_study import compare_with_prior
from tracekin.core.workflows.cardiac.results import (
    CardiacResult,
    ExamResult,
)
from tracekin.core.workflows.cardiac.roles import require_known_states
from tracekin.core.workflows.cardiac.setup import (
    CardiacSettings,
    CardiacSetup,
    Exam,
    State,
)
from tracekin.core.workflows.cardiac.uptake import read_uptake
from tracekin.core.workflows.outputs import nudge_edits, voi_volume_edits


@single_threaded_blas()
def analyse(study: Study, setup: CardiacSetup, memo: Memo, progress: Progress) -> CardiacResult:
    """Map each scan, find one ventricle in the maps, measure its regions and check the result."""
    exams, tracer, rest_factor = setup.exams, setup.tracer(study), _rest_factor(setup)
    if not exams:
        raise InputError("Choose a rest scan, a stress scan or both.")
    if len(set(setup.scan_keys)) < len(exams):
        raise InputError("Rest and stress are the same scan. Choose two, or leave one out.")
    require_one_tracer([study.scans[key] for key in setup.scan_keys if key in study.scans])

    mapped = _map_exams(study, setup, memo, portion(progress, 0, 0.8))
    anatomy = {key: maps.anatomy for key, (_, maps) in mapped.items()}
    ventricle = find_ventricle(study, anatomy, setup, memo, portion(progress, 0.8, 0.95))
    progress(0.95, "Measuring the segments")

    def measure_exam(state: State) -> ExamResult:
        blood, maps = mapped[exams[state].scan]
        wall = memo(_with_dominance, ventricle.walls[exams[state].scan], setup.vitals.dominance)
        own = _measure_exam(blood, maps, wall, setup.settings, memo)
        ct = examine_ct(study, setup, state, ventricle, (maps, wall, own.polar), memo)
        return replace(own, ct=ct)

    measured = dict(zip(exams, parallel_map(measure_exam, list(exams)), strict=True))
    if fraction := tracer.model.tissue_fraction:
        measured = _mark_scar(measured, fraction.name, setup.settings.maps)
    result = CardiacResult(
        setup=setup, tracer=tracer, exams=measured, ventricle=ventricle, rest_factor=rest_factor
    )
    require_known_states(result)
    if late := {state: exam.late for state, exam in measured.items() if exam.late}:
        result = replace(result, uptake=read_uptake(setup, late, ventricle, memo))
    checks, edits = tuple(cardiac_checks(study, result, memo)), tuple(_edits(study, setup))
    edits += tuple(result.uptake.edits()) if result.uptake else ()
    result = replace(result, checks=checks, edits=edits, notes=cardiac_notes(result))
    methods = (f"Myocardial blood flow was mapped after {tracer.source}.",)
    result = replace(result, methods=methods, sources=ct_fingerprints(study, result))
    return with_outputs(result, compare_with_prior(study, result))


@single_threaded_blas()
def provisional_maps(
    study: Study, setup: CardiacSetup, last: CardiacResult, memo: Memo, progress: Progress = silent
) -> dict[State, FlowMaps]:
    """The maps of new blood TACs in the `last` result's wall, until the wall is traced anew.

    They are only for display. There are none unless the blood has changed, in the same scans and
    under the same settings of the maps. Nor are there after a warning: a wall that was traced with
    the wrong blood would make sound flow look low. The voxel fits stay in the memo for `analyse`.
    """
    if (setup.scan_keys, setup.settings.maps) != (last.setup.scan_keys, last.setup.settings.maps):
        return {}
    if any(check.status in ("warn", "fail") for check in last.checks):
        return {}
    mapped, found = _map_exams(study, setup, memo, progress), {}
    for state, exam in setup.exams.items():
        (blood, maps), before = mapped[exam.scan], last.exams.get(state)
        if before is None or blood.scan is not before.blood.scan:
            return {}
        if blood.idif is not before.blood.idif:
            found[state] = _maps_in_wall(blood.scan, maps, before.wall, setup.settings.maps)
    return found and {state: exam.maps for state, exam in last.exams.items()} | found


def _maps_in_wall(
    scan: Scan, maps: FlowMaps, wall: SegmentedWall, settings: MapSettings
) -> FlowMaps:
    chosen = with_positron_range(settings, maps.model)
    tacs = wall_tacs(scan, maps, wall.region, chosen)
    if maps.model.is_retained:
        return measure_midwall(tacs, maps, wall, chosen, (maps.model,))[0]
    return refit_wall(maps, wall.region, tacs, settings)


def _map_exams(
    study: Study, setup: CardiacSetup, memo: Memo, progress: Progress
) -> dict[str, tuple[CardiacBlood, FlowMaps]]:
    """By the scan's key."""

    def map_exam(exam: Exam, part: Progress) -> tuple[CardiacBlood, FlowMaps]:
        return _map_exam(study, exam, setup.settings, setup.tracer(study), memo, part)

    found = side_by_side(map_exam, list(setup.exams.values()), progress)
    return dict(zip(setup.scan_keys, found, strict=True))


def _map_exam(
    study: Study,
    exam: Exam,
    settings: CardiacSettings,
    tracer: FlowTracer,
    memo: Memo,
    progress: Progress,
) -> tuple[CardiacBlood, FlowMaps]:
    blood = find_blood(study, exam, settings, tracer, memo, portion(progress, 0, 0.8))
    model = memo(_flow_model, blood.scan, blood.idif, tracer, settings.maps)
    part = portion(progress, 0.8, 1)
    return blood, memo(fit_maps, blood.scan, blood.box, model, settings.maps, progress=part)


def _flow_model(
    scan: Scan, idif: CardiacIdif, tracer: FlowTracer, settings: MapSettings
) -> FlowModel:
    times = scan.require_times()
    scan.require_decay_corrected()
    if not idif.arterial_region:
        raise InputError(
            f"{scan.title}: No arterial blood was found. Check that the scan shows a bolus passing "
            "through the heart; label a cluster as arterial, or give a VOI in the aorta."
        )
    if not (np.isfinite([idif.aif, idif.rv_tac]).all() and idif.aif.max() > 0):
        raise InputError(f"{scan.title}: The blood voxels hold no activity, or missing values.")
    weights: Floats = np.ones(len(times))
    if settings.weights == "counts":
        half_life_s = scan.details.half_life or tracer.tracer.nuclide.half_life_s
        weights = count_weights(times, idif.aif, half_life_s)
    model = tracer.model.for_scan(times, idif.aif, idif.rv_tac, weights, settings)
    return model.timed_to_cavity(idif.cavity_tac)


def _measure_exam(
    blood: CardiacBlood, maps: FlowMaps, wall: SegmentedWall, settings: CardiacSettings, memo: Memo
) -> ExamResult:
    bootstrap = memo(bootstrap_models, blood.scan, blood.idif.arterial_region, maps.model)
    chosen = with_positron_range(settings.maps, maps.model)
    tacs = memo(wall_tacs, blood.scan, maps, wall.region, chosen)
    if maps.model.is_retained:
        maps, regional = memo(measure_midwall, tacs, maps, wall, chosen, bootstrap)
    else:
        maps = memo(refit_wall, maps, wall.region, tacs, settings.maps)
        regional = memo(measure_regions, tacs, maps, wall, bootstrap)
    polar = memo(polar_maps, maps, wall.region, wall.axes)
    late = memo(late_uptake, tacs, maps, wall, polar.layout) if maps.model.is_retained else None
    return ExamResult(blood.prepared.key, blood, maps, wall, regional, polar, late)


def _with_dominance(wall: SegmentedWall, dominance: str) -> SegmentedWall:
    return wall if wall.dominance == dominance else replace(wall, dominance=dominance)


def _mark_scar(
    exams: dict[State, ExamResult], fraction: str, settings: MapSettings
) -> dict[State, ExamResult]:
    """Judge scar from all scans together, and take its flow out of each."""
    fractions = np.array([exam.regional.extras[fraction][SEGMENT_ROWS] for exam in exams.values()])
    rest = exams.get("rest")
    rest_mbf = rest.regional.mbf[SEGMENT_ROWS] if rest else np.full(len(SEGMENTS), np.nan)
    found, marked = find_scar(fractions, rest_mbf, map_blur_mm(settings)), {}
    for state, exam in exams.items():
        regional, polar = without_scar(exam.regional, exam.polar, exam.wall, *found)
        marked[state] = replace(exam, regional=regional, polar=polar)
    return marked


def _rest_factor(setup: CardiacSetup) -> float:
    if not (setup.settings.rate_pressure and setup.rest):
        return 1.0
    if (factor := setup.vitals.rate_pressure_factor) is None:
        raise InputError(
            "The rate-pressure correction needs the heart rate and the systolic pressure at rest. "
            "Give both, or switch it off."
        )
    return factor


def _edits(study: Study, setup: CardiacSetup) -> Iterator[str]:
    for state, exam in setup.exams.items():
        title = state.capitalize()
        if exam.choice:
            yield f"{title}: cluster roles chosen by hand."
        for role in ("arterial", "rv", "wall"):
            yield from (f"{title}: {edit}" for edit in voi_volume_edits(study, exam.scan, role))
        yield from nudge_edits(exam.shifts, title)
    yield from geometry_edits(study, setup)


# --- Comparing methods ---

BLOOD_SOURCES = METHODS | {"manual": "Manual VOIs"}
ESTIMATORS = {"maps": "maps", "fits": "nonlinear fits"}


@dataclass(frozen=True)
class FlowMethod:
    """A way to measure segment flows: one of `BLOOD_SOURCES` and one of `ESTIMATORS`."""

    blood: str
    estimator: str = "maps"

    @property
    def title(self) -> str:
        """Its name for the reader."""
        return f"{BLOOD_SOURCES[self.blood]}, {ESTIMATORS[self.estimator]}"


def compare_methods(
    study: Study,
    result: CardiacResult,
    first: FlowMethod,
    second: FlowMethod,
    memo: Memo | None = None,
    progress: Progress = silent,
) -> dict[str, Agreement]:
    """Agreement in "mbf" over the result's segments, and with two scans also in "reserve"."""
    memo = memo or Memo()
    x = _segment_flows(study, result, first, memo, portion(progress, 0, 0.5))
    y = _segment_flows(study, result, second, memo, portion(progress, 0.5, 1))
    reserve = {"reserve": agreement(x[1] / x[0], y[1] / y[0])} if len(x) == 2 else {}
    return {"mbf": agreement(x, y)} | reserve


def _segment_flows(
    study: Study, result: CardiacResult, method: FlowMethod, memo: Memo, progress: Progress
) -> Floats:
    """Shaped (scans, segments)."""
    setup, flows = result.setup, []
    if method.blood != "manual":
        study, setup = replace(study, vois=()), setup.with_settings(method=method.blood)
    for state, exam in setup.exams.items():
        if method.blood == "manual" and not study.region(exam.scan, "arterial"):
            raise InputError(f"Draw a VOI with the arterial role on the {state} scan first.")
        if exam.choice and exam.choice.settings.method != setup.settings.blood.method:
            exam = replace(exam, choice=None)
        mapped = _map_exam(study, exam, setup.settings, result.tracer, memo, progress)
        regional = _measure_exam(*mapped, result.exams[state].wall, setup.settings, memo).regional
        flows.append(regional.mbf if method.estimator == "maps" else regional.mbf_nlr)
    return np.array(flows)[:, SEGMENT_ROWS].copy()
