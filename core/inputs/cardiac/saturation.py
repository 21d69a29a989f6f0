"""Noticing that the scanner lost counts in the first pass, which lowers the AIF and raises flow.

Losses scale whole frames smoothly, so no one sign is sure and several are weighed together. The
method is Tracekin's own. Constants are judgements, tested on simulations, unless a comment gives
their origin.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

import numpy as np

from tracekin.core.base.arrays import Floats, with_finite_input, zero_non_finite
from tracekin.core.base.errors import MissingFactError
from tracekin.core.base.memo import Memo
from tracekin.core.cardiac.tracers.description import FlowTracer
from tracekin.core.data import units
from tracekin.core.data.grid import Box
from tracekin.core.data.region import Region
from tracekin.core.data.results import Check, Evidence, Status
from tracekin.core.data.scan import Scan
from tracekin.core.inputs.cardiac.checks import dip_depths
from tracekin.core.inputs.cardiac.first_pass import FirstPassTiming, sampled_planes
from tracekin.core.inputs.cardiac.idif import CardiacIdif
from tracekin.core.inputs.cardiac.settings import DEAD_TIME_LIMITS
from tracekin.core.kinetics.basis import BasisSearch
from tracekin.core.kinetics.convolution import InputFunction, convolve

SURE_FLOW_ERROR, LIKELY_FLOW_ERROR = 0.12, 0.3
"""Flow is unusable if it is surely too high by the first, about twice its usual error, or likely
to be by the second."""


class Weight(IntEnum):
    """How much a sign says. Weights add up, so two hints make a loss likely."""

    NONE = 0
    HINT = 1
    LIKELY = 2
    SURE = 3


@dataclass(frozen=True)
class LossSign:
    """What one kind of evidence shows, when it could be looked at."""

    weight: Weight
    text: str
    loss: float = 0.0
    """The fraction of the counts that it shows to be lost at the peak, at least."""


@dataclass(frozen=True, eq=False)
class FirstPassCounts:
    """What the images show of the first pass, whatever the wall."""

    totals: Floats
    """The activity in the chest in each frame: the scan's unit times mL."""
    clipped: bool


def first_pass_counts(scan: Scan, idif: CardiacIdif, memo: Memo | None = None) -> FirstPassCounts:
    """Read the images as they were acquired, since resampling would hide clipped values.

    After the first pass the total changes slowly, so it is held constant.
    """
    timing = FirstPassTiming.of(scan)
    aif = np.nan_to_num(idif.aif[timing.frames])
    count = int(np.sum(timing.mid < _first_pass_end(timing, aif))) + 1
    extent = scan.grid.voxels_in(LUNG_EXTENT_MM)[2]
    chest = idif.arterial_region.box.padded((*scan.grid.shape[:2], extent)) & scan.grid.box
    totals = (memo or Memo())(_chest_totals, scan, chest, min(count, scan.frame_count))
    return FirstPassCounts(
        np.pad(totals, (0, scan.frame_count - len(totals)), "edge"),
        _is_clipped(scan, idif.arterial_region, int(aif.argmax())),
    )


def saturation_check(
    scan: Scan,
    key: str,
    idif: CardiacIdif,
    counts: FirstPassCounts,
    tracer: FlowTracer,
    wall: tuple[Floats, Floats] | None = None,
    dead_time_limit: float = DEAD_TIME_LIMITS[0],
    memo: Memo | None = None,
) -> Check:
    """Weigh the dead-time factors, the activity in view and the shapes of the TACs.

    `wall` is the segments' TACs, shaped (segments, frames), and the frames' weights in a fit.
    """
    timing = FirstPassTiming.of(scan)
    aif, rv_tac = (np.nan_to_num(tac) for tac in (idif.aif, idif.rv_tac))
    found = [
        _dead_time_sign(scan, dead_time_limit, tracer.model.is_retained),
        _dose_sign(scan, timing, counts.totals, aif, rv_tac),
        *_shape_signs(timing, counts.totals, aif, rv_tac, tracer.model.is_retained),
    ]
    if wall and tracer.washes_out:
        trials = (memo or Memo())(_washout_trials, scan, idif, counts, tuple(wall[1].tolist()))
        found.append(_washout_sign(trials, wall[0]))
    verdict = _weigh([sign for sign in found if sign], tracer.saturation_gain)
    if counts.clipped:
        message = (
            "Many arterial voxels share one highest value at the peak, so the stored values were "
            "clipped and flow is too high. Export the scan again with a wider range."
        )
        verdict = "fail", message
    return Check("Saturation", *verdict, Evidence(key, frame=int(counts.totals.argmax())))


