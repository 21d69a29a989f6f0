"""Regional TACs corrected for partial volume, and their results beside the uncorrected ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tracekin.core.base.arrays import Floats
from tracekin.core.base.errors import InputError
from tracekin.core.base.memo import Memo
from tracekin.core.base.progress import Progress
from tracekin.core.data.notebook import Brief
from tracekin.core.data.region import Region
from tracekin.core.data.results import Table
from tracekin.core.kinetics.model import Model
from tracekin.core.workflows.preparation import TacCache
from tracekin.core.workflows.toolbox.tacs import RegionalTacs

PVC_NOTE = (
    "Values marked PVC are corrected for partial volume by the geometric transfer matrix (Rousset "
    "1998). It takes each region, and the unlabelled tissue around it, to be uniform, and it "
    "raises the noise of small regions. The maps are not corrected."
)


@dataclass(frozen=True, eq=False)
class CorrectedTacs(Brief):
    """The TACs after partial-volume correction, and each region's recovery coefficient."""

    tissue: RegionalTacs
    recovery: Mapping[str, float]


def correct_partial_volume(
    tissue: RegionalTacs, reference: Region, fwhm_mm: float, memo: Memo, progress: Progress
) -> CorrectedTacs:
    """Correct every region's TAC, and that of the `reference` VOIs, for a PSF of this FWHM."""
    from tracekin.core.analysis.partial_volume import transfer_matrix  # Imports scipy.

    if not (tissue.scan and tissue.regions):
        raise InputError(
            "Partial-volume correction needs a scan and its regions. Give them, or turn it off "
            "(--pvc-fwhm)."
        )
    regions = tuple(filter(None, (*tissue.regions.values(), reference)))
    matrix = memo(transfer_matrix, tissue.scan.grid, regions, fwhm_mm, progress=progress)
    curves = memo(TacCache, tissue.scan).measure(matrix.parts)
    true_tacs = matrix.corrected(np.array([curves[part].values for part in matrix.parts]))

    def measure(region: Region) -> Floats:
        return matrix.shares(region) @ true_tacs

    tacs = {name: measure(region) for name, region in tissue.regions.items()}
    recovery = {name: matrix.recovery(region) for name, region in tissue.regions.items()}
    return CorrectedTacs(replace(tissue, tacs=tacs, measure=measure), recovery)


def with_corrected_columns(
    table: Table, corrected: Table, model: Model, recovery: Mapping[str, float]
) -> Table:
    """Add `recovery`, and `VT_pvc`, `VT_pvc_se` and so on, to a table of parameters."""
    names = {f"{name}{end}": f"{name}_pvc{end}" for name in model.units for end in ("", "_se")}
    columns = {
        **{name: cells for name, cells in table.columns.items() if name != "flag"},
        "recovery": [recovery[str(region)] for region in table.columns["region"]],
        **{new: corrected.columns[old] for old, new in names.items()},
        "flag": [
            (f"{own}; " if own else "") + f"PVC: {other}" if other else own
            for own, other in zip(table.columns["flag"], corrected.columns["flag"], strict=True)
        ],
    }
    flags = [
        {**own, **{names[name]: reason for name, reason in other.items()}}
        for own, other in zip(table.flags, corrected.flags, strict=True)
    ]
    units = {**table.units, **{new: table.units[old] for old, new in names.items()}}
    return replace(table, columns=columns, units=units, flags=flags)
