"""Partial-volume correction of regional TACs by the geometric transfer matrix (Rousset 1998)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from tracekin.core.analysis.smoothing import gaussian_smooth, kernel_radius
from tracekin.core.base.arrays import Floats, Integers
from tracekin.core.base.progress import Progress, silent
from tracekin.core.data.grid import Box, Grid
from tracekin.core.data.region import Region, union

SURROUND_FWHMS = 1.0
"""Geometry: 99% of what spills across a flat border comes from within one FWHM of it."""


@dataclass(frozen=True, eq=False)
class TransferMatrix:
    """How a Gaussian PSF mixes the parts of an image, each of which is taken to be uniform."""

    parts: tuple[Region, ...]
    """They share no voxel. First the regions, cut where they overlap; then their surroundings."""
    weights: Floats
    """ω[i, j]: the share of part j's true activity in the measured mean of part i."""
    box: Box
    labels: Integers
    """Over `box`, each voxel's place in `parts`."""

    def corrected(self, measured: Floats) -> Floats:
        """Solve measured = ω · true for the true TACs, shaped (parts, frames), in the same unit.

        `measured` has the parts' mean TACs. A frame that is missing in any part is missing in all.
        """
        return np.linalg.solve(self.weights, measured)

    def shares(self, region: Region) -> Floats:
        """Each part's fraction of a region, which is one of those given or a union of them."""
        places = self.labels[region.box.within(self.box)][region.mask]
        return np.bincount(places, minlength=len(self.parts)) / region.count

    def recovery(self, region: Region) -> float:
        """The recovery coefficient: the fraction of its own activity that a region measures."""
        shares = self.shares(region)
        return float(shares @ self.weights @ (shares > 0))


def transfer_matrix(
    grid: Grid, regions: Sequence[Region], fwhm_mm: float, progress: Progress = silent
) -> TransferMatrix:
    """Build the geometric transfer matrix of Rousset 1998 for a PSF of this FWHM.

        ω[i, j] = mean over part i of (PSF ⊗ mask of part j)

    The method needs all that spills into a region to be a region too. So the unlabelled voxels
    nearest to each are one more part, which is measured in a shell around it (Tracekin's own).
    """
    reach = kernel_radius(grid, fwhm_mm)
    shell_mm = max(SURROUND_FWHMS * fwhm_mm, *grid.spacing)
    box = union(regions).box.padded(reach + np.ceil(shell_mm / np.array(grid.spacing))) & grid.box
    labelled = _cut_at_overlaps(regions, box)
    distance, nearest = ndimage.distance_transform_edt(
        labelled == 0, grid.spacing, return_indices=True
    )
    labels = _renumbered(np.where(labelled, labelled, labelled[tuple(nearest)] + labelled.max()))
    in_shell = distance <= shell_mm
    has_shell = np.bincount(labels.ravel(), in_shell.ravel()) > 0
    measured = np.where(in_shell | ~has_shell[labels], labels + 1, 0)
    counts = np.bincount(measured.ravel())[1:]
    parts, columns = [], []
    for place, slices in enumerate(ndimage.find_objects(labels + 1)):
        progress(place / len(counts), "Partial-volume correction")
        own = Box.between([each.start for each in slices], [each.stop for each in slices])
        parts.append(Region.of(measured[slices] == place + 1, own.shifted(box.start).start))
        # Twice the reach, since the smoothing rescales a kernel that the box cuts off.
        near = (own.shifted(box.start).padded(2 * reach) & box).within(box)
        spread = gaussian_smooth((labels[near] == place).astype(np.float32), grid, fwhm_mm)
        columns.append(np.bincount(measured[near].ravel(), spread.ravel(), len(counts) + 1)[1:])
    return TransferMatrix(tuple(parts), np.transpose(columns) / counts[:, None], box, labels)


def _cut_at_overlaps(regions: Sequence[Region], box: Box) -> Integers:
    """Labels from 1 that are equal where voxels lie in the same regions; 0 outside all."""
    labels, count = np.zeros(box.shape, np.int64), 1
    for region in regions:
        view = labels[region.box.within(box)]
        present, places = np.unique(view[region.mask], return_inverse=True)
        view[region.mask], count = count + places, count + len(present)
    return labels


def _renumbered(labels: Integers) -> Integers:
    """From 0, without gaps and in the same order."""
    return np.asarray((np.cumsum(np.bincount(labels.ravel()) > 0) - 1)[labels])
