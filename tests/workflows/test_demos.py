"""Every workflow's demo is sound, has no impossible value in a map, and is printed whole."""

import re

import numpy as np
import pytest
from PyQt6.QtGui import QFontInfo

from support.report import Printed
from tracekin.app.render.ink import font
from tracekin.app.report.document import report_pdf
from tracekin.core.base.progress import silent
from tracekin.core.data.quantities import impossible, physical_range
from tracekin.core.workflows.registry import REGISTRY, WORKFLOWS
from tracekin.core.workflows.views import Row, TableView

# These are linear in the frames, so noise may carry them just past a limit.
SIGNED_NOISE = {"ki", "mrglu", "ptf", "va", "vrv"}
# A new map needs a row in `PHYSICAL_RANGES`, or a place here.
WITHOUT_RANGE = {"r2", "at_bound", "auc", "t10", "delay", "residual"}
SECTIONS = {
    "water": ("Stress MBF", "Territories", "Flow in slices", "Blood curves", "Harms et al."),
    "fdg": ("Regions", "Inputs", "Where the blood was found"),
    "receptor": ("Maps (axial slice", "Spectrum", "Logan VT", "Wang, Szabo et al."),
    "lesions": ("maximum-intensity projections", "Volume", "mm (RAS)"),
    "dce": ("median (quartiles)", "Histograms", "Inputs compared", "Amini Farsani and Schmid"),
    "fit": ("Parameters ± standard error", "Fits Cortex"),
    "tacs": ("Regional curves", "kBq/mL"),
}


def quantity(name):
    return re.sub(r"^(rest|stress|logan|template)_|_(filtered|local)$", "", name)


@pytest.fixture(scope="module", params=REGISTRY)
def demo(request):
    workflow = WORKFLOWS[request.param]
    study = workflow.demo(silent)
    return workflow, study, workflow.run(study)


def test_the_demo_raises_no_warning_and_every_map_is_possible(demo):
    *_, result = demo
    assert [each.message for each in result.checks if each.status in ("warn", "fail")] == []
    maps = {each.name: each.values for each in result.maps}
    assert [n for n in map(quantity, maps) if not (physical_range(n) or n in WITHOUT_RANGE)] == []
    if {"ve", "vp"} <= maps.keys():
        maps["ve + vp"] = maps["ve"] + maps["vp"]
    wrong = {}
    for stem, values in maps.items():
        error = np.nanstd(values) if quantity(stem) in SIGNED_NOISE else 0.0
        if count := np.count_nonzero(impossible(quantity(stem), values, error)):
            wrong[stem] = count, np.nanmin(values), np.nanmax(values)
    assert wrong == {}


def tables_in(blocks):
    for block in blocks:
        if isinstance(block, Row):
            yield from tables_in(block.blocks)
        elif isinstance(block, TableView):
            yield block


def test_every_workflows_report_prints_its_sections_and_every_cell(demo):
    workflow, study, result = demo
    name = workflow.name
    printed = Printed(report_pdf(study, workflow, result))
    for words in (*SECTIONS.get(name, ()), "SIMULATED", "checks found", "Settings", "Impression"):
        assert words in printed.text
    for table in tables_in(workflow.views.report(study, result)):
        for cell in (cell for row in table.rows.values() for cell in row):
            assert printed.holds_wrapped(cell.text)
    if name == "water" and QFontInfo(font(8)).family() == "DejaVu Sans":  # Fonts differ in height.
        assert "Signature" in printed.pages[0]
    assert "the paper" not in printed.text.lower()
    assert printed.keeps_margins()
    assert min(map(printed.fill, range(len(printed.pages)))) > 0.25
