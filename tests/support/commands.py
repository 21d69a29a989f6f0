"""Every analysis command, with a small phantom and the other files that it needs."""

import io
import json
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np

from support import dce, fdg, receptor, toolbox, water
from tracekin.app.cli.main import main
from tracekin.core.data.region import Region
from tracekin.core.data.scan import Scan
from tracekin.core.io.masks import write_regions
from tracekin.core.io.nifti import write_scan
from tracekin.core.phantoms import tumours


@dataclass(frozen=True)
class Case:
    words: str
    """The command line, with {scan}, {labels} and {blood} for the files."""
    scan: Scan
    regions: dict[str, Region] = field(default_factory=dict)
    write_blood: Callable[[Path], object] | None = None

    def write(self, folder, scan="scan.nii", labels="labels.nii", blood="blood.tsv"):
        """The command line, but for its output."""
        folder.mkdir(parents=True, exist_ok=True)
        paths = {"scan": folder / scan, "labels": folder / labels, "blood": folder / blood}
        if not paths["scan"].exists():
            write_scan(self.scan, paths["scan"])
        if self.regions:
            write_regions(paths["labels"], self.scan.grid, self.regions)
        if self.write_blood:
            self.write_blood(paths["blood"])
        return [word.format(**paths) for word in self.words.split()]


def _mbf():
    return Case("mbf --rest {scan}", water.small_phantom().scans["rest"])


def _toolbox(words):
    regions = {name: Region.of(toolbox.quadrants() == n) for n, name in enumerate(toolbox.TRUTH, 1)}
    return Case(words, toolbox.small_scan(), regions, toolbox.write_blood)


def _fdg():
    head = fdg.small_head()
    words = "fdg {scan} --regions {labels} --input {blood} --no-motion-correction"
    return Case(words, head.scan, dict(head.regions), partial(fdg.write_blood, plasma=head.plasma))


def _receptor():
    head, (times, parent, blood) = receptor.small_phantom(), receptor.CASE.blood_table().columns
    columns = {"time [s]": times, "parent plasma [Bq/mL]": parent, "whole blood [Bq/mL]": blood}
    write = partial(
        toolbox.write_columns, columns={k: np.array(c.values) for k, c in columns.items()}
    )
    words = "receptor {scan} --regions {labels} --input {blood} --no-motion-correction"
    return Case(words, head.scan, dict(head.regions), write)


def _tumours(words):
    chest = tumours.simulate(tumours.TumourCase(spacing=(6.0, 6.0, 6.0), noise=0.2))
    lesions = {"large": chest.lesions[0], "small": chest.lesions[1]}
    return Case(words, chest.scan, chest.tissues if words.startswith("classes") else lesions)


def _dce():
    case, phantom = dce.breast()
    words = "dce {scan} --t10 1.4 --regions {labels} --aif {blood} --no-deformable"
    return Case(words, phantom.scans["dce"], {"Tumour": case.tumour()}, dce.write_input)


_MAKERS = {
    "mbf": _mbf,
    "tacs": partial(_toolbox, "tacs {scan} --regions {labels}"),
    "fit": partial(_toolbox, "fit {scan} --regions {labels} --input {blood} --model logan"),
    "fdg": _fdg,
    "receptor": _receptor,
    "lesions": partial(_tumours, "lesions {scan} --mask {labels}"),
    "dce": _dce,
    "classes": partial(_tumours, "classes --study {scan} {labels}"),
}
ANALYSES = [name for name in _MAKERS if name != "classes"]


@cache
def case(name):
    return _MAKERS[name]()


def tracekin(*words):
    """The exit status, and all that was printed."""
    text = io.StringIO()
    with redirect_stdout(text), redirect_stderr(text):
        return main([str(word) for word in words]), text.getvalue()


def summary(folder):
    return json.loads((folder / "results.json").read_bytes())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
