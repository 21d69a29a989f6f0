"""The workflows `fit` and `tacs`: their studies, their demo and the scans that they take."""

from collections.abc import Sequence
from dataclasses import replace

from tracekin.core.base.progress import Progress
from tracekin.core.data.region import union
from tracekin.core.data.scan import Scan
from tracekin.core.study.study import Study
from tracekin.core.workflows.demo import demo_scan
from tracekin.core.workflows.toolbox.analysis import fit_models
from tracekin.core.workflows.toolbox.measuring import measure_tacs
from tracekin.core.workflows.toolbox.results import CurveResult, FitResult
from tracekin.core.workflows.toolbox.setup import (
    CurveSettings,
    CurveSetup,
    FitSettings,
    FitSetup,
    InputSource,
    NamedRegion,
    ReferenceRegion,
    Regions,
)
from tracekin.core.workflows.toolbox.views import CURVE_VIEWS, FIT_VIEWS
from tracekin.core.workflows.workflow import Workflow

DEMO_KEY = "scan1"


def fit_demo(progress: Progress) -> Study:
    """Simulate a receptor study with two-tissue kinetics, arterial samples and an atlas."""
    from tracekin.core.phantoms import two_tissue  # Only the demo needs it.

    scan = demo_scan("fit", "receptor", lambda _: two_tissue.simulate(), progress)
    atlas = tuple(NamedRegion(*each) for each in two_tissue.regions().items())
    setup = FitSetup(
        Regions(DEMO_KEY, atlas=atlas),
        (InputSource("Arterial samples", (two_tissue.blood_table(),)),),
        reference=ReferenceRegion(("Cerebellum",)),
        mask=union([each.region for each in atlas]),
        settings=FitSettings(curves=CurveSettings(pvc_fwhm=two_tissue.FWHM_MM)),
    )
    return Study({DEMO_KEY: scan}, setups={"fit": setup})


def curve_demo(progress: Progress) -> Study:
    """Set the same study up for `tacs`."""
    study = fit_demo(progress)
    return replace(study, setups={"tacs": CurveSetup(FIT.setup(study).regions)})


def _suits(scan: Scan) -> bool:
    """It is offered last, for the tracers that have no workflow of their own."""
    return scan.frame_count > 1 and scan.details.modality == "PT" and bool(scan.details.tracer)


def _longest(study: Study, keys: Sequence[str]) -> Regions:
    return Regions(max(keys, key=lambda key: study.scans[key].frame_count))


def _fit_with_scans(study: Study, setup: FitSetup, keys: Sequence[str]) -> FitSetup:
    """Maps wait to be asked for, so that the regions' fits follow each edit at once."""
    if FIT.name in study.setups or not keys:
        return setup
    return FitSetup(_longest(study, keys), settings=FitSettings(maps=False))


def _fit_without_scan(setup: FitSetup, key: str) -> FitSetup | None:
    if key == setup.regions.scan:
        return None
    return replace(setup, regions=replace(setup.regions, anatomy=None, chosen=None))


def _tacs_with_scans(study: Study, setup: CurveSetup, keys: Sequence[str]) -> CurveSetup:
    return setup if TACS.name in study.setups or not keys else CurveSetup(_longest(study, keys))


FIT: Workflow[FitSetup, FitResult] = Workflow(
    "fit",
    "Kinetic modelling",
    FitSetup,
    fit_models,
    fit_demo,
    suits=_suits,
    with_scans=_fit_with_scans,
    without_scan=_fit_without_scan,
    views=FIT_VIEWS,
)
TACS: Workflow[CurveSetup, CurveResult] = Workflow(
    "tacs",
    "Regional curves",
    CurveSetup,
    measure_tacs,
    curve_demo,
    with_scans=_tacs_with_scans,
    views=CURVE_VIEWS,
)
