"""Estimation of an organ's rigid motion, frame by frame. The method is Tracekin's own.

Each frame is registered to a template of those before it (`matching`). Changes of pose are shrunk
by their uncertainty, and motion too small to be told from drift is set to zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import fft

from tracekin.core.analysis.motion.matching import NewtonStep, PcaTemplate, RegistrationWindow
from tracekin.core.analysis.motion.motion import MIN_MOVEMENT_MM, Motion
from tracekin.core.base.arrays import Floats, Mask
from tracekin.core.base.parallel import parallel_map
from tracekin.core.base.progress import Progress, portion, silent
from tracekin.core.data.bolus import arrival_frame, rise_end_frame
from tracekin.core.data.grid import Box
from tracekin.core.data.rigid import Rigid
from tracekin.core.data.scan import Scan

# Every value here is a judgement, checked on simulations by benchmarks/validation/motion.py.

# Motion is not measured in a thinner box.
MIN_EXTENT_MM = 30.0
# In a scan that moved, frames nearer than this to the reference are left as they are.
MIN_CORRECTION_MM = 1.0
# Motion must also exceed this many standard errors.
DETECTION_Z = 4.0
# Noise alone can seem to match in up to this fraction of the frames.
MAX_CHANCE_FRACTION = 1 / 3
# The first pass is over once activity rises at less than this fraction of its fastest rate.
FIRST_PASS_RISE = 0.2
# Tracking starts at this fraction of the first pass's activity. Emptier frames show only noise, or
# a bolus running along a vein.
ARRIVAL_FRACTION = 0.2
MESSAGE = "Looking for movement"
MAX_NEWTON_STEPS = 10
# This and the next three are in units of the window's sample spacing.
STEP_TOLERANCE = 0.12
MAX_STEP = 1.0
# A frame whose pose has a larger standard error counts as not measured.
MAX_STANDARD_ERROR = 0.4
# The prior SD of the change between frames, in translation and in rotation.
PRIOR_SD = np.repeat([0.08, 0.04], 3)
# A change beyond this many standard errors widens the prior, so it is followed.
SIGNIFICANT_Z = 2.5
# A jump found by cross-correlation is accepted if it leaves at most this fraction of the cost.
MAX_JUMP_COST_RATIO = 0.8
# The fraction of the body that may lose half its signal between MR volumes that do not match.
MAX_VANISHED = 0.02


@dataclass(frozen=True, eq=False)
class PoseSeries:
    """The registration's result for each frame."""

    poses: Floats
    """Relative to the first frame tracked, shaped (frames, 6), in mm."""
    errors: Floats
    """The standard errors in mm."""
    measured: Mask
    """False where the registration failed, and the previous pose is kept."""


@dataclass(frozen=True, eq=False)
class SmoothedFrames:
    """A scan's frames on a registration window, and when the tracer reaches it."""

    window: RegistrationWindow
    images: list[Floats]
    """Each divided by its noise level."""
    activity: Floats
    """Each frame's mean, in the scan's unit."""
    arrival: int
    """The first frame that shows enough to be tracked."""
    reference: int
    """The frame from which positions are counted."""

    @classmethod
    def of(cls, scan: Scan, box: Box, progress: Progress, is_mr: bool = False) -> Self | None:
        """Read the frames. None for a single frame, or a box that is too thin."""
        box &= scan.grid.box
        if scan.frame_count < 2 or min(box.shape * scan.grid.spacing) < MIN_EXTENT_MM:
            return None
        window = RegistrationWindow(scan.grid, box)
        frames = parallel_map(
            partial(window.smooth, scan), range(scan.frame_count), progress, MESSAGE
        )
        images, activity = [image for image, _ in frames], np.array([mean for _, mean in frames])
        seconds = np.arange(scan.frame_count, dtype=float) if scan.times is None else scan.times.mid
        reference = 0 if is_mr else rise_end_frame(activity, seconds, FIRST_PASS_RISE)
        arrival = arrival_frame(activity, ARRIVAL_FRACTION, peak=activity[reference])
        return cls(window, images, activity, arrival, reference)

    @property
    def later(self) -> range:
        """The frames after the reference."""
        return range(self.reference + 1, len(self.images))

    def matched_by_chance(self, tracked: PoseSeries) -> bool:
        """Whether so few frames were measured that noise alone may have matched."""
        return bool(0 < tracked.measured[self.later].sum() <= MAX_CHANCE_FRACTION * len(self.later))


