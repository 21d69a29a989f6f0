"""Motion correction: resampling with little blur.

Rigid moves are applied to frames as they are read. A deformation is applied once, and kept.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial, reduce
from operator import or_

import numpy as np
from scipy import ndimage

from tracekin.core.analysis.motion.deformation import (
    control_points,
    rigid_coefficients,
    spline_matrices,
    warp,
)
from tracekin.core.analysis.motion.motion import Motion
from tracekin.core.analysis.smoothing import apply_separable
from tracekin.core.base.arrays import Floats
from tracekin.core.base.errors import InputError
from tracekin.core.base.parallel import parallel_map
from tracekin.core.base.progress import Progress, silent
from tracekin.core.base.scratch import ScratchFile, release
from tracekin.core.data.grid import Box, Grid
from tracekin.core.data.rigid import Rigid
from tracekin.core.data.scan import Scan, Voxels

# Resampling multiplies by matrices as wide as a tile, so tiles bound its cost per voxel.
TILE = 96
# The usual Lanczos kernel for images: sinc(x) sinc(x / 3) for |x| < 3.
LANCZOS_LOBES = 3
# A larger deformed scan is kept on disk, as each nudge makes another.
MAX_CORRECTED_BYTES = 100 * 10**6


def corrected(scan: Scan, motion: Motion, progress: Progress = silent) -> Scan:
    """Return the scan with every frame resampled to the reference position.

    Frames that did not move keep their exact values, and a still scan is returned as it is.
    """
    if len(motion.transforms) != scan.frame_count:
        raise InputError(
            f"The motion correction is for {len(motion.transforms)} frames, but the scan has "
            f"{scan.frame_count}. Estimate the motion again."
        )
    if motion.is_still:
        return scan
    if motion.deformation is None:
        return replace(scan, voxels=_RealignedVoxels(scan.voxels, scan.grid, motion))
    coefficients = rigid_part(scan.grid, motion) + motion.deformation.coefficients
    return replace(scan, voxels=_warped(scan, coefficients, progress))


def rigid_part(grid: Grid, motion: Motion) -> Floats:
    """Each frame's `rigid_coefficients`. A control point moves with the section that it lies in."""
    main, *others = (
        np.array([rigid_coefficients(grid, each.matrix) for each in part.transforms])
        for part in (motion, *motion.sections)
    )
    planes = control_points(grid)[2].clip(0, grid.shape[2] - 1)
    for section, coefficients in zip(motion.sections, others, strict=True):
        box = section.box or grid.box
        inside = (planes >= box.start[2]) & (planes < box.stop[2])
        main[..., inside] = coefficients[..., inside]
    return main


def _warped(scan: Scan, coefficients: Floats, progress: Progress) -> Voxels:
    grid, shape, message = scan.grid, scan.voxels.shape, "Realigning the frames"
    splines = spline_matrices(grid, [np.arange(length, dtype=float) for length in grid.shape])

    def warped(frame: int) -> Floats:
        stored = np.asarray(scan.voxels[(*grid.box.slices, slice(frame, frame + 1))], np.float32)
        move = partial(
            warp, splines=splines, coefficients=coefficients[frame], spacing=grid.spacing
        )
        # A cubic undershoots beside an edge, and no T1 gives a negative signal.
        return np.maximum(_keeping_gaps(move, stored[..., 0]), np.fmin.reduce(stored, None))

    frames, frame_bytes = range(scan.frame_count), 4 * grid.box.size
    if frame_bytes * len(frames) <= MAX_CORRECTED_BYTES:
        values = np.empty(shape, np.float32, order="F")
        parallel_map(lambda n: np.copyto(values[..., n], warped(n)), frames, progress, message)
        return values
    file = ScratchFile(frame_bytes * len(frames), message, "correct rigid motion only")
    with file.discarded_on_failure():
        parallel_map(lambda n: file.write(n * frame_bytes, warped(n).T), frames, progress, message)
    return _ScratchVoxels(file.as_array(shape))


@dataclass(frozen=True, eq=False)
class _ScratchVoxels:
    """Copies what is read, so that the file's pages do not pile up in memory."""

    mapped: Floats

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mapped.shape

    def __getitem__(self, index: tuple[slice, slice, slice, slice], /) -> Floats:
        values = self.mapped[index].copy("F")
        release(self.mapped)
        return values


def _keeping_gaps(resample: Callable[[Floats], Floats], image: Floats) -> Floats:
    """Missing voxels move too, and neither spread nor pull their neighbours towards zero."""
    known = np.isfinite(image)
    if known.all():
        return resample(image)
    total, coverage = resample(np.where(known, image, 0)), resample(known.astype(np.float32))
    return np.asarray(total / np.where(coverage > 0.5, coverage, np.nan))