def _weigh(signs: list[LossSign], gain: float) -> tuple[Status, str]:
    if not signs:
        return "not-assessed", (
            "The files give no dead-time factors, and neither the dose nor the curves can show "
            "whether counts were lost in the first pass."
        )
    weight = sum(sign.weight for sign in signs)
    if weight == Weight.NONE:
        return "pass", f"No heavy loss of counts shows: {'; '.join(sign.text for sign in signs)}."
    evidence = "; ".join(sign.text for sign in signs if sign.weight)
    if weight == Weight.HINT:
        return "not-assessed", f"A loss of counts can be neither shown nor ruled out: {evidence}."
    error = gain * max(sign.loss for sign in signs)
    if error > (SURE_FLOW_ERROR if weight >= Weight.SURE else LIKELY_FLOW_ERROR):
        return "fail", (
            f"Counts were lost in the first pass, so flow is too high: {evidence}. Check the "
            "dose, and repeat the scan with less or with a slower injection."
        )
    return "warn", (
        f"The scanner may have saturated in the first pass, which makes flow too high: "
        f"{evidence}. Check the dose against the scanner's range."
    )


def _first_pass_end(timing: FirstPassTiming, tac: Floats) -> float:
    return float(timing.passage_time(tac)) + 1.5 * timing.peak_width(tac)


# --- The scanner's own account ---

NEAR_LIMIT = 0.7
"""Of the correction at the limit."""
BIAS_AT_LIMIT = 0.1
"""How Renaud 2017 defines a scanner's limit."""


def _dead_time_sign(scan: Scan, limit: float, is_retained: bool) -> LossSign | None:
    """The factors are already applied. They matter because large corrections fall short.

    Nearing the limit weighs more for a retained tracer, whose flow takes the AIF's whole bias and
    whose wall has no washout that could confirm a hint.
    """
    factor = max(scan.dead_time_factors or [1.0])
    if factor <= 1:  # No scanner counts a bolus without loss, so this is only a placeholder.
        return None
    text = f"the dead-time factor reaches {factor:.2f}"
    if factor - 1 <= NEAR_LIMIT * (limit - 1):
        return LossSign(Weight.NONE, text)
    if factor <= limit:
        text += f", near the limit of {limit:g} in the settings"
        return LossSign(Weight.LIKELY if is_retained else Weight.HINT, text)
    text += f", over the limit of {limit:g} in the settings"
    if factor > max(limit, DEAD_TIME_LIMITS[1]):
        return LossSign(Weight.SURE, text, 1 - limit / factor + BIAS_AT_LIMIT)
    return LossSign(Weight.LIKELY, text, BIAS_AT_LIMIT)


# --- The activity in view ---

LUNG_EXTENT_MM = 150.0
MIN_CHEST_MM = 140.0
"""A shorter field of view misses too much of the lungs."""
CHEST_WIDTH_MM, IN_ZOOMED_VIEW = 300.0, 0.85
"""A narrower view cuts off the sides of the lungs, and holds about this much of the bolus."""
IN_VIEW_HINT, IN_VIEW_LIKELY = 1.0, 0.8
"""The veins and the aorta in view make up for the lung that is not, so a sound scan has over 1."""
IN_VIEW_RANGE = (0.25, 4.0)
"""Beyond it the dose or the unit is wrong."""
MAX_TOTAL_DIP = 0.08
"""The lungs reach beyond most fields of view, so a sound scan can dip a little too."""
MAX_UNSEEN_LUNG = 0.4
"""It can dip by this much more when a sharp bolus has left the RV and not yet reached the aorta."""
DIP_LOSS = 1 - float(np.exp(-1))
"""A paralysable counter's rate, n · exp(−nτ), falls only once it loses more than this."""


def _chest_totals(scan: Scan, chest: Box, frame_count: int) -> Floats:
    """The sum over the whole planes that can hold the lungs, in each of the first frames."""
    total, frames = partial(np.sum, axis=(0, 1, 2), dtype=float), slice(0, frame_count)
    planes = sampled_planes(scan.grid, chest)
    sums = [with_finite_input(total, scan.read(plane, frames)) for plane in planes]
    return np.asarray(np.mean(sums, axis=0) * chest.shape[2] * scan.grid.voxel_ml)