def estimate_motion(
    scan: Scan, box: Box, progress: Progress = silent, *, is_mr: bool = False
) -> Motion:
    """Estimate the rigid motion of the organ in the middle of a box.

    Positions are relative to the frame that ends the bolus's first pass or, in MR, which shows the
    anatomy from the start, to the first. The estimate does not depend on the scan's unit. A single
    frame, or a box under 30 mm thick, gives `Motion.unknown`.
    """
    frames = SmoothedFrames.of(scan, box, portion(progress, 0, 0.4), is_mr)
    if frames is None:
        return Motion.unknown(scan.frame_count)
    window, images, reference = frames.window, frames.images, frames.reference
    tracked = track_frames(window, images, frames.arrival, portion(progress, 0.4, 1))
    unmeasured = tuple(frame for frame in frames.later if not tracked.measured[frame])
    lost = tuple(n for n in unmeasured if is_mr and _has_jumped(frames, n))
    if frames.matched_by_chance(tracked):
        return Motion((Rigid(),) * scan.frame_count, unmeasured=tuple(frames.later), lost_at=lost)
    poses = suppress_drift(relative_poses(window, tracked.poses, reference), tracked, reference)
    return Motion(tuple(map(window.rigid, poses)), window.radius, unmeasured, lost_at=lost)


def _has_jumped(frames: SmoothedFrames, frame: int) -> bool:
    """Whether tissue vanished from an MR volume: contrast agent only raises the signal.

    Blood darkens after its first pass too, but not below where it began.
    """
    first, before, after = (
        frames.images[n] * frames.activity[n] / (frames.images[n].mean() or 1)
        for n in (0, frame - 1, frame)
    )
    body, vanished = before > before.mean(), after < np.minimum(first, before) / 2
    return bool(np.count_nonzero(body & vanished) > MAX_VANISHED * body.sum())


def relative_poses(window: RegistrationWindow, poses: Floats, reference: int) -> Floats:
    """Poses counted from that of one frame."""
    from scipy.spatial.transform import Rotation  # Slow to import.

    rotations = Rotation.from_rotvec(poses[:, 3:] / window.radius)
    relative = rotations * rotations[reference].inv()
    shifts = poses[:, :3] - relative.apply(poses[reference, :3])
    return np.hstack([shifts, relative.as_rotvec() * window.radius])


def suppress_drift(poses: Floats, tracked: PoseSeries, reference: int) -> Floats:
    """Zero what cannot be told from the apparent drift of a still organ."""
    poses = poses.copy()
    limits = np.maximum(MIN_MOVEMENT_MM, DETECTION_Z * tracked.errors)
    limits[~tracked.measured & (np.arange(len(limits)) > reference)] = np.inf
    # The frames before the first pass's peak are the least alike, so they are tested apart.
    before = np.full(reference, limits[: reference + 1].max())
    for pose, limit in ((poses[:reference], before), (poses[reference:], limits[reference:])):
        if not (np.linalg.norm(pose[:, 3:], axis=1) > limit).any():
            pose[:, 3:] = 0
        if not (np.linalg.norm(pose, axis=1) > limit).any():
            pose[:] = 0
    poses[np.linalg.norm(poses, axis=1) < MIN_CORRECTION_MM] = 0
    return poses


@dataclass(frozen=True, eq=False)
class _Trial:
    pose: Floats
    sample: Floats
    in_view: Floats
    match: NewtonStep


def track_frames(
    window: RegistrationWindow, images: list[Floats], first: int, progress: Progress
) -> PoseSeries:
    """Register images of unit noise in order. Those before `first` are given its pose."""
    count = len(images)
    tracked = PoseSeries(np.zeros((count, 6)), np.zeros(count), np.zeros(count, bool))
    tracker = Tracker(window, [images[first]], np.zeros((1, 6)))
    for frame in range(first + 1, count):
        progress(frame / count, MESSAGE)
        if (error := tracker.register_next(images[frame])) is not None:
            tracked.measured[frame], tracked.errors[frame] = True, error
        tracked.poses[frame] = tracker.pose
    return tracked