@dataclass(frozen=True, eq=False)
class _RealignedVoxels:
    """Works on the stored values, so that the scan's units and decay apply as before."""

    voxels: Voxels
    grid: Grid
    motion: Motion

    @property
    def shape(self) -> tuple[int, ...]:
        return self.voxels.shape

    def __getitem__(self, index: tuple[slice, slice, slice, slice], /) -> Floats:
        *spans, frames = (range(n)[part] for n, part in zip(self.shape, index, strict=True))
        box = Box.between([span.start for span in spans], [span.stop for span in spans])
        values = np.empty((*box.shape, len(frames)), np.float32, order="F")
        parts = [
            (part, moving)
            for part in (self.motion, *self.motion.sections)
            if min((moving := box if part.box is None else box & part.box).shape) > 0
        ]
        if not parts:
            return np.asarray(self.voxels[index], np.float32)
        for position, frame in enumerate(frames):
            moves = [(part.transforms[frame], moving) for part, moving in parts]
            moves = [(move, moving) for move, moving in moves if not move.is_identity]
            if sum(moving.size for _, moving in moves) < box.size:
                values[..., position] = self._stored(box, frame)
            for move, moving in moves:
                rows, planes = (range(moving.start[n], moving.stop[n], TILE) for n in (1, 2))
                for y, z in itertools.product(rows, planes):
                    strip = Box((box.start[0], y, z), (box.stop[0], y + TILE, z + TILE)) & moving
                    self._resample_strip(strip, frame, move, values[(*strip.within(box), position)])
                if paths := self.motion.attenuation:
                    gain = paths.gain(self.grid, moving, move.shift)
                    values[(*moving.within(box), position)] /= gain
        return values

    def _resample_strip(self, strip: Box, frame: int, transform: Rigid, target: Floats) -> None:
        """Tiles side by side share one read, as a file gives whole rows whatever is asked."""
        left, y, z = strip.start
        corners = [(x, y, z) for x in range(left, strip.stop[0], TILE)]
        tiles = [Box.between(corner, np.add(corner, TILE)) & strip for corner in corners]
        sources = [source_box(self.grid, tile, transform) for tile in tiles]
        around = reduce(or_, sources)
        stored = self._stored(around, frame)
        for tile, source in zip(tiles, sources, strict=True):
            move = partial(
                resample_rigid, source=source, grid=self.grid, box=tile, transform=transform
            )
            target[tile.within(strip)] = _keeping_gaps(move, stored[source.within(around)])

    def _stored(self, box: Box, frame: int) -> Floats:
        return np.asarray(self.voxels[(*box.slices, slice(frame, frame + 1))], np.float32)[..., 0]


def source_box(grid: Grid, box: Box, transform: Rigid) -> Box:
    """Return the voxels that `resample_rigid` needs to fill a box. The result is never empty."""
    corners = grid.to_voxels(transform.apply(grid.corners(box)))
    margin, last = LANCZOS_LOBES + 1, np.array(grid.shape) - 1
    first = np.clip(np.floor(corners.min(axis=0)) - margin, 0, last)
    return Box.between(first, np.clip(np.ceil(corners.max(axis=0)) + margin, 0, last) + 1)


def resample_rigid(values: Floats, source: Box, grid: Grid, box: Box, transform: Rigid) -> Floats:
    """Return image(transform(x)) for each voxel x of `box`, where `values` covers `source`.

    Translations use Lanczos interpolation. Rotations use it to double the grid, and interpolate
    linearly on that. Beyond the image's edge the nearest value is used.
    """
    matrix = np.linalg.inv(grid.affine) @ transform.matrix @ grid.affine
    rotation, offset = matrix[:3, :3], matrix[:3, :3] @ box.start + matrix[:3, 3] - source.start
    if any(transform.rotation):
        # Linear interpolation on a doubled grid is nearly as sharp as a spline, and much quicker.
        doubling = [_upsampling_matrix(length) for length in values.shape]
        upsampled = apply_separable(doubling, values).T
        rotated = ndimage.affine_transform(
            upsampled,
            2 * rotation[::-1, ::-1],
            2 * offset[::-1],
            box.shape[::-1],
            order=1,
            mode="nearest",
        )
        return np.asarray(rotated.T)
    kernels = [
        lanczos_matrix(first + np.arange(count), length)
        for first, count, length in zip(offset, box.shape, values.shape, strict=True)
    ]
    return apply_separable(kernels, values)


def lanczos_matrix(positions: Floats, length: int) -> Floats:
    """Return the matrix, (positions, length), that interpolates a line at fractional indices."""
    positions = np.clip(positions, 0, length - 1)[:, None]
    taps = np.floor(positions).astype(int) + np.arange(1 - LANCZOS_LOBES, LANCZOS_LOBES + 1)
    weights = np.sinc(taps - positions) * np.sinc((taps - positions) / LANCZOS_LOBES)
    kernel = np.zeros((len(positions), length))
    np.add.at(kernel, (np.arange(len(positions))[:, None], taps.clip(0, length - 1)), weights)
    return np.asarray(kernel / kernel.sum(axis=1, keepdims=True))


@lru_cache(64)
def _upsampling_matrix(length: int) -> Floats:
    """Double a line, sharpened by as much as the later linear interpolation blurs on average."""
    kernel = lanczos_matrix(np.arange(2 * length - 1) / 2, length)
    kernel[1:-1] -= np.diff(kernel, 2, axis=0) / 12
    return kernel
