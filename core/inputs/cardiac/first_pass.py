"""Reading a bolus's first pass: its timing, and where it shows the heart to be.

The methods are Tracekin's own, and work without frame times or units. Constants are judgements,
tested on simulations, unless a comment gives their origin.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np

from tracekin.core.analysis.smoothing import gaussian_smooth
from tracekin.core.base.arrays import Array, Floats, Mask, with_finite_input, zero_non_finite
from tracekin.core.base.progress import Progress, silent
from tracekin.core.data.grid import Box, Grid, Index, as_index
from tracekin.core.data.region import Region
from tracekin.core.data.scan import ALL_FRAMES, CHUNK_VALUES, Scan
from tracekin.core.data.timing import TimeAxis
from tracekin.core.kinetics.bolus_shape import bolus_shape

# --- The timing and shape of the bolus ---

NOMINAL_FRAME_S = 5.0
"""Replaces unknown frame times. It only orders and compares TACs; no result depends on it."""
EARLY_S = 480.0
"""Later frames say nothing more about where the blood is."""
MIN_EARLY_FRAMES = 10
INTERPOLATION_STEPS = 4000
"""Numerical."""
HEART_BLOOD_ML = 200.0
"""Any adult's heart and great vessels hold more than this, and an arm vein holds far less."""
MIN_HEART_FRACTION = 0.03
"""Blood fills at least this fraction of a small field of view that holds the heart."""
MIN_VESSEL_FRACTION = 0.002
"""The same for a field of view without the heart."""
MAX_FIRST_FRAME_GAIN = 3.0
MIN_LUNG_TRANSIT_S = 2.5
ARRIVAL_FLOOR = 0.005
"""Lower than for an AIF, since a trace of the bolus in the next frame may be all that times it."""
MIN_PEAK_TO_TAIL = 2.5
"""The ratio in blood is well above this; only the best perfused tissues come near it."""


