"""The result of tumour delineation: lesions, their visits and pairs, and the response."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from tracekin.core.analysis.agreement import Repeatability
from tracekin.core.analysis.delineation.detection import BloodPoolIdif, HotSpot
from tracekin.core.analysis.delineation.outline import LateImage, LesionOutline
from tracekin.core.analysis.voi.statistics import VoiStatistics
from tracekin.core.base.arrays import Floats, Integers
from tracekin.core.data.curve import Curve
from tracekin.core.data.grid import Point
from tracekin.core.data.notebook import Brief
from tracekin.core.data.region import Region
from tracekin.core.data.results import Cell, Check, Result
from tracekin.core.data.units import SUV
from tracekin.core.kinetics.model import CLEARANCE, ModelFit
from tracekin.core.workflows.lesions.setup import LesionMark, LesionSetup
from tracekin.core.workflows.preparation import PreparedScan

ReviewState = Literal["unreviewed", "accepted", "changed", "rejected"]

# What is compared between visits, by column name.
QUANTITIES = {
    "volume_ml": "Volume",
    "suv_mean": "SUV mean",
    "suv_max": "SUV max",
    "suv_peak": "SUV peak",
    "total_uptake": "Total uptake",
}
SUV_QUANTITIES = ("suv_mean", "suv_max", "suv_peak", "total_uptake")
COMPARED = QUANTITIES | {"ki": "Ki"}
"""Ki is compared only where both visits have it."""
NO_SUV = "the scan's details do not give an SUV"
UNITS = {"volume_ml": "mL", "total_uptake": "SUV·mL", "ki": CLEARANCE}
# The follow-up's outputs are named like the baseline's, with a prefix.
PREFIXES = ("", "follow_up_")
LESIONS, CLASS_MAP = "lesions", "class_map"


@dataclass(frozen=True)
class PsfResolution:
    """The FWHM of the scan's Gaussian point-spread function, and where it came from."""

    fwhm_mm: float
    source: Literal["set", "measured", "assumed"]


@dataclass(frozen=True, eq=False)
class LesionSubRegion:
    """The voxels of a lesion that share a kinetic class. `mean` is in the late image's unit."""

    class_index: int
    name: str
    region: Region
    volume_ml: float
    mean: float
    tac: Curve


@dataclass(frozen=True, eq=False)
class Lesion:
    """A lesion's outline and what was measured in it. An `edited` one is a drawn VOI."""

    mark: LesionMark
    outline: LesionOutline
    edited: bool
    position: Point | None
    """The centroid (RAS mm) of the outline or, without one, of what was marked."""
    statistics: VoiStatistics
    """On the late image, in its unit."""
    in_suv: bool
    tac: Curve | None
    sub_regions: tuple[LesionSubRegion, ...]
    withheld: Mapping[str, str] = field(default_factory=dict)
    """Why each of the `QUANTITIES` that is impossible or undetermined is left out."""
    patlak: ModelFit | None = None
    no_ki: str = ""
    """Why a lesion of a dynamic scan has no Ki."""

    @property
    def ki(self) -> float:
        """The slope of its Patlak plot, in mL/mL/min; NaN if it has none."""
        return self.patlak["Ki"] if self.patlak else np.nan

    @property
    def ki_se(self) -> float:
        """Its standard error, from the lesion's noise alone."""
        return self.patlak.estimates["Ki"].se if self.patlak else np.nan

    @property
    def number(self) -> int:
        """Its label in the images and tables, from 1."""
        return self.mark.number

    @property
    def name(self) -> str:
        """Such as "Lesion 3"."""
        return f"Lesion {self.number}"

    @property
    def region(self) -> Region:
        """The outlined voxels; empty if the method found none."""
        return self.outline.region

    @property
    def review(self) -> ReviewState:
        """The reader's verdict. An accepted outline that has since moved is `changed`."""
        if self.mark.rejected:
            return "rejected"
        if self.mark.accepted is None:
            return "unreviewed"
        return "accepted" if self.mark.accepted == self.region else "changed"

    @property
    def source(self) -> str:
        """What the outline came from: "found", "point", "mask" or "drawn"."""
        marked = "found" if self.mark.found else "point" if self.mark.mask is None else "mask"
        return "drawn" if self.edited else marked

    @property
    def warning_text(self) -> str:
        """The outline's warnings as sentences."""
        return " ".join(f"It {warning}." for warning in self.outline.warnings)

    @property
    def withheld_text(self) -> str:
        """Which of its values are left out and why, as sentences."""
        sentences = []
        for reason, names in _by_reason(self.withheld).items():
            titles = ", ".join(QUANTITIES[name] for name in names)
            titles = titles if len(names) < len(QUANTITIES) else "All values"
            sentences.append(f"{titles} left out: {reason}.")
        return " ".join(sentences)

    @property
    def flag(self) -> str:
        """The same for a table, by column: "volume_ml, total_uptake: one reason; suv_peak: …"."""
        reasons = {**self.withheld, **dict.fromkeys(() if self.in_suv else SUV_QUANTITIES, NO_SUV)}
        reasons |= {"ki": self.no_ki} if self.no_ki else {}
        return "; ".join(f"{', '.join(names)}: {why}" for why, names in _by_reason(reasons).items())

    @property
    def measurements(self) -> dict[str, float]:
        """The `QUANTITIES` in mL and the late image's unit; NaN where `withheld`.

        Total uptake is volume × mean, as total lesion glycolysis is for FDG.
        """
        found, volume = self.statistics, self.outline.volume_ml
        values = (volume, found.mean, found.maximum, found.peak, volume * found.mean)
        return dict(zip(QUANTITIES, values, strict=True)) | dict.fromkeys(self.withheld, np.nan)

    @property
    def suv_measurements(self) -> dict[str, float]:
        """The `QUANTITIES` in mL and SUV. Without an SUV factor, all but the volume are NaN."""
        return {
            name: value if self.in_suv or name == "volume_ml" else float("nan")
            for name, value in self.measurements.items()
        }


