"""The analysis that measures regional TACs and fits nothing."""

from collections.abc import Iterator, Sequence

from tracekin.core.base.errors import InputError, MissingFactError
from tracekin.core.base.memo import Memo
from tracekin.core.base.progress import Progress
from tracekin.core.data.region import Region
from tracekin.core.data.results import Check, Table
from tracekin.core.data.scan import Scan
from tracekin.core.study.study import Study
from tracekin.core.workflows.toolbox.checks import tissue_checks
from tracekin.core.workflows.toolbox.partial_volume import (
    PVC_NOTE,
    correct_partial_volume,
)
from tracekin.core.workflows.toolbox.results import (
    CurveResult,
    curve_table,
)
from tracekin.core.workflows.toolbox.setup import (
    CurveSetup,
    Regions,
)
from tracekin.core.workflows.toolbox.tacs import RegionalTacs, load_tacs

NO_REGIONS = "There are no regions. Draw a VOI, or load a label image (--regions)."


class MissingRegionsError(InputError):
    """There is neither a region nor a map to fit."""


def measure_tacs(study: Study, setup: CurveSetup, memo: Memo, progress: Progress) -> CurveResult:
    """Measure the regions' TACs, after any motion correction."""
    tissue = load_tacs(study, setup.regions, setup.settings, memo, progress)
    if not (names := reported_regions(tissue, setup.regions)):
        raise MissingRegionsError(NO_REGIONS)
    checks = list(tissue_checks(tissue, setup.regions, memo))
    tables, corrected = [tac_table("tacs", tissue, names)], None
    if fwhm_mm := setup.settings.pvc_fwhm:
        corrected = correct_partial_volume(tissue, Region.empty(), fwhm_mm, memo, progress)
        tables.append(tac_table("tacs_pvc", corrected.tissue, names))
    return CurveResult(
        curves={name: tissue.curve(name) for name in names},
        corrected=corrected,
        tables=tuple(tables),
        notes=(PVC_NOTE,) if corrected else (),
        checks=(*checks, *_calibration_checks(tissue.scan, checks)),
        headline={"regions": len(names), "unit": tissue.unit},
    )


def reported_regions(tissue: RegionalTacs, regions: Regions) -> list[str]:
    """The names of the chosen regions, or of all if none was chosen."""
    return list(tissue.tacs) if regions.chosen is None else tissue.members(regions.chosen)


def tac_table(name: str, tissue: RegionalTacs, regions: Sequence[str]) -> Table:
    """These regions' TACs, in the unit of the scan or table."""
    return curve_table(name, tissue.times, {n: tissue.tacs[n] for n in regions}, tissue.unit)


def _calibration_checks(scan: Scan | None, earlier: Sequence[Check]) -> Iterator[Check]:
    """A warning where the curves are not in Bq/mL, timed from and corrected to the injection.

    It does not repeat an `earlier` warning of an unknown decay state.
    """
    if scan is not None and scan.details.modality != "MR" and scan.unit != "mM":
        try:
            scan.require_activity()
        except MissingFactError as problem:
            if problem.fact == "decay_corrected" and any(each.id == "decay" for each in earlier):
                return
            cause = str(problem).removeprefix(f"{scan.title}: ")
            yield Check("calibration", "warn", f"{cause} The curves are as the scan stores them.")
