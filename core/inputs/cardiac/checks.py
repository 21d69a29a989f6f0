"""Quality checks of the arterial and RV TACs, whether automatic or from drawn VOIs.

Constants are judgements, tested on simulations, unless a comment gives their origin.
"""

from dataclasses import replace

import numpy as np

from tracekin.core.base.arrays import Floats
from tracekin.core.base.errors import MissingFactError
from tracekin.core.base.memo import Memo
from tracekin.core.cardiac.tracers.description import FirstLookTacs, FlowTracer
from tracekin.core.data import units
from tracekin.core.data.grid import Point, as_point
from tracekin.core.data.region import Region
from tracekin.core.data.results import Check, Evidence, Status, graded
from tracekin.core.data.scan import Scan
from tracekin.core.data.tracers import HALF_LIFE_TOLERANCE, Nuclide
from tracekin.core.inputs.cardiac.first_pass import MIN_LUNG_TRANSIT_S, FirstPassTiming
from tracekin.core.inputs.cardiac.idif import UPTAKE_S, CardiacIdif, UnmixedHeart

# --- Checks of the TACs alone ---

_FrameVerdict = tuple[Status, str, int]
"""A check's status, its message, and the frame to look at."""

FIRST_FRAME_WARN, FIRST_FRAME_FAIL = 0.15, 0.4
"""The first frame, as a fraction of the peak."""
MAX_GAP_FRACTION = 0.25
"""The time within the first pass that no frame covers, over its FWHM."""
RECIRCULATION_LEVEL = 0.2
"""Recirculation, and noise in the tail, stay under this fraction of the peak."""
MIN_SECOND_PEAK = 0.08
"""The prominence of a second peak, as a fraction of the highest."""
MAX_RV_TO_ARTERIAL_AUC = 1.5
"""Both first passes carry the same tracer, so the ratio should be 1."""
CARDIAC_OUTPUT_RANGE_L_MIN = (1.5, 25.0)
"""Wider than any cardiac output, from heart failure to full vasodilation."""


def _check_missed_bolus(timing: FirstPassTiming, aif: Floats) -> _FrameVerdict:
    peak, first = int(aif.argmax()), aif[0] / aif.max()
    # What is left from an earlier injection is no higher than this one's tail.
    if first > FIRST_FRAME_WARN and aif[0] > timing.tail_mean(aif):
        message = (
            f"The arterial curve is already at {first:.0%} of its peak in the first frame: the "
            "scan began after the bolus arrived, or its first frames are missing or too long."
        )
        return "fail" if first > FIRST_FRAME_FAIL else "warn", message, 0
    gaps = np.diff(timing.mid) - (timing.duration[1:] + timing.duration[:-1]) / 2
    missing_s = gaps[np.maximum(aif[1:], aif[:-1]) > aif.max() / 2].sum()
    if missing_s > MAX_GAP_FRACTION * timing.peak_width(aif):
        return (
            "fail",
            f"No frame covers {missing_s:.0f} s of the bolus. Frames may be missing.",
            peak,
        )
    return "pass", "The scan holds the whole first pass of the bolus.", peak


def dip_depths(tac: Floats) -> Floats:
    """The depth of each value below the lower of the peaks either side, over the maximum."""
    envelope = np.minimum(np.maximum.accumulate(tac), np.maximum.accumulate(tac[::-1])[::-1])
    return np.asarray((envelope - tac) / max(tac.max(), 1e-30))


def _check_split_bolus(aif: Floats) -> _FrameVerdict:
    dip = dip_depths(np.maximum(aif, RECIRCULATION_LEVEL * aif.max()))
    if dip.max() > MIN_SECOND_PEAK:
        message = (
            "The arterial curve has two peaks: the injection was split or held up in the arm. "
            "The model allows for that, but flow is less certain."
        )
        return "warn", message, int(dip.argmax())
    return "pass", "The bolus arrived in one piece.", int(aif.argmax())