def _by_reason(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    return {why: [name for name in reasons if reasons[name] == why] for why in reasons.values()}


@dataclass(frozen=True, eq=False)
class VisitLesions(Brief):
    """The lesions delineated on one visit's scan."""

    prepared: PreparedScan
    scan_checks: tuple[Check, ...]
    image: LateImage
    lesions: tuple[Lesion, ...]
    resolution: PsfResolution | None
    """The PSF that `auto` modelled; None for the other methods."""
    class_map: Integers | None
    idif: BloodPoolIdif | None
    normal_spots: tuple[HotSpot, ...]
    """The hot spots that a search took for normal tissue."""

    @property
    def scan(self) -> str:
        """The scan's key in the study."""
        return self.prepared.key

    @property
    def in_suv(self) -> bool:
        """Whether the late image is in SUV."""
        return self.image.unit == SUV

    @property
    def is_dynamic(self) -> bool:
        """Whether the scan has several frames."""
        return self.image.scan.frame_count > 1

    @property
    def has_ki(self) -> bool:
        """Whether any lesion has a Patlak plot."""
        return any(lesion.patlak for lesion in self.outlined)

    @property
    def uptake_minutes(self) -> float | None:
        """The middle of the late image's frames, from the injection; None if that is unknown."""
        times = self.image.scan.times
        if times is None or times.zero != "injection":
            return None
        return float(times.mid[-self.image.frame_count :].mean() / 60)

    @property
    def kept(self) -> tuple[Lesion, ...]:
        """The lesions that were not rejected."""
        return tuple(lesion for lesion in self.lesions if not lesion.mark.rejected)

    @property
    def outlined(self) -> tuple[Lesion, ...]:
        """The kept lesions that have an outline."""
        return tuple(lesion for lesion in self.kept if lesion.region)

    def lesion(self, number: int | None) -> Lesion | None:
        """Return the lesion of this number, if there is one."""
        return next((each for each in self.lesions if each.number == number), None)


@dataclass(frozen=True, eq=False)
class LesionPair:
    """A lesion at two visits. A new one has no baseline, and a vanished one no follow-up."""

    baseline: Lesion | None
    follow_up: Lesion | None

    def values(self, quantity: str) -> tuple[float, float]:
        """Return one of `COMPARED` at baseline and at follow-up; NaN where it is absent."""
        first, second = (
            (each.suv_measurements | {"ki": each.ki})[quantity] if each else float("nan")
            for each in (self.baseline, self.follow_up)
        )
        return first, second

    def change_percent(self, quantity: str) -> float:
        """Return 100 · (follow-up / baseline − 1)."""
        first, second = self.values(quantity)
        return 100 * (second / first - 1) if first > 0 else float("nan")


def paired_values(pairs: Sequence[LesionPair], quantity: str) -> tuple[Floats, Floats]:
    """Return a quantity at baseline and at follow-up, each shaped (pairs,); NaN if unpaired."""
    baseline, follow_up = np.reshape([pair.values(quantity) for pair in pairs], (-1, 2)).T
    return baseline, follow_up


@dataclass(frozen=True)
class PercistVisit:
    """One visit in SUL: the SUV by lean body mass. What could not be measured is NaN."""

    peaks: Mapping[int, float]
    """SULpeak by lesion number. Empty if there is no SUL."""
    reference: Region | None
    mean: float = np.nan
    sd: float = np.nan
    """Both are of the reference."""
    threshold: float = np.nan
    """The least SULpeak of a measurable lesion."""
    problem: str = ""
    """Why there is no SUL or no reference, as a sentence."""

    @property
    def peak(self) -> float:
        """The highest SULpeak; NaN if any lesion's is unknown."""
        return float(np.max([*self.peaks.values()])) if self.peaks else np.nan

    @property
    def target(self) -> int | None:
        """The number of the lesion that has it."""
        return next((number for number, peak in self.peaks.items() if peak == self.peak), None)

    def is_measurable(self, peak: float) -> bool | None:
        """Whether a SULpeak reaches the threshold; None if either is unknown."""
        return None if np.isnan(peak + self.threshold) else peak >= self.threshold


@dataclass(frozen=True)
class PercistCriterion:
    """A condition for comparing two visits. `met` is None if the scans do not tell."""

    name: str
    baseline: Cell
    follow_up: Cell
    limit: str
    met: bool | None
    is_needed: bool = False
    """Whether no category is given unless it is known to be met."""


@dataclass(frozen=True)
class Percist:
    """A study by PERCIST 1.0."""

    visits: tuple[PercistVisit, ...]
    criteria: tuple[PercistCriterion, ...]
    category: str
    """CMR, PMR, SMD or PMD; empty if the response cannot be assessed."""
    reason: str
    """What the category rests on, or why there is none."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LesionResult(Result):
    """Each visit's lesions and, with two visits, their pairs and test-retest statistics."""

    setup: LesionSetup
    visits: tuple[VisitLesions, ...]
    pairs: tuple[LesionPair, ...]
    repeatability: dict[str, Repeatability]
    """By the name of each quantity that is compared."""
    percist: Percist | None

    def visit(self, scan: str) -> VisitLesions | None:
        """Return the lesions of the scan with this key, if it is a visit."""
        return next((each for each in self.visits if each.scan == scan), None)

    def reference(self, scan: str) -> Region | None:
        """Return PERCIST's reference VOI on the visit with this key, if it has one."""
        index = self.setup.scan_keys.index(scan)
        return self.percist.visits[index].reference if self.percist else None