def _dose_sign(
    scan: Scan, timing: FirstPassTiming, totals: Floats, aif: Floats, rv_tac: Floats
) -> LossSign | None:
    """What has passed the RV and not yet the aorta is in the chest:

        A(t) ≥ dose · (F_RV(t) − F_A(t))

    where F is the fraction of a TAC's first-pass area that lies before t.
    """
    dose_mbq, length_mm = scan.details.dose_mbq, scan.grid.shape[2] * scan.grid.spacing[2]
    if not dose_mbq or scan.unit != units.ACTIVITY or length_mm < MIN_CHEST_MM:
        return None
    try:
        scan.require_activity()
    except MissingFactError:
        return None
    if scan.times is None or not rv_tac.any():
        return None
    in_transit = float((_passed(timing, rv_tac) - _passed(timing, aif)).max())
    share = float(totals.max()) / max(1e6 * dose_mbq * in_transit, 1e-9)
    if scan.grid.shape[0] * scan.grid.spacing[0] < CHEST_WIDTH_MM:
        share /= IN_ZOOMED_VIEW
    if not IN_VIEW_RANGE[0] < share < IN_VIEW_RANGE[1]:
        return None
    if share >= IN_VIEW_HINT:
        return LossSign(Weight.NONE, "the chest holds all that the dose should put there")
    text = f"the chest holds {share:.0%} of the activity that the dose should put there"
    if share >= IN_VIEW_LIKELY:
        return LossSign(Weight.HINT, text, 1 - share)
    return LossSign(Weight.LIKELY, f"{text}, unless some stayed in the arm or the line", 1 - share)


def _passed(timing: FirstPassTiming, tac: Floats) -> Floats:
    """The fraction of the first pass that has gone by at each mid-frame."""
    starts = timing.mid - timing.duration / 2
    areas = np.clip(_first_pass_end(timing, tac) - starts, 0, timing.duration) * tac[timing.frames]
    return np.asarray((np.cumsum(areas) - areas / 2) / max(areas.sum(), 1e-30))


# --- The shape of the first pass ---

MIN_CLIPPED_FRACTION = 0.2
MIN_CLIPPED_VOXELS = 5
FLAT_TOP_RATIO = 0.62
"""The width at 90% of the peak over that at 50%; a bolus has about 0.35."""
MIN_FLAT_FRAMES = 3
MIN_INFUSION_S = 20.0
"""The FWHM from which a retained tracer counts as infused, as generators and protocols often do."""


def _shape_signs(
    timing: FirstPassTiming, totals: Floats, aif: Floats, rv_tac: Floats, is_retained: bool
) -> Iterator[LossSign]:
    """These show only a heavy loss, so their absence is no evidence."""
    aif, rv_tac = aif[timing.frames], rv_tac[timing.frames]
    first, peak = max(int(rv_tac.argmax()) - 1, 0), int(aif.argmax())
    if rv_tac.any() and peak > first + 1:
        dip = float(dip_depths(totals[first : peak + 2]).max())
        in_heart = (rv_tac / rv_tac.max() + aif / aif.max())[int(rv_tac.argmax()) : peak + 1]
        if dip > MAX_TOTAL_DIP + MAX_UNSEEN_LUNG * (1 - in_heart.min(initial=1)):
            text = f"the activity in the chest dips by {dip:.0%} while the bolus crosses the lungs"
            yield LossSign(Weight.LIKELY, text, DIP_LOSS)
    is_infused = is_retained and timing.peak_width(aif) > MIN_INFUSION_S
    if not is_infused and (_has_flat_top(timing, aif) or _has_flat_top(timing, rv_tac)):
        text = "the first pass has a flat top, which only a slow infusion would explain"
        yield LossSign(Weight.LIKELY, text)


def _has_flat_top(timing: FirstPassTiming, tac: Floats) -> bool:
    enough_frames = np.sum(tac > 0.9 * tac.max()) >= MIN_FLAT_FRAMES
    return bool(
        enough_frames and timing.peak_width(tac, 0.9) > FLAT_TOP_RATIO * timing.peak_width(tac)
    )


