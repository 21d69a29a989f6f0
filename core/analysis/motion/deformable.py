"""Deformable registration of a contrast-enhanced MR series, by SimpleITK's demons (Thirion 1998).

Each volume is registered to a synthetic reference that has its own contrast, so that enhancement
is not taken for movement. The references, and the field's smoothing, are Tracekin's own.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tracekin.core.analysis.motion.deformation import Deformation, spline_matrices, warp
from tracekin.core.analysis.smoothing import (
    BandedMatrix,
    apply_banded,
    apply_separable,
    gaussian_matrix,
)
from tracekin.core.base.arrays import Floats, zero_non_finite
from tracekin.core.base.parallel import parallel_map
from tracekin.core.base.progress import Progress, portion
from tracekin.core.data.grid import Grid
from tracekin.core.data.scan import Scan

# Every value here is a judgement, checked by benchmarks/validation/dce_motion.py.

# Volumes are compared at up to this many samples, smoothed by a Gaussian of this SD in samples.
SAMPLES, MIN_SPACING_MM, SMOOTHING_SAMPLES = 60_000, 2.0, 0.6
# The first step is taken on images blurred by this SD in samples, so that it sees further.
FIRST_BLUR_SAMPLES = 1.5
ANATOMY_STEPS, ENHANCEMENT_STEPS = 3, 3
DEMONS_ITERATIONS, MAX_UPDATE_SAMPLES = 2, 1.0  # Of one step.
# An edge shows only the movement across it, so the average over edges falls short.
OVER_RELAXATION = 2.0
DAMPING = 1.0  # Per mm². A control point with less certainty than this hardly moves.
WINDOW_MM = 8.0  # The SD of the Gaussian that defines "local".
# Enhancement is a sum of this many curves. They are free for the bolus's first seconds, and then
# straight between times that grow by this factor.
COMPONENTS, FIRST_PASS_S, KNOT_GROWTH = 4, 30.0, 1.6
# A still scan takes a shorter first step, or its misfit and darkening do not fall to this fraction.
MIN_FIRST_STEP_MM, MAX_REMAINING = 0.2, 0.9
# Numerical: the flattest window that has a slope.
MIN_RELATIVE_VARIANCE = 3e-4
MESSAGE = "Looking for changes of shape"


@dataclass(frozen=True, eq=False)
class CoarseSeries:
    """A scan's volumes at a few samples, which bounds the registration's time and memory."""

    grid: Grid
    """The scan's."""
    positions: list[Floats]
    """Of the samples along each axis, in the scan's voxels."""
    curves: Floats
    """Shaped (volumes, samples), with x fastest."""

    @classmethod
    def of(cls, scan: Scan, progress: Progress) -> Self:
        """Read and smooth every volume. Missing values count as zero."""
        grid, size_mm = scan.grid, MIN_SPACING_MM
        extent = grid.shape * grid.spacing
        while (counts := np.minimum(np.ceil(extent / size_mm), grid.shape)).prod() > SAMPLES:
            size_mm *= 1.05
        positions, kernels = [], []
        for count, length in zip(counts, grid.shape, strict=True):
            step = length / count
            positions.append((np.arange(count) + 0.5) * step - 0.5)
            kernels.append(
                _gaussian(positions[-1], np.arange(float(length)), SMOOTHING_SAMPLES * step)
            )

        def sample(volume: int) -> Floats:
            return apply_separable(kernels, zero_non_finite(scan.frame(volume))).ravel("F")

        curves = np.array(parallel_map(sample, range(scan.frame_count), progress, MESSAGE))
        return cls(grid, positions, curves / (np.abs(curves).mean() or 1))

    @property
    def spacing(self) -> Floats:
        """Of the samples, in mm."""
        return np.asarray(self.grid.shape * self.grid.spacing / [*map(len, self.positions)])

    def image(self, values: Floats) -> Floats:
        """One volume's samples, indexed [x, y, z]."""
        return values.reshape([*map(len, self.positions)], order="F")

    @cached_property
    def splines(self) -> list[Floats]:
        """The `spline_matrices` of the samples."""
        return spline_matrices(self.grid, self.positions)

    def warped(self, coefficients: Floats) -> Floats:
        """The curves with each volume resampled by its own coefficients."""

        def resample(n: int) -> Floats:
            image = self.image(self.curves[n])
            return warp(image, self.splines, coefficients[n], self.spacing).ravel("F")

        return np.array(parallel_map(resample, range(len(self.curves))))

    def blurred(self, curves: Floats, sigma_mm: float) -> Floats:
        """Each row of (volumes, samples), convolved with a Gaussian in space."""
        sigmas = sigma_mm / self.grid.spacing
        pairs = zip(self.positions, sigmas, strict=True)
        kernels = [BandedMatrix(_gaussian(at, at, sd)) for at, sd in pairs]
        volumes = curves.reshape(-1, *map(len, self.positions[::-1])).T
        return apply_banded(kernels, volumes).T.reshape(curves.shape)