@dataclass(frozen=True, eq=False)
class FirstPassTiming:
    """The early frames of a scan, and measures of the bolus in TACs over those frames.

    TACs have frames on their last axis, and may run on beyond the early frames.
    """

    mid: Floats
    """Mid-frame times, in seconds."""
    duration: Floats
    """Frame durations, in seconds."""

    @classmethod
    def of(cls, scan: Scan) -> Self:
        """The scan's first 8 minutes. Without frame times, all frames count as equally long."""
        if scan.times is None or scan.frame_count < 2:
            duration = np.full(scan.frame_count, NOMINAL_FRAME_S)
            return cls(np.cumsum(duration) - duration / 2, duration)
        mid = scan.times.mid
        duration = scan.times.duration if scan.times.is_framed else np.gradient(mid)
        count = max(int(np.sum(mid < max(mid[0], 0) + EARLY_S)), MIN_EARLY_FRAMES)
        return cls(mid[:count], duration[:count])

    @property
    def frames(self) -> slice:
        """The early frames, as an index into the scan's."""
        return slice(0, len(self.mid))

    def tail_mean(self, tacs: Floats) -> Floats:
        """The duration-weighted mean over the last third of the early frames' time."""
        late = self.mid >= self.mid[-1] - (self.mid[-1] - self.mid[0]) / 3
        weights = self.duration[late] / self.duration[late].sum()
        return np.asarray(tacs[..., self.frames][..., late] @ weights.astype(np.float32))

    @property
    def first_frame_gain(self) -> float:
        """What makes up for the dilution of a bolus in a first frame longer than the next."""
        return float(np.clip(self.duration[0] / self.duration[:2][-1], 1, MAX_FIRST_FRAME_GAIN))

    def _peak(self, tacs: Floats) -> Floats:
        early = tacs[..., : max(1, int(np.sum(self.mid < self.mid[[0, -1]].mean())))]
        return np.asarray(early.max(axis=-1))

    def peak_excess(self, tacs: Floats) -> Floats:
        """The peak in the first half, less the tail: large in blood, small in tissue."""
        tail = self.tail_mean(tacs)
        first = (tacs[..., 0] - tail) * self.first_frame_gain
        return np.asarray(np.maximum(self._peak(tacs) - tail, first).clip(0))

    def bolus_excess(self, tacs: Floats) -> Floats:
        """The part of the peak above `MIN_PEAK_TO_TAIL` times the tail, which tissue lacks."""
        tail = self.tail_mean(tacs)
        allowed = tail + (MIN_PEAK_TO_TAIL - 1) * np.abs(tail)
        return np.asarray(np.maximum(self._peak(tacs) - allowed, 0))

    def has_bolus(self, tacs: Floats) -> Mask:
        """Whether each TAC peaks as blood does."""
        return self.bolus_excess(tacs) > 0

    def passage_time(self, tacs: Floats) -> Floats:
        """The centroid in time, in seconds, of the part of each TAC above a third of its peak."""
        tacs = tacs[..., self.frames]
        top = np.maximum(tacs - tacs.max(axis=-1, keepdims=True) / 3, 0) * self.duration
        return np.asarray(top @ self.mid / np.maximum(top.sum(axis=-1), 1e-30))

    @cached_property
    def gapless(self) -> TimeAxis:
        """The frames, stretched or shrunk to touch."""
        share = self.duration[:-1] / (self.duration[:-1] + self.duration[1:])
        inner = self.mid[:-1] + share * np.diff(self.mid)
        edges = np.r_[
            self.mid[0] - self.duration[0] / 2, inner, self.mid[-1] + self.duration[-1] / 2
        ]
        return TimeAxis.frames(edges[:-1], np.diff(edges))

    def arrival_time(self, tac: Floats) -> float:
        """When a TAC first reaches a third of its peak, in seconds.

        It is read from `bolus_shape`, so two pools that peak in one frame still differ.
        """
        curve = bolus_shape(self.gapless, tac[self.frames], ARRIVAL_FLOOR)
        level = curve.values.max() / 3
        rise = slice(int(np.argmax(curve.values >= level)) + 1)
        return float(np.interp(level, curve.values[rise][-2:], curve.times[rise][-2:]))

    def min_transit_s(self, tacs: Floats) -> float:
        """The least by which the left heart's `arrival_time` follows the right's, given their TACs.

        A bolus that one frame holds nearly whole is placed in its middle, which hides up to half
        of the lung transit.
        """
        early = tacs[..., self.frames]
        above = np.sum(early > early.max(axis=-1, keepdims=True) / 3, axis=-1)
        return MIN_LUNG_TRANSIT_S / 2 if np.any(above == 1) else MIN_LUNG_TRANSIT_S

    def sustained_excess(self, tacs: Floats) -> Floats:
        """As `peak_excess`, but of the mean over two frames' time, for TACs shaped (TACs, frames).

        A short bolus peaks half as high when two frames share it. This does not depend on that.
        """
        early, frames = tacs[:, self.frames], self.gapless
        peaks = early[self.has_bolus(tacs)].argmax(axis=1)
        window_s = 2 * frames.duration[peaks].max(initial=frames.duration.min())
        overlap = np.triu(
            np.clip(frames.start[:, None] + window_s - frames.start, 0, frames.duration)
        )
        means = (early - self.tail_mean(tacs)[:, None]) @ overlap.T / window_s
        return np.asarray(np.maximum(means.max(axis=1), 0))

    def peak_width(self, tac: Floats, height: float = 0.5) -> float:
        """The seconds for which a TAC exceeds `height` times its peak; by default the FWHM."""
        times, step = np.linspace(self.mid[0], self.mid[-1], INTERPOLATION_STEPS, retstep=True)
        tac = tac[self.frames]
        return float(step * np.sum(np.interp(times, self.mid, tac) >= height * tac.max()))

    def first_pass_area(self, tacs: Floats, reference: Floats) -> Floats:
        """The AUC, in seconds times the TACs' unit, up to the end of the first pass.

        That end is 1.5 FWHM after the passage time of `reference`.
        """
        end = self.passage_time(reference) + 1.5 * self.peak_width(reference)
        seconds = np.clip(end - (self.mid - self.duration / 2), 0, self.duration)
        return np.asarray(tacs[..., self.frames] @ seconds)


