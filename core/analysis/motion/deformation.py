"""A smooth change of shape in each frame, and the resampling that undoes it.

The displacement is a cubic B-spline over a lattice of control points (Rueckert 1999).
"""

import math
from dataclasses import dataclass

import numpy as np

from tracekin.core.analysis.smoothing import apply_separable
from tracekin.core.base.arrays import Floats
from tracekin.core.data.grid import Grid

# A judgement: finer than the organs that move apart, and too coarse to squeeze a lesion.
CONTROL_SPACING_MM = 20.0
# For speed: this many voxels are interpolated at a time, so that they stay in the cache.
BATCH_VOXELS = 32_768


@dataclass(frozen=True, eq=False)
class Deformation:
    """How far each frame's tissue lies from where the rigid motion alone would put it."""

    coefficients: Floats
    """In mm along the grid's axes, shaped (frames, 3, *control points)."""
    displacement: Floats
    """In each frame, the distance in mm that 5% of the tissue exceeds, rigid motion included."""


def control_points(grid: Grid) -> list[Floats]:
    """Where the control points lie along each axis, in voxels. They reach beyond the grid."""
    points = []
    for length, size_mm in zip(grid.shape, grid.spacing, strict=True):
        step = CONTROL_SPACING_MM / size_mm
        count = math.ceil((length - 1) / step) + 3
        points.append((length - 1) / 2 + step * (np.arange(count) - (count - 1) / 2))
    return points


def spline_matrices(grid: Grid, positions: list[Floats]) -> list[Floats]:
    """For each axis, the B-spline's weights at positions in voxels: (positions, control points)."""
    matrices = []
    for at, points in zip(positions, control_points(grid), strict=True):
        distance = np.abs(at[:, None] - points) / (points[1] - points[0])
        outer, inner = (np.maximum(reach - distance, 0) ** 3 for reach in (2, 1))
        matrices.append(((outer - 4 * inner) / 6).astype(np.float32))
    return matrices


def rigid_coefficients(grid: Grid, matrix: Floats) -> Floats:
    """The coefficients with which `warp` applies a rigid 4 × 4 matrix in RAS mm, exactly.

    `warp` moves along one axis at a time, so the matrix is factored into three such moves.
    """
    rest = np.linalg.inv(grid.affine) @ matrix @ grid.affine
    points = np.stack(np.meshgrid(*control_points(grid), [1.0], indexing="ij"), -1)[..., 0, :]
    coefficients = []
    for axis in range(3):
        move = np.eye(4)
        move[axis] = rest[axis]
        coefficients.append((points @ move[axis] - points[..., axis]) * grid.spacing[axis])
        rest = rest @ np.linalg.inv(move)
    return np.array(coefficients, np.float32)


def warp(image: Floats, splines: list[Floats], coefficients: Floats, spacing: Floats) -> Floats:
    """Return image(x + u(x)), where u is the spline of `coefficients` in mm, shaped (3, ...).

    Each axis is resampled in turn by cubic convolution (Keys 1981), which blurs far less than
    linear interpolation. Beyond the image's edge the nearest value is used. SimpleITK's cubic
    is as accurate, but about eight times slower.
    """
    for axis in (2, 1, 0):
        if image.shape[axis] > 1 and coefficients[axis].any():
            shift = apply_separable(splines, coefficients[axis] / np.float32(spacing[axis]))
            image = _shift_along(image.T, shift.T, 2 - axis).T
    return image


def _shift_along(image: Floats, shift: Floats, axis: int) -> Floats:
    """Sample a C-ordered image `shift` voxels further along one axis. `shift` is overwritten."""
    length = image.shape[axis]
    padded = image.take(np.arange(-1, length + 2), axis, mode="clip")
    strides, values = np.array(padded.strides) // padded.itemsize, padded.ravel()
    indices = np.ix_(*map(np.arange, image.shape))
    shift += indices[axis].astype(np.float32)
    lines = sum(indices[other] * strides[other] for other in range(3) if other != axis)
    lines, planes = np.broadcast_to(lines, image.shape), max(BATCH_VOXELS // image[0].size, 1)
    for first in range(0, len(image), planes):
        t = shift[first : first + planes]
        np.clip(t, 0, length - 1, out=t)
        below = np.floor(t)
        t -= below
        index = below.astype(np.intp) * strides[axis] + lines[first : first + planes]
        a, b, c, d = (values[tap * strides[axis] :].take(index, mode="clip") for tap in range(4))
        # Keys's cubic is the straight line from b to c, less a term in their second differences.
        slope = c - b
        at_b, at_c = slope - (b - a), (d - c) - slope
        t[:] = b + t * (slope + (t - 1) / 2 * (at_b + t * (at_c - at_b)))
    return shift