def _gaussian(outputs: Floats, inputs: Floats, sigma: float) -> Floats:
    distance = outputs[:, None] - inputs
    return gaussian_matrix(distance, sigma, np.abs(distance) < 4 * sigma)


def darkening(curves: Floats, baseline: slice) -> float:
    """The mean fall below the baseline, which movement causes and contrast agent does not."""
    return float(np.maximum(curves[baseline].mean(axis=0) - curves[baseline.start :], 0).mean())


def estimate_deformation(
    series: CoarseSeries, rigid: Floats, seconds: Floats, baseline: slice, progress: Progress
) -> Deformation | None:
    """The change of shape since the first `baseline` volume, or None if there is no sign of one.

    `rigid` holds the `rigid_coefficients` of each volume, and `seconds` their times. The first
    steps match the anatomy before contrast, which finds lasting changes. The last ones match each
    voxel's own enhancement, which follows what shows only with contrast.
    """
    count = 1 + ANATOMY_STEPS + ENHANCEMENT_STEPS
    shares = (portion(progress, n / count, (n + 1) / count) for n in range(count))
    before = series.curves[baseline].mean(axis=0)
    tissue = before >= before.mean()

    def stepped(u: Floats, curves: Floats, reference: Floats) -> Floats:
        residual = curves - reference
        variance = series.blurred(np.square(residual[baseline.start :]).mean(0)[None], WINDOW_MM)[0]
        weights = 1 / (variance + np.median(variance[tissue]) + np.finfo(np.float32).eps)

        def step(n: int) -> Floats:
            return _step(series, reference[n], curves[n], weights)

        moved = u + np.array(parallel_map(step, range(len(u)), next(shares), MESSAGE))
        return np.asarray(moved - moved[baseline.start])

    def reach(u: Floats) -> Floats:
        fields = ([apply_separable(series.splines, c) for c in each] for each in u)
        lengths = (np.linalg.norm(field, axis=0).ravel("F")[tissue] for field in fields)
        return np.array([np.percentile(each, 95) for each in lengths])

    def faults(curves: Floats, reference: Floats) -> Floats:
        # The misfit is a geometric mean over the samples, in which a few vessels count little.
        squares = np.square(curves - reference)[baseline.start :, tissue].mean(axis=0)
        misfit = np.exp(np.log(squares + np.finfo(np.float32).eps).mean() / 2)
        return np.array([misfit, darkening(curves, baseline)])

    u, curves = np.zeros_like(rigid), series.warped(rigid)
    reference = _enhancement_reference(series, curves, seconds, baseline)
    if reach(stepped(u, curves, reference)).max() < MIN_FIRST_STEP_MM:
        return None
    limits = MAX_REMAINING * faults(curves, reference)
    curves = series.blurred(curves, FIRST_BLUR_SAMPLES * float(np.median(series.spacing)))
    for _ in range(ANATOMY_STEPS):
        u = stepped(u, curves, _rescaled(series, curves[baseline].mean(axis=0)[None], curves))
        curves = series.warped(rigid + u)
    for _ in range(ENHANCEMENT_STEPS):
        u = stepped(u, curves, _enhancement_reference(series, curves, seconds, baseline))
        curves = series.warped(rigid + u)
    if not (
        faults(curves, _enhancement_reference(series, curves, seconds, baseline)) < limits
    ).all():
        return None
    return Deformation(u, reach(rigid + u))