class Tracker:
    """Registers each image to a template of those that it was given before."""

    def __init__(
        self,
        window: RegistrationWindow,
        images: Sequence[Floats],
        poses: Floats,
        used: Floats | float = 1.0,
    ) -> None:
        """Start from images whose poses are known. `used` is 0 for the samples to leave out."""
        self.pose: Floats = poses[0].copy()
        self._window, self._last, self._last_change_mm = window, images[0], 0.0
        self._template = PcaTemplate(
            window, window.sample_at(images[0], self.pose), window.in_view(self.pose) * used
        )
        for image, pose in zip(images[1:], poses[1:], strict=True):
            self.place(image, pose)

    def register_next(self, image: Floats, keep_unmatched: bool = True) -> float | None:
        """Return the next frame's standard error, or None if its pose could not be measured.

        Such a frame joins the template only with `keep_unmatched`, which lets tracking go on
        through a change of contrast, but also past a jump that was missed.
        """
        window, start = self._window, self._evaluate(image, self.pose)
        best = start
        if np.linalg.norm(start.match.step) > STEP_TOLERANCE * window.spacing:
            best = self._iterate(image, self._try_jump(image, start))
        match, self._last = best.match, image
        if (
            np.linalg.norm(match.step) > STEP_TOLERANCE * window.spacing
            or match.error > MAX_STANDARD_ERROR * window.spacing
        ):
            if keep_unmatched:
                self._template.add(start.sample, start.in_view)
            return None
        # A patient who has just moved is likely to go on moving.
        prior_variance = (PRIOR_SD * window.spacing) ** 2 + self._last_change_mm**2 / 3
        change = _shrink(best.pose + match.step - self.pose, match.covariance, prior_variance)
        self.pose, self._last_change_mm = self.pose + change, float(np.linalg.norm(change))
        nearest = min(start, best, key=lambda tried: float(np.linalg.norm(tried.pose - self.pose)))
        window.apply_increment(nearest.sample, self.pose - nearest.pose)
        self._template.add(nearest.sample, nearest.in_view)
        return match.error

    def rms_distance(self, image: Floats) -> float:
        """How far a frame may lie from the current pose, in mm: its offset and standard error."""
        match = self._evaluate(image, self.pose).match
        return float(np.hypot(np.linalg.norm(match.step), match.error))

    def place(self, image: Floats, pose: Floats) -> None:
        """Add a frame whose pose is known to the template, and go on from there."""
        self.pose, self._last = pose.copy(), image
        self._template.add(self._window.sample_at(image, pose), self._window.in_view(pose))

    def _evaluate(self, image: Floats, pose: Floats) -> _Trial:
        sample, in_view = self._window.sample_at(image, pose), self._window.in_view(pose)
        return _Trial(pose, sample, in_view, self._template.match(sample, in_view))

    def _try_jump(self, image: Floats, start: _Trial) -> _Trial:
        """Newton's method sees only as far as the blur reaches, so try a correlation's peak too."""
        jump = _cross_correlation_shift(self._window, self._last, image)
        if not jump.any():
            return start
        other = self._evaluate(image, start.pose + np.append(jump, np.zeros(3)))
        return other if other.match.cost < MAX_JUMP_COST_RATIO * start.match.cost else start

    def _iterate(self, image: Floats, trial: _Trial) -> _Trial:
        spacing = self._window.spacing
        for _ in range(MAX_NEWTON_STEPS):
            length = float(np.linalg.norm(trial.match.step))
            max_error = max(MAX_STANDARD_ERROR * spacing, length)
            if length <= STEP_TOLERANCE * spacing or trial.match.error > max_error:
                break
            step = trial.match.step * min(1, MAX_STEP * spacing / length)
            trial = self._evaluate(image, trial.pose + step)
        return trial


def _shrink(change: Floats, covariance: Floats, prior_variance: Floats) -> Floats:
    """Return the posterior mean P (P + C)⁻¹ change, so that noise does not add up to a drift."""
    excess = change**2 - SIGNIFICANT_Z**2 * np.diag(covariance)
    significant = np.maximum(excess.reshape(2, 3).sum(axis=1), 0).repeat(3)
    prior = np.diag(prior_variance + significant)
    return np.asarray(prior @ np.linalg.solve(prior + covariance, change))


def _cross_correlation_shift(window: RegistrationWindow, before: Floats, after: Floats) -> Floats:
    """Return the shift in mm, a whole number of samples, at which two frames correlate best."""
    shape = np.array(before.shape)
    x, y, z = np.ix_(*(np.hanning(length).astype(np.float32) for length in shape))
    taper = x * y * z
    first, second = (fft.rfftn((p - p.mean()) * taper) for p in (before, after))
    product = second * first.conj()
    # Halfway to phase correlation: edges count for more than bulk, and noise is not raised much.
    correlation = fft.irfftn(product / np.sqrt(np.abs(product) + 1e-12), before.shape)
    peak = np.array(np.unravel_index(correlation.argmax(), correlation.shape))
    return np.asarray(window.grid.affine[:3, :3] @ ((peak + shape // 2) % shape - shape // 2))
