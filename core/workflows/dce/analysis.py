"""The steps of a DCE-MRI analysis, each rerun only when its inputs change."""

from collections.abc import Iterator

from tracekin.core.base.errors import InputError
from tracekin.core.base.memo import Memo
from tracekin.core.base.parallel import single_threaded_blas
from tracekin.core.base.progress import Progress, portion
from tracekin.core.data.region import Region
from tracekin.core.data.scan import Scan
from tracekin.core.inputs.dce.blind import fit_population_aif
from tracekin.core.inputs.dce.entropy import DistributionComparison, compare_distributions
from tracekin.core.inputs.dce.joint import EnhancingTissue
from tracekin.core.kinetics.convolution import InputFunction
from tracekin.core.kinetics.model import Experiment
from tracekin.core.study.study import Study
from tracekin.core.workflows.dce import checks, results
from tracekin.core.workflows.dce.agent import agent_checks
from tracekin.core.workflows.dce.artery import artery_edits, artery_labels, find_artery
from tracekin.core.workflows.dce.choice import choose_aif
from tracekin.core.workflows.dce.conversion import (
    MIN_VOLUMES,
    SignalConversion,
    T10Source,
    convert_to_concentration,
)
from tracekin.core.workflows.dce.estimators import estimators_table
from tracekin.core.workflows.dce.inputs import sample_enhancing_tissue
from tracekin.core.workflows.dce.maps import (
    ALL_VOXELS,
    DceMaps,
    DceRegion,
    fitted_voxels,
    headline_region,
    make_maps,
    measure_region,
    require_sampling,
)
from tracekin.core.workflows.dce.motion import correct_motion
from tracekin.core.workflows.dce.results import DceResult
from tracekin.core.workflows.dce.setup import (
    DCE_MODELS,
    ESTIMATED_AIFS,
    DceSetup,
)
from tracekin.core.workflows.outputs import nudge_edits, voi_volume_edits
from tracekin.core.workflows.preparation import (
    ScanRequirements,
    prepare_scan,
    scan_checks,
)

REQUIREMENTS = ScanRequirements("DCE-MRI", "MR", MIN_VOLUMES, details=(Scan.require_times,))