def _rescaled(series: CoarseSeries, guides: Floats, curves: Floats) -> Floats:
    """a(x) · guide + b(x), with a and b fitted to each volume in local windows (He 2013).

    There is one guide for all the volumes, or one for each.
    """

    def local(values: Floats) -> Floats:
        return series.blurred(values, WINDOW_MM)

    mean, means, ridge = (
        local(guides),
        local(curves),
        MIN_RELATIVE_VARIANCE * np.square(guides[0]).mean(),
    )
    variance = np.maximum(local(guides**2) - mean**2, 0)
    slope = (local(guides * curves) - mean * means + ridge) / (variance + ridge)
    return np.asarray(local(slope) * guides + local(means - slope * mean))


def _enhancement_reference(
    series: CoarseSeries, curves: Floats, seconds: Floats, baseline: slice
) -> Floats:
    """The baseline plus each sample's own enhancement, which is never negative.

    Enhancement is fitted with the leading principal components of the series, blurred in space
    and smoothed in time so that they hold little movement. What is enhanced in the volume is then
    as enhanced in its reference, and nothing is gained by shrinking it. Local rescaling takes up
    the scanner's drift.
    """
    since, knots = seconds - seconds[baseline.stop - 1], [0.0]
    for time in since[baseline.stop : -1]:
        if time <= FIRST_PASS_S or time >= KNOT_GROWTH * knots[-1]:
            knots.append(time)
    hats = [np.interp(since, [*knots, since[-1]], unit) for unit in np.eye(len(knots) + 1)[1:]]
    smooth = np.linalg.qr(np.transpose(hats))[0].astype(np.float32)
    before = curves[baseline].mean(axis=0)
    enhancement = smooth.T @ (curves - before)
    pooled = series.blurred(enhancement, WINDOW_MM).astype(float)
    leading = np.linalg.eigh(pooled @ pooled.T)[1][:, -COMPONENTS:].astype(np.float32)
    fitted = before + np.maximum(smooth @ leading @ (leading.T @ enhancement), 0)
    return _rescaled(series, fitted, curves)


def _step(series: CoarseSeries, reference: Floats, volume: Floats, weights: Floats) -> Floats:
    """The B-spline coefficients, in mm, that bring a volume nearer to its reference.

    The demons' field is averaged onto the control points with weights |∇reference|² / σ², where
    σ² = 1 / `weights` is the misfit's local variance over time. The filter's own Gaussian would
    count the noise of flat tissue as much as an edge.
    """
    import SimpleITK  # Slow to import.

    itk: Any = SimpleITK
    images = [itk.GetImageFromArray(np.float32(series.image(v).T)) for v in (reference, volume)]
    for each in images:
        each.SetSpacing(series.spacing.tolist())
    demons = itk.FastSymmetricForcesDemonsRegistrationFilter()
    demons.SetNumberOfWorkUnits(1)  # The volumes are already spread over the cores.
    demons.SetNumberOfIterations(DEMONS_ITERATIONS)
    demons.SetMaximumUpdateStepLength(MAX_UPDATE_SAMPLES)
    demons.SetMaximumRMSError(0)
    demons.SetUseGradientType(demons.Fixed)  # The reference is the less noisy.
    demons.SmoothDisplacementFieldOff()
    field = itk.GetArrayFromImage(demons.Execute(*images)).astype(np.float32).T

    image, gather = series.image(reference), [each.T for each in series.splines]
    certainty = series.image(weights) * sum(
        np.square(np.gradient(image, mm, axis=axis))
        for axis, mm in enumerate(series.spacing.tolist())
        if image.shape[axis] > 1
    )
    sums = np.array([apply_separable(gather, certainty * each) for each in field])
    total = apply_separable(gather, certainty)
    return np.asarray(OVER_RELAXATION * sums / (total + DAMPING))