def _check_transit_order(timing: FirstPassTiming, aif: Floats, rv_tac: Floats) -> _FrameVerdict:
    peak = int(rv_tac.argmax())
    transit = timing.arrival_time(aif) - timing.arrival_time(rv_tac)
    in_one_frame = peak == aif.argmax()
    least = timing.min_transit_s(np.array([aif, rv_tac])) if in_one_frame else MIN_LUNG_TRANSIT_S
    if not timing.has_bolus(rv_tac):
        message = (
            "There is no RV curve with a bolus in it, so the septum cannot be corrected for "
            "spillover. Choose or draw the RV cavity, or try more clusters."
        )
        return "fail", message, int(aif.argmax())
    if transit <= -least:
        message = (
            f"The arterial curve passes {-transit:.0f} s before the RV curve, but blood reaches "
            "the right heart first. The two are probably swapped: exchange them."
        )
        return "fail", message, peak
    if transit < least:
        message = (
            "The arterial and RV curves pass at the same time, so both come from one side of the "
            "heart, or the frames are too long to tell them apart. Check both choices."
        )
        return "fail", message, peak
    arterial_auc, rv_auc = timing.first_pass_area(np.array([aif, rv_tac]), reference=aif)
    if rv_auc > MAX_RV_TO_ARTERIAL_AUC * arterial_auc:
        message = (
            f"The RV's first pass is {rv_auc / arterial_auc:.1f} times the arterial one. Either "
            "the RV curve comes from the injected vein or the arterial curve is not pure blood."
        )
        return "warn", message, peak
    when = "less than a frame" if in_one_frame else f"{transit:.0f} s"
    return "pass", f"The bolus reaches the arterial pool {when} after the RV.", peak


def _check_cardiac_output(scan: Scan, timing: FirstPassTiming, aif: Floats) -> _FrameVerdict | None:
    """Stewart-Hamilton: cardiac output = dose / first-pass AUC. None if it cannot be computed."""
    dose_mbq = scan.details.dose_mbq
    if dose_mbq is None or scan.unit != units.ACTIVITY or scan.times is None:
        return None
    try:
        scan.require_activity()
    except MissingFactError:
        return None
    output = dose_mbq * 1e6 / float(timing.first_pass_area(aif, reference=aif)) * 60 / 1e3
    message = f"The dose and the arterial curve imply a cardiac output of {output:.3g} L/min"
    if CARDIAC_OUTPUT_RANGE_L_MIN[0] <= output <= CARDIAC_OUTPUT_RANGE_L_MIN[1]:
        return "pass", f"{message}.", int(aif.argmax())
    message += (
        ", which is implausible. Check the dose and the units, and that the whole dose went into "
        "the vein. An error of scale alone does not change flow."
    )
    return "warn", message, int(aif.argmax())


# --- Checks against the images, and the whole list ---

HEART_RADIUS_MM = 110.0
"""The whole left ventricle lies this near to the centre of the right heart."""
MIN_WALL_ML = 25.0
MIN_ENCLOSURE = 0.2
SPILL_IN_WARN, SPILL_IN_FAIL = 0.15, 0.33
"""Fractions of myocardium in the AIF that raise water's flow by about 9% and 22%."""
DILUTION_WITH_WASHOUT, DILUTION_WITH_UPTAKE = (0.3, 0.5), (0.15, 0.25)
"""Where to warn and to fail. Flow from washout is indifferent to the AIF's height, as flow from
uptake is not."""
MIXING_S = 60.0


