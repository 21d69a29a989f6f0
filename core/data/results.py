"""What analyses return: plain values that the window, the exporter and the report can all show."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Self, TypeVar

from tracekin.core.base.arrays import Floats, Integers
from tracekin.core.base.text import format_number, join_names
from tracekin.core.data.colours import Colouring
from tracekin.core.data.grid import Box, Grid, Point
from tracekin.core.data.notebook import (
    MAX_NAMES,
    Brief,
    Plottable,
    data_frame,
    range_text,
    shape_text,
)

if TYPE_CHECKING:
    from pandas import DataFrame

Status = Literal["pass", "warn", "fail", "not-assessed"]
Verdict = Literal["normal", "borderline", "abnormal", "not-assessed"]
Cell = float | int | str | None
Part = TypeVar("Part", "ParameterMap", "Table")


@dataclass(frozen=True, eq=False)
class ParameterMap(Plottable):
    """A parametric map: values [x, y, z] over a box of a scan's grid.

    Masked voxels, and all outside the box, are NaN.
    """

    name: str
    """Also the stem of its file."""
    title: str
    unit: str
    scan: str
    """The key of the scan that it overlays."""
    grid: Grid
    box: Box
    values: Floats
    window: tuple[float, float] | None = None
    """A fixed display range, where the quantity has a customary one."""
    colouring: Colouring | None = None
    """For an overlay that follows the study's `FlowScale`, in place of `window`."""
    fades: bool = False
    """Whether its low values let the anatomy beneath show through."""
    provisional: bool = False
    """Whether it only stands in on the screen for a map that is on its way. Nothing measures it."""

    def __repr__(self) -> str:
        values = range_text(self.values, self.unit)
        return f"<ParameterMap {self.name}: {shape_text(self.box.shape)} voxels, {values}>"


@dataclass(frozen=True, eq=False)
class LabelMap:
    """A label image [x, y, z] over a box of a scan's grid. Label 0 is the background."""

    name: str
    title: str
    scan: str
    grid: Grid
    box: Box
    values: Integers
    names: Mapping[int, str]
    method: str = "Rule-based analysis"
    """How the labels were found, in a few words, for the DICOM export."""

    def __repr__(self) -> str:
        names = join_names(self.names.values(), MAX_NAMES)
        return f"<LabelMap {self.name}: {shape_text(self.box.shape)} voxels of {names}>"


@dataclass(frozen=True, eq=False)
class Table(Plottable):
    """Named columns of equal length, written as one TSV file."""

    name: str
    """Also the stem of its file."""
    columns: Mapping[str, Sequence[Cell]]
    """None and NaN are missing values."""
    units: Mapping[str, str] = field(default_factory=dict)
    flags: Sequence[Mapping[str, str]] = ()
    """For each row, by column: why a value is left out, or what else its reader must be told."""

    def __repr__(self) -> str:
        rows = len(next(iter(self.columns.values()), ()))
        return f"<Table {self.name}: {rows} rows of {join_names(self.columns, MAX_NAMES)}>"

    def to_frame(self) -> "DataFrame":
        """Return a pandas data frame, with NaN for what is missing and `attrs["units"]`."""
        return data_frame(self.columns, self.units)


@dataclass(frozen=True)
class Evidence:
    """Where to look to judge a check."""

    scan: str
    position: Point | None = None
    frame: int | None = None


@dataclass(frozen=True)
class Check:
    """A quality check. `fail` means that the headline result is unusable.

    `not-assessed` means that the check could not look: it is neither a pass nor a warning.
    """

    name: str
    status: Status
    message: str
    evidence: Evidence | None = None
    id: str = field(default="", kw_only=True)
    """The stable code in results.json; by default the name, in lower case with hyphens.

    Give it where the name varies, and keep the old one when a check is renamed.
    """

    def __post_init__(self) -> None:
        if not self.id:
            object.__setattr__(self, "id", check_id(self.name))

    def of_scan(self, label: str) -> Self:
        """The check named for one of several scans, as in "Rest: motion". Its `id` stays."""
        name = self.name if self.name[:2].isupper() else self.name[:1].lower() + self.name[1:]
        return replace(self, name=f"{label}: {name}")

    @property
    def title(self) -> str:
        """The name with a capital initial."""
        return self.name[:1].upper() + self.name[1:]


def check_id(name: str) -> str:
    """The code that a check of this name has unless it is given another."""
    return "-".join(re.findall(r"[a-z0-9]+", name.lower()))


def graded(value: float, warn_above: float, fail_above: float = math.inf) -> Status:
    """The status of a value for which lower is better. NaN fails."""
    return "pass" if value <= warn_above else "warn" if value <= fail_above else "fail"


@dataclass(frozen=True)
class Conclusion:
    """What a study shows of the patient. Checks, by contrast, are about the study's quality."""

    verdict: Verdict
    headline: str
    """One short line that begins with the verdict in words, without a full stop."""
    impression: str
    """Drafted lines, which stand until the reader writes their own."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Brief, Plottable):
    """Everything an analysis writes. A workflow subclasses it to add what its panel shows."""

    maps: tuple[ParameterMap, ...] = ()
    labels: tuple[LabelMap, ...] = ()
    tables: tuple[Table, ...] = ()
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    """What a reader should know of every study of this kind, in sentences. A check, by contrast,
    is about this study."""
    methods: tuple[str, ...] = ()
    """What was done, in sentences for a paper that cite the bibliography. They hold no fitted
    value, so that a cohort's studies share them."""
    conclusion: Conclusion | None = None
    """None for a workflow that only measures."""
    headline: Mapping[str, Cell] = field(default_factory=dict)
    """Goes at the top level of results.json."""
    edits: tuple[str, ...] = ()
    """The manual edits that shaped the result, in plain words."""
    sources: Mapping[str, str] = field(default_factory=dict)
    """The fingerprint of each input that is not a scan, such as a table, by what it supplied."""

    def __repr__(self) -> str:
        """Without messages or the headline's texts, which may name a file and so the patient."""
        named = {
            "FAILED": [check.id for check in self.checks if check.status == "fail"],
            "warnings": [check.id for check in self.checks if check.status == "warn"],
            "tables": [each.name for each in self.tables],
            "maps": [each.name for each in self.maps],
            "labels": [each.name for each in self.labels],
        }
        lists = [
            f"{title}: {join_names(names, MAX_NAMES)}" for title, names in named.items() if names
        ]
        return "\n  ".join([f"<{type(self).__name__}", *self._main_lines(), *lists]) + ">"

    def _main_lines(self) -> list[str]:
        values = [
            f"{n} {format_number(v)}" for n, v in self.headline.items() if not isinstance(v, str)
        ]
        lines = (self.conclusion.headline if self.conclusion else "", join_names(values, MAX_NAMES))
        return [line for line in lines if line]

    def to_frame(self, name: str = "") -> "DataFrame":
        """Return the table of that name, by default the first, as a pandas data frame."""
        return self.table(name or next((each.name for each in self.tables), "")).to_frame()

    @property
    def failed(self) -> bool:
        """Whether any check failed, which makes the headline result unusable."""
        return any(check.status == "fail" for check in self.checks)

    def map(self, name: str) -> ParameterMap:
        """The parametric map of that name; KeyError if there is none."""
        return _named(self.maps, name)

    def table(self, name: str) -> Table:
        """The table of that name; KeyError if there is none."""
        return _named(self.tables, name)


def _named(parts: Sequence[Part], name: str) -> Part:
    by_name = {each.name: each for each in parts}
    if name not in by_name:
        raise KeyError(f"{name!r} is not among: {', '.join(by_name) or 'none'}")
    return by_name[name]
