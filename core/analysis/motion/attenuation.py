"""The error that a movement of the heart leaves in PET's attenuation correction.

One attenuation map serves every frame, so a wall that has risen into the map's lung reads too low,
by a quarter after 12 mm. Let A(x) be ∫μ dl along a transaxial line through x, averaged over all
directions. To first order, tissue that has moved from x by d, with the organs round it, is imaged
with the gain

    g(x) = exp(A(x + d) − A(x)),    A = μ ⊗ 1 / (π r) within each slice

μ is taken from the scan itself, in which the first pass shows the lungs. The method is Tracekin's
own. Constants are judgements, checked on simulations, unless a comment gives their origin.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tracekin.core.analysis.smoothing import apply_separable, gaussian_smooth
from tracekin.core.base.arrays import Floats
from tracekin.core.data.grid import Box, Grid, Point

# Soft tissue's 0.0096 per mm at 511 keV, less that of lung at 0.28 g/mL.
TISSUE_OVER_LUNG_PER_MM = 0.0069
# Between these fractions of the heart's activity, a voxel turns from lung to an organ.
ORGAN_LEVELS = (0.3, 0.6)
# This near an organ its spill-over hides the lung's signal, so the nearest clear voxel decides.
SPILL_OVER_MM = 10.0
# Lung has at least this fraction of the first-pass activity of the brightest lung. Fat, muscle and
# liver have far less so early.
MIN_LUNG_FRACTION = 0.5
NOISE_FWHM_MM = 12.0
EDGE_FWHM_MM = 8.0
# The chest's cavity lies between places that have at least this height of lung.
MIN_LUNG_HEIGHT_MM = 20.0
# The tissues in a block of the registration, which is the rank of its frames if nothing disturbs.
TISSUES_PER_BLOCK = 4
# A block's own components take up part of any gain, so a true one shows at about this strength.
# Testing at it accepts a gain of which the frames show over half as much. Scans that have no such
# error show up to a fifth.
TESTED_STRENGTH = 0.5


@dataclass(frozen=True, eq=False)
class AttenuationPaths:
    """A(x) of the chest's organs, on a coarse grid that is parallel to the scan's."""

    grid: Grid
    values: Floats

    @classmethod
    def of(cls, grid: Grid, mu: Floats) -> Self:
        """From a map of μ per mm."""
        from scipy import fft  # Slow to import.

        shape = 2 * np.array(mu.shape[:2])
        x, y = (fft.fftfreq(n, 1 / (n * mm)) for n, mm in zip(shape, grid.spacing, strict=False))
        area = grid.spacing[0] * grid.spacing[1]
        # Over a square of side s round the origin, the mean of 1 / r is 3.53 / s.
        kernel = area / np.pi / np.maximum(np.hypot(x[:, None], y), np.sqrt(area) / 3.53)
        spectrum = fft.rfft2(mu, shape, axes=(0, 1)) * fft.rfft2(kernel)[..., None]
        paths = fft.irfft2(spectrum, shape, axes=(0, 1))[: mu.shape[0], : mu.shape[1]]
        return cls(grid, np.asfortranarray(paths, np.float32))

    def gain(self, grid: Grid, box: Box, shift: Point) -> Floats:
        """g(x) in a box of a parallel grid, for a shift in RAS millimetres."""
        first = grid.to_world(box.start)
        steps = grid.spacing / self.grid.spacing

        def paths_from(position: Floats) -> Floats:
            axes = zip(
                self.grid.to_voxels(position), steps, box.shape, self.grid.shape, strict=True
            )
            kernels = [_linear_matrix(at + step * np.arange(n), size) for at, step, n, size in axes]
            return apply_separable(kernels, self.values)

        return np.asarray(np.exp(paths_from(first + shift) - paths_from(first)))


def _linear_matrix(positions: Floats, length: int) -> Floats:
    distance = positions.clip(0, length - 1)[:, None] - np.arange(length)
    return np.asarray(np.maximum(1 - np.abs(distance), 0))


def organ_attenuation(grid: Grid, first_pass: Floats, late: Floats) -> Floats:
    """The μ per mm that the organs within the chest's cavity have over lung.

    Both images are relative to the heart's activity. The chest wall is left out: creep leaves it
    where it was, and if it moves, its near and far sides mostly cancel.
    """
    from scipy.ndimage import distance_transform_edt  # Slow to import.

    organs = np.interp(np.maximum(first_pass, late), ORGAN_LEVELS, (0, 1))
    clear = distance_transform_edt(organs < 0.5, grid.spacing) > SPILL_OVER_MM
    if not clear.any():
        return np.zeros(grid.shape)
    total, count = (
        gaussian_smooth(clear * each, grid, NOISE_FWHM_MM) for each in (first_pass, 1.0)
    )
    level = total / np.maximum(count, 1e-3)
    is_lung = level > MIN_LUNG_FRACTION * np.percentile(level[clear], 90)
    nearest = distance_transform_edt(
        ~clear, grid.spacing, return_distances=False, return_indices=True
    )
    lung = gaussian_smooth(is_lung[tuple(nearest)] * 1.0, grid, EDGE_FWHM_MM) * (1 - organs)
    has_lung = lung.sum(axis=2) * grid.spacing[2] > MIN_LUNG_HEIGHT_MM
    cavity = np.logical_or.accumulate(has_lung) & np.logical_or.accumulate(has_lung[::-1])[::-1]
    return np.asarray(TISSUE_OVER_LUNG_PER_MM * cavity[..., None] * (1 - lung))


def shows_gain(aligned: Floats, gains: Floats) -> bool:
    """Whether aligned frames bear the predicted gains out. Both are (blocks, samples, frames).

    They do if each block's frames then come nearer to mixtures of a few tissues. A scan that was
    reconstructed otherwise does not, nor one whose lungs were wrongly outlined.
    """
    return _misfit(aligned, gains**TESTED_STRENGTH) < _misfit(aligned, np.ones_like(gains))


def _misfit(aligned: Floats, gains: Floats) -> float:
    """The residual is that of the frames as measured, so that no gain can shrink their noise."""
    even = (aligned / gains).astype(float)
    tacs = np.linalg.eigh(even.mT @ even)[1][..., -TISSUES_PER_BLOCK:]
    residual = aligned - gains * (even @ tacs @ tacs.mT)
    return float(np.log(np.square(residual).sum(axis=(1, 2)) + 1e-12).sum())
