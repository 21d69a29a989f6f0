"""The image-derived input function (IDIF) and the RV's TAC, from the cores of the blood pools.

Harms 2011 averages whole clusters, eroded once. These include blurred edges and blood that is
seconds early or late, which raises flow, so taking a core is Tracekin's own step. The ascending
aorta is far from the wall, but small and noisy, so the core of the left chambers is added to it.

Constants are judgements, tested on simulations, unless a comment gives their origin.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from tracekin.core.analysis.smoothing import gaussian_smooth
from tracekin.core.base.arrays import Floats, Mask, read_only
from tracekin.core.base.memo import Memo
from tracekin.core.base.progress import Progress, silent
from tracekin.core.data.curve import mean_and_sd
from tracekin.core.data.grid import Box, Grid
from tracekin.core.data.region import Region
from tracekin.core.data.scan import Scan
from tracekin.core.data.timing import TimeAxis
from tracekin.core.inputs.cardiac.first_pass import BlockLattice, FirstPassTiming, as_tacs
from tracekin.core.kinetics.bolus_shape import WASHOUT_PER_MIN
from tracekin.core.kinetics.convolution import InputFunction, convolve

# --- Unmixing blood and tissue ---

UPTAKE_S = 120.0
"""Tissue is measured by its uptake this soon after the bolus, when muscle has taken up little."""
SMOOTHING_FWHM_MM = 5.0
PURE_BLOOD_ML = 30.0
"""The brightest this much of a pool gives the level of undiluted blood."""
CORE_DEPTH_FRACTION = 0.6
"""The core of the chambers lies deeper than this fraction of the greatest depth."""
CHAMBER_DEPTH_MM = 9.0
CORE_DEPTH_MM = 6.0
CAVITY_CORE_ML = 8.0
CAVITY_FWHM_MM = 45.0
MIN_WALL_TISSUE = 0.22
"""Twice skeletal muscle's uptake, and less than that of a thin wall at low flow."""
LINING_MM = 6.0
WALL_RADIUS_MM = 50.0
"""From the centre of the cavity."""


