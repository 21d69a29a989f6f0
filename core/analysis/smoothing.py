"""Gaussian smoothing by a FWHM in millimetres, and the separable filters behind it."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from tracekin.core.base.arrays import Floats, Mask, with_finite_input
from tracekin.core.data.grid import Box, Grid
from tracekin.core.data.scan import ALL_FRAMES, CHUNK_VALUES, Scan

# Numerical: the kernel ends here, and holds 99.7% of the Gaussian along each axis.
TRUNCATE_SIGMAS = 3.0
# The other constants affect only speed and memory.
# A product takes this many rows of the banded matrix. More would mostly multiply zeros.
BAND_ROWS = 16
# Volumes go through all three axes in runs of about this many values, which stay in the cache.
CACHED_VALUES = 250_000
# A slab is at most this many times as large as one of `Scan.chunks`.
MAX_SLAB_CHUNKS = 8
VALUES_PER_READ = 3 * CHUNK_VALUES


def gaussian_weights(distance: Floats, sigma: float) -> Floats:
    """Return exp(−distance² / 2σ²), which is 1 at the centre. Both share one unit."""
    return np.asarray(np.exp(-0.5 * (distance / sigma) ** 2))


def gaussian_matrix(distance: Floats, sigma: float, support: Mask) -> Floats:
    """Return the matrix that convolves a line with a truncated Gaussian. Its rows sum to 1.

    `distance` is shaped (outputs, inputs), in the unit of `sigma`, so the outputs may lie on
    another grid than the inputs. Weights outside `support`, of the same shape, are zero.
    """
    weights = gaussian_weights(distance, sigma) * support
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def apply_separable(matrices: list[Floats], values: Floats) -> Floats:
    """Multiply each axis of an image by its own matrix, shaped (new length, old length).

    The matrices are taken as float32. The result has x fastest, as a scan's frames do.
    """
    x, y, z = (np.asarray(matrix, np.float32) for matrix in matrices)
    planes = y @ (np.ascontiguousarray(values.T) @ x.T)
    return np.asarray((z @ planes.reshape(len(planes), -1)).reshape(len(z), len(y), len(x)).T)


class BandedMatrix:
    """A filter's matrix, (new length, old length), cut into blocks that leave out its zeros."""

    def __init__(self, matrix: Floats) -> None:
        self.length = len(matrix)
        self._blocks = []
        for start in range(0, len(matrix), BAND_ROWS):
            rows = slice(start, start + BAND_ROWS)
            used = np.flatnonzero(matrix[rows].any(axis=0))
            band = slice(used[0], used[-1] + 1)
            block = matrix[rows, band].astype(np.float32)
            self._blocks.append((rows, band, block, block.T.copy()))

    def apply(self, values: Floats, axis: int, result: Floats) -> None:
        """Multiply one axis of an array whose last axis is contiguous, into `result`."""
        is_last = axis == values.ndim - 1
        if not is_last:
            values, result = values.swapaxes(axis, -2), result.swapaxes(axis, -2)
        for rows, band, block, transposed in self._blocks:
            if is_last:
                np.matmul(values[..., band], transposed, out=result[..., rows])
            else:
                np.matmul(block, values[..., band, :], out=result[..., rows, :])