def blood_peak_level(
    peak_excess: Floats, voxel_ml: float, fraction: float = MIN_HEART_FRACTION
) -> float:
    """The peak excess that the bulk of the blood reaches, however hot the injected vein is.

    It is the lowest among the highest `HEART_BLOOD_ML` of voxels, or the highest `fraction` of them
    if that is fewer.
    """
    count = max(1, int(min(HEART_BLOOD_ML / voxel_ml, fraction * peak_excess.size)))
    level = np.partition(peak_excess.ravel(order="K"), -count)[-count]
    return float(level or peak_excess.max() or 1.0)


# --- Downsampling ---

WORKING_BLOCK_MM = 5.2
"""Blocks up to this size still resolve the aorta and the chambers."""
MIN_VOXELS_TO_DOWNSAMPLE = 100_000
"""A smaller box, such as one slice, is quick enough as it is."""
SAMPLED_PLANES_MM = 5.0
"""About a scanner's axial resolution: planes that lie nearer hold much the same counts."""


@dataclass(frozen=True)
class BlockLattice:
    """A box of a scan in blocks of `step` voxels, so that cost does not depend on voxel size.

    The blocks at the box's far faces may be cut short.
    """

    scan_grid: Grid
    box: Box
    step: Index

    @classmethod
    def of(cls, grid: Grid, box: Box, largest_mm: float) -> Self:
        """The lattice with the largest blocks of whole voxels that fit in `largest_mm`."""
        return cls(grid, box, as_index(np.clip(largest_mm // grid.spacing, 1, box.shape)))

    @classmethod
    def working(cls, grid: Grid, box: Box) -> Self:
        """The lattice on which blood pools are segmented."""
        return cls.of(grid, box, WORKING_BLOCK_MM if box.size > MIN_VOXELS_TO_DOWNSAMPLE else 0.0)

    @cached_property
    def grid(self) -> Grid:
        """The grid whose voxels are the blocks."""
        step = np.array(self.step)
        affine = self.scan_grid.affine * [*step, 1]
        affine[:3, 3] = self.scan_grid.to_world(self.box.start + (step - 1) / 2)
        return Grid.from_affine(-(-np.array(self.box.shape) // step), affine)

    def read(self, scan: Scan, frames: slice = ALL_FRAMES, progress: Progress = silent) -> Floats:
        """Block means, [x, y, z, frame], read in pieces. Values that are not finite count as 0."""
        count = len(range(scan.frame_count)[frames])
        means = np.empty((*self.grid.shape, count), np.float32, order="F")
        plane, depth = self.box.shape[0] * self.box.shape[1], self.step[2]
        layers = max(1, CHUNK_VALUES // (plane * depth * count))
        slabs = self.box.slabs(plane * depth * layers)
        for number, slab in enumerate(slabs):
            progress(number / len(slabs), "Reading the scan")
            first = number * layers
            means[:, :, first : first + layers] = with_finite_input(
                self.downsample, scan.read(slab, frames)
            )
        return means

    def downsample(self, values: Floats) -> Floats:
        """Block means of an array that starts at a block's corner."""
        for axis in (2, 1, 0):
            if (step := self.step[axis]) > 1:
                lines = np.moveaxis(values, axis, 0)
                sums = lines[::step].copy(order="K")
                for offset in range(1, step):
                    part = lines[offset::step]
                    sums[: len(part)] += part
                sums *= 1 / step
                sums[-1] *= step / (len(lines) % step or step)
                values = np.moveaxis(sums, 0, axis)
        return values

    def upsample(self, values: Array) -> Array:
        """Upsample values per block to the voxels of the box, by repetition."""
        for axis, (step, length) in enumerate(zip(self.step, self.box.shape, strict=True)):
            if step > 1:
                values = values.take(np.arange(length) // step, axis)  # type: ignore[assignment]
        return values

    def region(self, blocks: Mask) -> Region:
        """The scan's voxels in a mask of blocks."""
        return Region.of(self.upsample(blocks), self.box.start)

    def blocks(self, region: Region) -> Mask:
        """A mask of the blocks that hold any voxel of the region."""
        return self.downsample(region.on(self.box).astype(np.float32)) > 0


def sampled_planes(grid: Grid, box: Box) -> list[Box]:
    """Evenly spaced planes of a box, at most `SAMPLED_PLANES_MM` apart, or else all of them."""
    planes, stride = box.slabs(1), max(1, int(SAMPLED_PLANES_MM // grid.spacing[2]))
    return planes[min(stride, len(planes)) // 2 :: stride]


def as_tacs(values: Floats) -> Floats:
    """Reshape [x, y, z, frame] to (voxels, frames), with x fastest."""
    return values.reshape(-1, values.shape[3], order="F")


# --- Locating the heart ---

SEARCH_BLOCK_MM = 10.0
LEFT_TO_RIGHT_PEAK = 0.6
"""The lungs disperse the bolus, so it peaks lower in the left heart than in the right."""
HEART_FWHM_MM = 80.0
CHAMBER_FWHM_MM = 30.0
"""Smoothing by this much leaves chambers bright and fades vessels."""
CHAMBER_THRESHOLD = 0.55
MAX_CHAMBER_DISTANCE_MM = 105.0
"""From the centre of the blood to the far side of a dilated chamber's bulk."""
MARGIN_MM = 50.0
"""Beyond the chambers' bulk: the narrow tip of a cavity, the wall, and room for motion."""
MIN_HALF_WIDTH_MM = 80.0


def locate_heart(scan: Scan, progress: Progress = silent) -> Box:
    """A box that holds the heart, its walls and the ascending aorta, with room for motion.

    The heart is the largest bulk of voxels through which the bolus passes undiluted. Without a
    heart the box surrounds the most blood there is. A slab too thin to tell is kept whole.
    """
    from scipy import ndimage  # Slow to import.

    grid = scan.grid
    if min(grid.shape * grid.spacing) < CHAMBER_FWHM_MM:
        return grid.box
    lattice, timing = BlockLattice.of(grid, grid.box, SEARCH_BLOCK_MM), FirstPassTiming.of(scan)
    blocks = lattice.grid
    peak_excess = np.empty(blocks.shape, np.float32, order="F")
    in_plane = BlockLattice(grid, grid.box, (*lattice.step[:2], 1))
    layers = grid.box.slabs(grid.shape[0] * grid.shape[1] * lattice.step[2])
    for z, layer in enumerate(layers):
        progress(z / len(layers), "Reading the scan")
        planes = [scan.read(each, timing.frames) for each in sampled_planes(grid, layer)]
        means = in_plane.downsample(reduce(np.add, map(zero_non_finite, planes))) / len(planes)
        peak_excess[:, :, z : z + 1] = timing.peak_excess(means)

    # Capped so that a hot vein counts only by its size, and squared to fade lungs and kidneys.
    blood = (
        np.minimum(
            peak_excess / (LEFT_TO_RIGHT_PEAK * blood_peak_level(peak_excess, blocks.voxel_ml)), 1
        )
        ** 2
    )
    bulk = gaussian_smooth(blood, blocks, CHAMBER_FWHM_MM)
    density = gaussian_smooth(bulk, blocks, HEART_FWHM_MM)
    centre = blocks.to_world(ndimage.maximum_position(density))
    chambers = blocks.to_world(np.argwhere(bulk >= CHAMBER_THRESHOLD * bulk.max()))
    chambers = chambers[np.linalg.norm(chambers - centre, axis=1) < MAX_CHAMBER_DISTANCE_MM]
    smallest = grid.box_around(centre, MIN_HALF_WIDTH_MM)
    return smallest | grid.box_around(np.vstack([chambers, centre]), MARGIN_MM)