# The blind fit amplifies rounding, and Python must give the command's numbers.
@single_threaded_blas()
def analyse(study: Study, setup: DceSetup, memo: Memo, progress: Progress) -> DceResult:
    """Convert the signal to mM, obtain the AIFs, map the model and measure each VOI."""
    prepared = prepare_scan(study, setup.scan, REQUIREMENTS)
    settings, visit, mask = setup.settings, setup.visit, _mask(study, setup)
    prepared = correct_motion(prepared, setup, memo, portion(progress, 0, 0.4))
    progress = portion(progress, 0.4, 1)
    source, model = prepared.source, DCE_MODELS[settings.fit.model]
    t10, step = _t10_source(study, setup), portion(progress, 0, 0.1)
    conversion = memo(convert_to_concentration, prepared.scan, t10, settings.signal, progress=step)
    tissue = memo(sample_enhancing_tissue, conversion, progress=portion(progress, 0.1, 0.2))
    population, drawn = memo(fit_population_aif, tissue), study.region(setup.scan, "arterial")
    arrival = float(population.aif_parameters[0])
    require_sampling(model, tissue.times, arrival)
    artery = find_artery(setup, conversion, arrival, memo, portion(progress, 0.2, 0.3))
    choice = choose_aif(setup, conversion, tissue, drawn, artery, memo, portion(progress, 0.3, 0.7))
    inputs, chosen = choice.inputs, choice.chosen
    step = portion(progress, 0.7, 0.9)
    maps = memo(
        make_maps, setup.scan, conversion, mask, chosen.curve, arrival, settings.fit, progress=step,
        population_scale=chosen.population_scale,
    )  # fmt: skip
    experiment = memo(EnhancingTissue.experiment, tissue, chosen.curve)
    regions = [memo(_measure_all_voxels, maps, conversion, settings.fit.model, experiment)]
    vois = [voi for voi in study.vois if voi.scan == setup.scan]
    for voi in (voi for voi in vois if voi.role != "arterial"):
        progress(0.9, "Measuring the VOIs")
        regions.append(
            measure_region(voi.key, voi.name, voi.region, maps, conversion.scan, model, experiment)
        )
    leading = headline_region(regions, vois, setup.mask)
    moments = settings.input.entropy_weight, visit.mean_log, visit.mean_value
    distributions = memo(_distributions, chosen.curve, tissue, *moments)
    estimated = chosen.name in ESTIMATED_AIFS
    return DceResult(
        maps=(
            *maps.quantities.values(),
            *filter(None, [maps.delay]),
            maps.at_bound,
            *memo(results.t10_maps, setup.scan, conversion),
        ),
        labels=(maps.flags, *artery_labels(setup.scan, conversion, artery)),
        tables=(
            results.aif_table(chosen.curve, tissue.times.end[-1]),
            memo(results.inputs_table, tuple(inputs.values()), chosen.name, tissue, settings.fit),
            memo(estimators_table, tissue, experiment, settings.fit.regularisation),
            *results.region_tables(regions, maps),
            *([results.distributions_table(distributions)] if distributions else []),
        ),
        checks=(
            *checks.conversion_checks(setup.scan, conversion),
            *agent_checks(settings, source.details),
            *scan_checks(prepared, memo),
            *([checks.kep_spread_check(inputs["blind"].fit)] if estimated else []),
            *checks.aif_checks(chosen, inputs["parker"]),
            *choice.checks,
            checks.converted_check(maps.flags, mask, vois),
            *checks.map_checks(maps, leading),
        ),
        notes=(*conversion.notes, *chosen.notes, *results.estimator_notes(settings.fit)),
        headline=results.headline(leading, choice, conversion, arrival),
        edits=(
            *_edits(setup, mask),
            *artery_edits(setup, conversion),
            *voi_volume_edits(study, setup.scan, "arterial"),
        ),
        sources={f"input table {n}": each.fingerprint for n, each in enumerate(setup.tables, 1)},
        setup=setup,
        source=source,
        motion=prepared.motion,
        conversion=conversion,
        arrival_s=arrival,
        focus=maps.focus,
        inputs=inputs,
        input=chosen,
        input_reason=choice.reason,
        artery=artery,
        model=model,
        experiment=experiment,
        quantities=maps.quantities,
        regions=tuple(regions),
        headline_region=leading,
        distributions=distributions,
    )


def _t10_source(study: Study, setup: DceSetup) -> T10Source:
    visit, scans = setup.visit, tuple(study.scans[key] for key in setup.t10_scans)
    b1 = study.scans.get(setup.b1_scan), visit.b1_nominal
    return T10Source(visit.t10_from, setup.settings.signal.t10, scans, visit.flip_angles, *b1)


def _mask(study: Study, setup: DceSetup) -> Region | None:
    if not setup.mask:
        return None
    for voi in study.vois:
        if (voi.key, voi.scan) == (setup.mask, setup.scan) and voi.region:
            return voi.region
    raise InputError(
        "The VOI to analyse is empty or gone. Choose another, or all enhancing tissue."
    )


def _measure_all_voxels(
    maps: DceMaps, conversion: SignalConversion, model: str, experiment: Experiment
) -> DceRegion:
    region, scan = fitted_voxels(maps), conversion.scan
    return measure_region("", ALL_VOXELS, region, maps, scan, DCE_MODELS[model], experiment)


def _distributions(
    curve: InputFunction,
    tissue: EnhancingTissue,
    weight: float,
    mean_log: float | None,
    mean: float | None,
) -> DistributionComparison | None:
    values = curve.sampled(tissue.times)[tissue.times.mid >= tissue.arrival_s]
    return compare_distributions(values, weight, mean_log, mean)


def _edits(setup: DceSetup, mask: Region | None) -> Iterator[str]:
    if mask:
        yield f"The analysis was limited to a VOI of {mask.count:,} voxels."
    if setup.settings.motion_correction:
        yield from nudge_edits(setup.nudges)
    if setup.settings.signal.baseline_volumes:
        yield "The baseline was set by hand."
    if setup.visit.mean_log is not None or setup.visit.mean_value is not None:
        yield "The moments of the gamma and Erlang distributions were set by hand."