def apply_banded(matrices: Sequence[BandedMatrix | None], values: Floats) -> Floats:
    """Do as `apply_separable` to the first three axes of (x, y, z, ...), in float32.

    None leaves an axis as it is, and at least one must be given. A box of a scan is not copied.
    """
    if values.dtype != np.float32 or values.strides[0] != values.itemsize:
        values = np.asfortranarray(values, np.float32)
    shape = [each.length if each else n for each, n in zip(matrices, values.shape, strict=False)]
    result = np.empty((*shape, *values.shape[3:]), np.float32, order="F")
    volumes, filtered = (each.T.reshape(-1, *each.shape[2::-1]) for each in (values, result))
    passes = [(axis, each) for axis, each in enumerate(matrices[::-1], 1) if each]
    batch = max(1, CACHED_VALUES // math.prod(values.shape[:3]))
    for first in range(0, len(volumes), batch):
        current = volumes[first : first + batch]
        for axis, matrix in passes[:-1]:
            size = (*current.shape[:axis], matrix.length, *current.shape[axis + 1 :])
            source, current = current, np.empty(size, np.float32)
            matrix.apply(source, axis, current)
        axis, matrix = passes[-1]
        matrix.apply(current, axis, filtered[first : first + batch])
    return result


def gaussian_smooth(
    values: Floats, grid: Grid, fwhm_mm: float | Floats, within: Box | None = None
) -> Floats:
    """Convolve the first three axes with a Gaussian of one FWHM, or one each. Returns float32.

    `values` is shaped (x, y, z, ...) and must be finite; σ = FWHM / √(8 ln 2). The kernel is
    renormalised at the edges, so a uniform image stays uniform. Each axis is a product with a
    banded matrix, which BLAS does about twice as fast as scipy's filter. With `within`, only that
    box of the array is worked out and returned.
    """
    shape, sigmas = values.shape[:3], grid.sigma_voxels(fwhm_mm)
    box = within or Box.between((0, 0, 0), shape)
    kernels = [
        _kernel(length, sigma, start, stop) if sigma > 0 and length > 1 and box.size else None
        for length, sigma, start, stop in zip(shape, sigmas, box.start, box.stop, strict=True)
    ]
    parts = zip(kernels, box.slices, strict=True)
    values = values[tuple(slice(None) if kernel else part for kernel, part in parts)]
    if not (any(kernels) and values.size):
        return np.asfortranarray(values, np.float32)
    return apply_banded(kernels, values)


def smoothing_chunks(scan: Scan, box: Box, fwhm_mm: float) -> list[Box]:
    """Split a box into slabs for `read_smoothed`, thick enough to justify their margins."""
    plane, margins = box.shape[0] * box.shape[1], 2 * int(kernel_radius(scan.grid, fwhm_mm)[2])
    usual = CHUNK_VALUES // scan.frame_count
    return box.slabs(max(usual, min(plane * margins, MAX_SLAB_CHUNKS * usual)))


def read_smoothed(scan: Scan, box: Box, fwhm_mm: float) -> Floats:
    """Read a box of the smoothed scan, shaped (x, y, z, frames). NaN and infinity count as zero."""
    padded = box.padded(kernel_radius(scan.grid, fwhm_mm)) & scan.grid.box
    wanted = box.shifted(np.negative(padded.start))

    def read(frames: slice) -> Floats:
        smooth = partial(gaussian_smooth, grid=scan.grid, fwhm_mm=fwhm_mm, within=wanted)
        return with_finite_input(smooth, scan.read(padded, frames))

    batch = max(1, VALUES_PER_READ // max(1, padded.size))
    if batch >= scan.frame_count:
        return read(ALL_FRAMES)
    result = np.empty((*box.shape, scan.frame_count), np.float32, order="F")
    for first in range(0, scan.frame_count, batch):
        result[..., first : first + batch] = read(slice(first, first + batch))
    return result


def kernel_radius(grid: Grid, fwhm_mm: float) -> Floats:
    """Return how many voxels the smoothing reaches along each axis."""
    return np.asarray(np.ceil(TRUNCATE_SIGMAS * grid.sigma_voxels(fwhm_mm)))


@lru_cache(maxsize=128)  # Frames, slabs and edits ask for the same few.
def _kernel(length: int, sigma: float, start: int, stop: int) -> BandedMatrix:
    distance = np.abs(np.subtract.outer(np.arange(start, stop), np.arange(length)))
    support = distance <= np.ceil(TRUNCATE_SIGMAS * sigma)
    return BandedMatrix(gaussian_matrix(distance, sigma, support))