def blood_checks(
    scan: Scan, key: str, idif: CardiacIdif, tracer: FlowTracer, memo: Memo | None = None
) -> list[Check]:
    """Check the injection, the choice of voxels and the tracer's kinetics.

    `key` names the scan in the evidence. Checks that a failure makes pointless are left out.
    """
    timing = FirstPassTiming.of(scan)
    aif, rv_tac = (np.nan_to_num(v[timing.frames]) for v in (idif.aif, idif.rv_tac))
    at_pool, checks = _central_position(scan, idif.arterial_region), []

    def add(name: str, verdict: _FrameVerdict | None, position: Point | None = at_pool) -> bool:
        if verdict:
            checks.append(Check(name, *verdict[:2], Evidence(key, position, verdict[2])))
        return verdict is None or verdict[0] != "fail"

    right_nuclide = add("Radionuclide", _check_radionuclide(scan, tracer.tracer.nuclide), None)
    if not add("Blood pool", _check_blood_pool(timing, idif, aif)):
        return checks
    caught = add("Missed bolus", _check_missed_bolus(timing, aif))
    add("Split bolus", _check_split_bolus(aif))
    order = _check_transit_order(timing, aif, rv_tac)
    at_rv = _central_position(scan, idif.rv_region)
    if not (add("Arterial and RV order", order, at_rv or at_pool) and caught and at_rv):
        return checks
    add("Curve area for the dose", _check_cardiac_output(scan, timing, aif))
    box = scan.grid.box_around(at_rv, HEART_RADIUS_MM)
    unmixed = UnmixedHeart(scan, box, idif.aif, idif.rv_tac, memo)
    at_cavity = at_pool if unmixed.cavity is None else as_point(unmixed.cavity)
    if add("Heart in view", _check_heart_in_view(unmixed), at_cavity):
        verdicts = _check_spill_in(unmixed, aif), _check_dilution(unmixed, aif, tracer)
        worst = max(verdicts, key=lambda each: (each[0] == "fail", each[0] == "warn"))
        pure = add("Myocardium in the arterial curve", worst)
        if pure and right_nuclide and tracer.check_kinetics and scan.times is not None:
            whole_aif, whole_rv = np.nan_to_num([idif.aif, idif.rv_tac])
            tacs = FirstLookTacs(
                scan.times,
                whole_aif,
                whole_rv,
                wall_tac=unmixed.mean_tac(unmixed.wall),
                pure_blood=unmixed.left_level,
                clearance_per_min=_late_clearance_per_min(unmixed, whole_aif),
            )
            evidence = Evidence(key, at_cavity, scan.frame_count - 1)
            checks.append(replace(tracer.check_kinetics(tacs), evidence=evidence))
    return checks


def _central_position(scan: Scan, region: Region) -> Point | None:
    """A voxel of the region, near its middle."""
    if not region:
        return None
    voxels = region.voxels()
    nearest = np.square(voxels - voxels.mean(axis=0)).sum(axis=1).argmin()
    return as_point(scan.grid.to_world(voxels[nearest]))


def _check_radionuclide(scan: Scan, nuclide: Nuclide) -> _FrameVerdict | None:
    stated, expected = scan.details.half_life, nuclide.half_life_s
    if stated is None or np.isclose(stated, expected, rtol=HALF_LIFE_TOLERANCE):
        return None
    message = (
        f"The half-life is {stated:.0f} s, but {nuclide.element}-{nuclide.mass_number}'s is "
        f"{expected:.0f} s. This is another tracer, or it was corrected for the wrong decay. "
        "Check the scan's details."
    )
    return "fail", message, 0


def _check_blood_pool(timing: FirstPassTiming, idif: CardiacIdif, aif: Floats) -> _FrameVerdict:
    if not idif.arterial_region:
        message = (
            "No arterial blood pool was found. The heart may be out of view, the injection may "
            "have failed, or the scan may have begun after the bolus had passed."
        )
        return "fail", message, 0
    if (missing := np.isnan(idif.aif)).any():
        frame = int(missing.argmax())
        return "fail", f"The arterial voxels have no values in frame {frame + 1}.", frame
    if not timing.has_bolus(aif):
        message = (
            "The arterial curve shows no bolus. Its voxels are not in blood, or the scan missed "
            "the first pass."
        )
        return "fail", message, int(aif.argmax())
    message = f"The arterial curve, from the {idif.source}, shows a bolus."
    if idif.recovery_coefficient < 0.95:
        lost = 1 - idif.recovery_coefficient
        message += f" It is corrected for the {lost:.0%} that blurring took from it."
    return "pass", message, int(aif.argmax())