def _is_clipped(scan: Scan, region: Region, peak: int) -> bool:
    """Whether voxels tie at the top in the peak frame, though not in the last."""
    ties = []
    for frame in (peak, scan.frame_count - 1):
        values = zero_non_finite(scan.frame(frame, region.box)[region.mask])
        ties.append(int(np.sum(values == values.max())))
    return ties[0] >= max(MIN_CLIPPED_FRACTION * region.count, MIN_CLIPPED_VOXELS, 4 * ties[1])


# --- The wall's washout ---

TRIAL_LOSSES = np.linspace(0, 0.6, 13)
WASHOUT_PER_MIN = np.geomspace(0.1, 12, 40)
FIRST_PASS_WEIGHT = 0.1
"""Spill-over and timing errors dominate the first pass's residuals, and say nothing of losses."""
MIN_LOSS, HEAVY_LOSS = 0.15, 0.4
MISFIT_RATIOS = (1.03, 1.15, 1.5)
"""The misfit without a loss over that with the best one: for a hint, likely and sure."""


def _washout_trials(
    scan: Scan, idif: CardiacIdif, counts: FirstPassCounts, frame_weights: tuple[float, ...]
) -> list[tuple[Floats, BasisSearch]]:
    """For each of `TRIAL_LOSSES`, the frames' correction and a model with the corrected blood."""
    times, half_life, totals = scan.times, scan.details.half_life, counts.totals
    if times is None or half_life is None or totals.max() <= 0:
        return []
    aif, rv_tac = (np.nan_to_num(tac) for tac in (idif.aif, idif.rv_tac))
    early = times.mid < _first_pass_end(FirstPassTiming.of(scan), aif)
    weights = np.array(frame_weights) * np.where(early, FIRST_PASS_WEIGHT, 1)
    count_rate = np.maximum(totals, 0) / times.decay_factors(half_life)
    # What is left from an earlier injection is in equilibrium, and washes out from the start.
    leftover = max(min(aif[0], rv_tac[0], aif[-1]), 0)
    trials = []
    for loss in TRIAL_LOSSES:
        gain = paralysable_correction(count_rate, loss)
        blood = np.array([aif, rv_tac]) * gain
        bolus = InputFunction.through(times, blood[0] - leftover)
        bases = WASHOUT_PER_MIN[:, None] * convolve(bolus, WASHOUT_PER_MIN, times) + leftover
        trials.append((gain, BasisSearch(WASHOUT_PER_MIN, bases, blood, weights / gain**2)))
    return trials


def _washout_sign(trials: list[tuple[Floats, BasisSearch]], tacs: Floats) -> LossSign | None:
    """Find the loss whose correction lets one tissue compartment fit the segments best.

    The late level and the rate of washout together fix how much the wall can have taken up from a
    given AIF. After a loss it holds more than that. Slow washout, as at rest, seldom shows this.
    """
    tacs = tacs[np.isfinite(tacs).all(axis=1)]
    if not (trials and len(tacs)):
        return None
    log_misfits = [
        np.log(search.fit(tacs * gain).residual + 1e-30).mean() for gain, search in trials
    ]
    misfit = np.exp(np.subtract(log_misfits, min(log_misfits)))
    best = float(TRIAL_LOSSES[misfit.argmin()])
    if best > MIN_LOSS and (weight := Weight(int(np.searchsorted(MISFIT_RATIOS, misfit[0])))):
        text = f"the wall's washout fits best if {best:.0%} of the counts were lost at the peak"
        return LossSign(weight, text, best if weight > Weight.HINT else 0.0)
    if np.interp(HEAVY_LOSS, TRIAL_LOSSES, misfit) > MISFIT_RATIOS[1]:
        return LossSign(Weight.NONE, "the wall's washout agrees with the arterial curve")
    return None


def paralysable_correction(count_rate: Floats, peak_loss: float) -> Floats:
    """The true rate n over the measured m = n · exp(−nτ), if `peak_loss` is lost at the highest.

    It is exp(−W(−mτ)), with Lambert's W. `peak_loss` must be under 1 − 1/e.
    """
    from scipy.special import lambertw  # Slow to import.

    peak_m_tau = -np.log(1 - peak_loss) * (1 - peak_loss)
    return np.asarray(np.exp(-lambertw(-peak_m_tau * count_rate / count_rate.max()).real))