class UnmixedHeart:
    """Each block of a box as a linear mixture of arterial blood, right-heart blood and tissue.

    Given approximate TACs of the two pools, least squares gives the images `left`, `right` and
    `tissue`. The blood images depend on the first pass, when counts are best and the patient has
    not yet moved, so selecting voxels by them does not select for noise in the TAC's tail. All
    images and masks are on `grid`, the lattice's.
    """

    def __init__(
        self, scan: Scan, box: Box, aif: Floats, rv_tac: Floats, memo: Memo | None = None
    ) -> None:
        self.lattice, self.timing = BlockLattice.working(scan.grid, box), FirstPassTiming.of(scan)
        self.grid = self.lattice.grid
        self.values = (memo or Memo())(BlockLattice.read, self.lattice, scan)
        frames = self.timing.frames
        unmixing = _unmixing_matrix(
            self.timing, np.nan_to_num(aif[frames]), np.nan_to_num(rv_tac[frames])
        )
        fractions = (unmixing @ as_tacs(self.values[..., frames]).T).T
        images = gaussian_smooth(
            fractions.reshape((*self.grid.shape, 3), order="F"), self.grid, SMOOTHING_FWHM_MM
        )
        self.left, self.right, self.tissue = images[..., 0], images[..., 1], images[..., 2]

    def mean_tac(self, blocks: Mask) -> Floats:
        """The mean TAC of a mask, over all frames."""
        return np.asarray(self.values[blocks].mean(axis=0, dtype=float))

    def volume_ml(self, blocks: Mask) -> float:
        """The volume of a mask, in mL."""
        return int(np.count_nonzero(blocks)) * self.grid.voxel_ml

    def top_volume(self, blocks: Mask, score: Floats, volume_ml: float) -> Mask:
        """The given volume of a mask that has the highest score."""
        scores = np.sort(score[blocks])[-max(1, round(volume_ml / self.grid.voxel_ml)) :]
        return np.asarray(blocks & (score >= scores[0])) if scores.size else blocks

    def distance_from(self, position: Floats) -> Floats:
        """An image of the distance from an RAS position, in mm."""
        offsets = np.ix_(*map(np.arange, self.grid.shape))
        axes = zip(offsets, self.grid.to_voxels(position), self.grid.spacing, strict=True)
        return np.asarray(np.sqrt(sum(((index - at) * size) ** 2 for index, at, size in axes)))

    def centre(self, blocks: Mask) -> Floats:
        """The centroid of a mask, in RAS mm."""
        return self.grid.to_world(np.argwhere(blocks).mean(axis=0))

    def depth(self, pool: Mask) -> Floats:
        """The distance transform of a mask: mm from each block to the nearest outside it."""
        depth, around = np.zeros(pool.shape, np.float32), Box.around(pool).padded(1) & self.grid.box
        if pool.any():
            # Vessels run on beyond the first and last planes, but not through the box's sides.
            inside = np.pad(pool[around.slices], ((1, 1), (1, 1), (0, 0)))
            depth[around.slices] = ndimage.distance_transform_edt(inside, self.grid.spacing)[
                1:-1, 1:-1
            ]
        return depth

    @cached_property
    def left_level(self) -> float:
        """The value of `left` in undiluted blood."""
        count = min(round(PURE_BLOOD_ML / self.grid.voxel_ml), self.left.size // 200) + 1
        return float(np.partition(self.left.ravel("K"), -count)[-count])

    @cached_property
    def left_depth(self) -> Floats:
        """The depth of each block within arterial blood, in mm."""
        return self.depth(self.left > self.left_level / 2)

    @cached_property
    def chambers(self) -> Mask:
        """The core of the left atrium and ventricle, or of whatever arterial blood is thickest."""
        return np.asarray(self.left_depth >= CORE_DEPTH_FRACTION * self.left_depth.max())

    @cached_property
    def cavity(self) -> Floats | None:
        """The LV cavity's centre: thick arterial blood with the most tissue round it, if any."""
        thick = self.left_depth >= CHAMBER_DEPTH_MM
        if not thick.any():
            return None
        perfused = np.clip(self.tissue / self.left_level, 0, 2 * MIN_WALL_TISSUE)
        surrounding_tissue = gaussian_smooth(perfused, self.grid, CAVITY_FWHM_MM)
        # Else the descending aorta, between liver and spleen, could pass for it.
        surrounding_tissue *= np.minimum(self.left_depth, 2 * CHAMBER_DEPTH_MM)
        return self.centre(thick & (surrounding_tissue >= 0.85 * surrounding_tissue[thick].max()))

    @cached_property
    def cavity_tac(self) -> Floats | None:
        """The TAC of the blood in the middle of the LV cavity, if that was found."""
        if self.cavity is None:
            return None
        deep = self.left_depth >= CORE_DEPTH_MM
        return self.mean_tac(
            self.top_volume(deep, -self.distance_from(self.cavity), CAVITY_CORE_ML)
        )

    @cached_property
    def wall(self) -> Mask:
        """A rough mask of the myocardium: the well perfused tissue round the cavity."""
        if self.cavity is None:
            return np.zeros(self.grid.shape, bool)
        near = self.distance_from(self.cavity) < WALL_RADIUS_MM
        return np.asarray(near & (self.tissue > MIN_WALL_TISSUE * self.left_level))

    @property
    def enclosure(self) -> float:
        """The fraction of the cavity's lining that is wall."""
        if self.cavity is None:
            return 0.0
        blood = self.left_depth > 0
        lining = ndimage.maximum_filter(blood, tuple(2 * self.grid.voxels_in(LINING_MM) + 1))
        lining &= ~blood & (self.distance_from(self.cavity) < WALL_RADIUS_MM - LINING_MM)
        return int(np.count_nonzero(lining & self.wall)) / max(1, int(np.count_nonzero(lining)))


def _unmixing_matrix(timing: FirstPassTiming, aif: Floats, rv_tac: Floats) -> Floats:
    """A matrix (3, frames) from a TAC to its arterial, right-heart and tissue content.

    Tissue counts as 1 if it takes up as much as one compartment with K1 = k2 = 1 per minute.
    """
    rates = np.array([*WASHOUT_PER_MIN, 1.0])
    blood = InputFunction(timing.mid, aif)
    tissues = rates[:, None] * convolve(blood, rates, TimeAxis.instants(timing.mid))
    uptake = tissues @ (timing.duration * (timing.mid <= timing.passage_time(aif) + UPTAKE_S))
    unmixing = np.linalg.pinv(np.vstack([aif, rv_tac, tissues[:-1]]).T, rcond=1e-4)
    return np.vstack([unmixing[:2], uptake[:-1] / (uptake[-1] or 1.0) @ unmixing[2:]]).astype("f4")


# --- The ascending aorta ---

IN_PLANE_CONNECTIVITY = np.pad(np.ones((3, 3, 1), bool), ((0, 0), (0, 0), (1, 1)))
MAX_AORTA_CORE_MM = 45.0
"""The diameter after erosion, which allows for an aneurysm."""
MAX_AORTA_ELONGATION = 2.0
MIN_AORTA_LENGTH_MM = 15.0
MAX_POSTERIOR_MM = 32.0
"""The descending aorta lies farther than this behind the centre of the left heart."""
MIN_SUPERIOR_MM = 8.0
AORTA_EROSIONS_MM = (6.0, 8.5, 11.0)
"""The first leaves nearly pure blood; the others separate an aorta that touches the atrium."""


def ascending_aorta(depth: Floats, grid: Grid, left_heart: Floats) -> Mask:
    """The core of the ascending aorta, a round, upright tube above the heart; empty if none.

    `depth` is how far each voxel lies inside arterial blood, in mm, and `left_heart` is the RAS
    centre of the left atrium and ventricle.
    """
    above = (
        np.arange(grid.shape[2]) > grid.to_voxels(left_heart)[2] + MIN_SUPERIOR_MM / grid.spacing[2]
    )
    for erosion_mm in AORTA_EROSIONS_MM:
        sections = _round_sections((depth >= erosion_mm) & above, grid)
        if (tube := _likeliest_tube(sections, grid, left_heart)).any():
            break
    return tube


def _likeliest_tube(sections: Mask, grid: Grid, left_heart: Floats) -> Mask:
    tubes, _ = ndimage.label(sections, np.ones((3, 3, 3)))
    best, best_score = -1, -np.inf
    for label, voxels in ndimage.value_indices(tubes, ignore_value=0).items():
        _, forward, up = grid.to_world(np.mean(voxels, axis=1)) - left_heart
        length = (np.ptp(voxels[2]) + 1) * grid.spacing[2]
        # The roofs of the chambers are round too, but short and low.
        score = length + forward + up
        if length >= MIN_AORTA_LENGTH_MM and forward > -MAX_POSTERIOR_MM and score > best_score:
            best, best_score = int(label), score
    return np.asarray(tubes == best)


def _round_sections(cores: Mask, grid: Grid) -> Mask:
    """The transaxial cross-sections that are about round and no wider than an aorta."""
    sections, count = ndimage.label(cores, IN_PLANE_CONNECTIVITY)
    kept = np.zeros(count + 1, bool)
    spacing = grid.spacing[:2]
    for label, voxels in ndimage.value_indices(sections, ignore_value=0).items():
        positions = np.transpose(voxels[:2]) * spacing
        offsets = positions - positions.mean(axis=0)
        moments = offsets.T @ offsets / len(offsets) + np.diag(spacing**2 / 12)
        # An ellipse's diameters are four standard deviations of its points.
        minor_axis, major_axis = 4 * np.sqrt(np.linalg.eigvalsh(moments))
        kept[label] = major_axis <= min(
            MAX_AORTA_CORE_MM, MAX_AORTA_ELONGATION * minor_axis + spacing.max()
        )
    return np.asarray(kept[sections])


# --- The cores of the pools, and their TACs ---

MIN_CORE_ML = 3.0
"""A smaller core would be too noisy."""
PUREST_FRACTION = 0.65
LOW_NOISE_ML = 6.0
"""Below this volume, less noise is worth more than more purity."""
PURITY_FWHM_MM = 8.0
"""Enough that the shape of a pool, and not its noise, decides which voxels are purest."""
SEPTAL_RV_ML = 14.0
RV_OFFSET_MM = (0.0, 20.0, 0.0)
"""From the LV cavity. The RV wraps round its front; the atrium and the veins lie behind."""
FULL_RECOVERY = 0.98
"""Above this, a difference between the aorta's and the chambers' first pass is noise."""
MIN_RECOVERY = 0.7
BACKGROUND_WIDTH_MM = 8.0
MAX_AORTA_LEAD_S = 0.3
"""Blood cannot reach the aorta before the ventricle. A tube where it does is the atrium's roof."""
_PROGRESS_MESSAGE = "Finding the cores of the blood pools"


@dataclass(frozen=True, eq=False)
class CardiacIdif:
    """A scan's image-derived arterial and RV TACs, in its unit, and the voxels behind them."""

    arterial_region: Region
    rv_region: Region
    aif: Floats
    """The mean TAC of `arterial_region`, corrected for partial volume if need be; NaN if empty."""
    rv_tac: Floats
    """The mean TAC of `rv_region`; zero if that is empty."""
    source: str = "chosen voxels"
    """Where the arterial curve comes from, in words."""
    recovery_coefficient: float = 1.0
    """The aorta's. It is below 1 if the AIF was corrected for partial volume."""
    cavity_tac: Floats | None = None
    """Of the middle of the LV cavity, if that was found. It gives the timing of the spill-over."""


def mean_idif(scan: Scan, arterial: Region, rv: Region) -> CardiacIdif:
    """The uncorrected mean TACs of drawn VOIs or whole clusters."""
    rv_tac = mean_and_sd(scan, rv)[0] if rv else np.zeros(scan.frame_count)
    return CardiacIdif(arterial, rv, read_only(mean_and_sd(scan, arterial)[0]), read_only(rv_tac))


def core_idif(
    scan: Scan, box: Box, arterial: Region, rv: Region, progress: Progress = silent
) -> CardiacIdif:
    """The TACs of the purest part of the arterial and RV voxels.

    The AIF is the mean of the core of the left chambers and of the ascending aorta, corrected for
    partial volume. The RV TAC comes from beside the septum. A core is a subset of the given voxels.
    """
    progress(0.0, _PROGRESS_MESSAGE)
    whole = mean_idif(scan, arterial, rv)
    if not arterial.on(box).any():
        return whole
    unmixed = UnmixedHeart(scan, box, whole.aif, whole.rv_tac)
    progress(0.4, _PROGRESS_MESSAGE)
    lattice, chosen = unmixed.lattice, unmixed.lattice.blocks(arterial)
    purity = gaussian_smooth(
        unmixed.left - np.maximum(unmixed.right, 0), unmixed.grid, PURITY_FWHM_MM
    )
    left_heart = unmixed.centre(unmixed.chambers)
    aorta = chosen & ascending_aorta(unmixed.left_depth, unmixed.grid, left_heart)
    in_aorta = unmixed.volume_ml(aorta) >= MIN_CORE_ML
    in_aorta = in_aorta and _bolus_lead_s(unmixed, aorta) < MAX_AORTA_LEAD_S
    progress(0.7, _PROGRESS_MESSAGE)
    rv_core = lattice.region(_septal_rv(unmixed, lattice.blocks(rv))) & rv
    core = lattice.region(_deepest(unmixed, chosen, purity)) & arterial
    idif = replace(
        mean_idif(scan, core, rv_core or rv),
        source="core of the chosen pool",
        cavity_tac=unmixed.cavity_tac,
    )
    if not in_aorta:
        return idif
    tube = lattice.region(_purest(unmixed, aorta, purity)) & arterial
    tube_tac, recovery = _correct_partial_volume(unmixed, aorta, mean_and_sd(scan, tube)[0])
    aif = np.average([idif.aif, tube_tac], axis=0, weights=[core.count, tube.count])
    return replace(
        idif,
        arterial_region=core | tube,
        aif=read_only(aif),
        source="ascending aorta and left heart",
        recovery_coefficient=recovery,
    )


def _bolus_lead_s(unmixed: UnmixedHeart, blocks: Mask) -> float:
    """The seconds by which the bolus passes these blocks before the LV cavity."""
    tac, ventricle = unmixed.mean_tac(blocks), unmixed.cavity_tac
    if ventricle is None:
        return 0.0
    # An earlier curve is the later one plus its slope times the lead.
    timing = unmixed.timing
    reference = np.nan_to_num(ventricle[timing.frames])
    terms = np.column_stack([reference, np.gradient(reference, timing.mid)])
    level, slope = np.linalg.lstsq(terms, np.nan_to_num(tac[timing.frames]))[0]
    return float(slope / level) if level > 0 else 0.0


def _purest(unmixed: UnmixedHeart, blocks: Mask, purity: Floats) -> Mask:
    return unmixed.top_volume(
        blocks, purity, max(PUREST_FRACTION * unmixed.volume_ml(blocks), LOW_NOISE_ML)
    )


def _deepest(unmixed: UnmixedHeart, chosen: Mask, purity: Floats) -> Mask:
    """The purest of the deep part of the pool, which leaves out the papillary muscles."""
    depth = unmixed.left_depth
    deep: Mask = chosen & (depth >= CORE_DEPTH_FRACTION * depth[chosen].max())
    return _purest(unmixed, deep if unmixed.volume_ml(deep) >= MIN_CORE_ML else chosen, purity)


def _septal_rv(unmixed: UnmixedHeart, chosen: Mask) -> Mask:
    """The right-heart blood that spills into the septum, which is later than the vena cava's."""
    if not chosen.any():
        return chosen
    depth = unmixed.depth(unmixed.right > np.median(unmixed.right[chosen]) / 2)
    deep = chosen & (depth >= min(CORE_DEPTH_MM, depth[chosen].max()))
    if unmixed.cavity is not None:
        distance = unmixed.distance_from(unmixed.cavity + RV_OFFSET_MM)
        deep = unmixed.top_volume(deep, -distance, SEPTAL_RV_ML)
    return _purest(unmixed, deep, gaussian_smooth(unmixed.right, unmixed.grid, PURITY_FWHM_MM))


def _correct_partial_volume(
    unmixed: UnmixedHeart, aorta: Mask, aif: Floats
) -> tuple[Floats, float]:
    """The aorta's TAC corrected for partial volume, and its recovery coefficient RC.

        measured = RC · AIF + (1 − RC) · background

    The same tracer passes through the chambers and the aorta, so their true first-pass AUCs are
    equal, which gives RC.
    """
    size = 2 * unmixed.grid.voxels_in(CORE_DEPTH_MM + BACKGROUND_WIDTH_MM / 2) + 1
    near = ndimage.maximum_filter(aorta, (int(size[0]), int(size[1]), 1))
    background = near & (unmixed.left_depth == 0)
    if not background.any():
        return aif, 1.0
    background_tac = unmixed.mean_tac(background)
    tacs = np.array([aif, unmixed.mean_tac(unmixed.chambers), background_tac])
    aorta_auc, chamber_auc, background_auc = unmixed.timing.first_pass_area(tacs, reference=aif)
    if not background_auc < aorta_auc < chamber_auc:
        return aif, 1.0
    measured_recovery = (aorta_auc - background_auc) / (chamber_auc - background_auc)
    recovery = float(np.clip(measured_recovery / FULL_RECOVERY, MIN_RECOVERY, 1))
    return (aif - (1 - recovery) * background_tac) / recovery, recovery