def _check_heart_in_view(unmixed: UnmixedHeart) -> _FrameVerdict:
    last = len(unmixed.timing.mid) - 1
    if unmixed.volume_ml(unmixed.wall) < MIN_WALL_ML or unmixed.enclosure < MIN_ENCLOSURE:
        message = (
            "No cavity of arterial blood with a perfused wall was found beside the RV. The left "
            "ventricle is out of view, or the tracer stays in the blood."
        )
        return "fail", message, last
    return "pass", "A left ventricle with a perfused wall is in view.", last


def _check_spill_in(unmixed: UnmixedHeart, aif: Floats) -> _FrameVerdict:
    """Estimate the myocardial spill-in, writing the AIF as the chambers' core plus wall.

    Only two AUCs are matched, the first pass's and the first minutes': a delay changes neither.
    """
    timing = unmixed.timing
    blood_tac, wall_tac = unmixed.mean_tac(unmixed.chambers), unmixed.mean_tac(unmixed.wall)
    pure = np.array([blood_tac, wall_tac])[:, timing.frames]
    tacs = np.vstack([pure, aif])
    uptake = timing.duration * (timing.mid <= timing.passage_time(pure[0]) + UPTAKE_S)
    areas = np.array([timing.first_pass_area(tacs, reference=pure[0]), tacs @ uptake])
    blood, wall = np.linalg.lstsq(areas[:, :2], areas[:, 2])[0]
    spill_in = float(wall / (abs(blood) + abs(wall)))
    washout = int(
        np.abs(timing.mid - timing.passage_time(aif) - 2 * timing.peak_width(aif)).argmin()
    )
    if spill_in <= SPILL_IN_WARN:
        return "pass", "The arterial curve is free of myocardium.", washout
    message = (
        f"About {spill_in:.0%} of the arterial curve is myocardium or other tissue, which "
        "distorts flow. Choose or draw blood farther from the wall, or trim more."
    )
    return "fail" if spill_in > SPILL_IN_FAIL else "warn", message, washout


def _check_dilution(unmixed: UnmixedHeart, aif: Floats, tracer: FlowTracer) -> _FrameVerdict:
    """The same bolus passes through all pools, so a lower AUC than the chambers' is not blood's."""
    timing = unmixed.timing
    chambers = unmixed.mean_tac(unmixed.chambers)[timing.frames]
    own, pure = (float(timing.first_pass_area(tac, reference=tac)) for tac in (aif, chambers))
    missing = 1 - own / max(pure, own, 1e-30)
    message = (
        f"The arterial curve holds {missing:.0%} less of the bolus than the heart's chambers, so "
        "its voxels include lung or other tissue. Choose or draw blood deep in the aorta or the LV."
    )
    limits = DILUTION_WITH_WASHOUT if tracer.washes_out else DILUTION_WITH_UPTAKE
    return graded(missing, *limits), message, int(aif.argmax())


def _late_clearance_per_min(unmixed: UnmixedHeart, aif: Floats) -> float | None:
    """The rate at which the whole box empties once the bolus has mixed, if enough is seen."""
    timing = unmixed.timing
    total = unmixed.values[..., timing.frames].mean(axis=(0, 1, 2), dtype=float)
    late = (timing.mid > timing.passage_time(aif) + MIXING_S) & (total > 0)
    if not late.any() or np.ptp(timing.mid[late]) < 2 * MIXING_S:
        return None
    return float(-60 * np.polyfit(timing.mid[late], np.log(total[late]), 1)[0])
