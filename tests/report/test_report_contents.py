"""What each workflow's report says, and whom it names."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PyQt6.QtCore import QRectF
from PyQt6.QtGui import QImage, QPainter

from support.report import Printed, pdf_of, workflow_of
from support.toolbox import small_scan, write_blood, write_tacs
from tracekin.app.render.colours import coloured
from tracekin.app.render.slices import draw_slice_row
from tracekin.app.report.document import report_pdf
from tracekin.core import FIT, Result, Study, fit_study, read_blood_tables, read_table
from tracekin.core.data.details import Identity
from tracekin.core.data.results import Check, ParameterMap, Table
from tracekin.core.workflows.blocks import with_error
from tracekin.core.workflows.map_slices import map_row_slices
from tracekin.core.workflows.toolbox.views import printed_parameters
from tracekin.core.workflows.views import Layer, MapRow, SliceImage, SliceRow


@pytest.mark.parametrize("anonymous", [False, True])
def test_a_report_of_tables_names_its_subject_tracer_and_files(anonymous, tmp_path):
    write_tacs(tacs := tmp_path / "sub-P017_tacs.tsv")
    write_blood(blood := tmp_path / "sub-P017_blood.tsv")
    tacs.with_suffix(".json").write_text(json.dumps({"TracerName": "DASB"}))
    study = fit_study(read_table(tacs, "tissue"), read_blood_tables([blood]), model="logan")
    printed = Printed(report_pdf(study, FIT, FIT.run(study), anonymous))
    assert "DASB" in printed.text
    if anonymous:
        assert "P017" not in printed.text
    else:
        assert all("Subject P017" in page for page in printed.pages)
        assert tacs.name in printed.text
        assert blood.name in printed.text


def fitted_tables(folder):
    write_tacs(tacs := folder / "sub-01_ses-blocked_tacs.tsv")
    write_blood(blood := folder / "sub-01_trc-MC1_blood.tsv")
    study = fit_study(read_table(tacs, "tissue"), read_blood_tables([blood]), model="2tcm")
    return study, FIT.run(study)


def test_two_sessions_of_a_subject_are_told_apart_and_any_table_may_name_the_tracer(tmp_path):
    study, result = fitted_tables(tmp_path)
    printed = Printed(report_pdf(study, FIT, result))
    assert all("Subject 01, session blocked" in page for page in printed.pages)
    assert "tracer not stated" not in printed.text
    assert "blocked" not in Printed(report_pdf(study, FIT, result, anonymous=True)).text


def test_the_two_tissue_model_fits_one_table_beside_long_names_with_vt_first(tmp_path):
    _, result = fitted_tables(tmp_path)
    fit = next(iter(result.chosen.regions.values()))
    estimates = {
        name: replace(each, optimum_se=0.55 * each.value) for name, each in fit.estimates.items()
    }
    estimates["VT"] = replace(estimates["VT"], optimum_se=2832.0)
    regions = {"ctx-lh-rostralanteriorcingulate": replace(fit, estimates=estimates)}
    text = Printed(pdf_of([printed_parameters(replace(result.chosen, regions=regions))])).text
    assert "Region VT 95% interval K1 k2" in text
    assert text.count("ctx-lh-rostralanteriorcingulate") == 1
    assert "±? marks a standard error" in text


@pytest.mark.parametrize(
    ("se", "text"), [(0.0163, "11.8 ± 0.016"), (2832.0, "11.8 ± 2832"), (np.nan, "11.8")]
)
def test_a_standard_error_is_written_out(se, text):
    assert with_error(11.8, se) == text


def test_failed_checks_are_capitalised_alike_in_the_banner():
    checks = (Check("motion", "fail", "It moved."), Check("Lost frames", "fail", "One is empty."))
    printed = Printed(report_pdf(Study(), workflow_of([]), Result(checks=checks)))
    assert "QUALITY CHECK FAILED: Motion; Lost frames." in printed.text


def test_a_note_is_printed_and_is_no_check():
    result = Result(checks=(Check("motion", "pass", "Still."),), notes=("Veins lag arteries.",))
    text = Printed(report_pdf(Study(), workflow_of([]), result)).text
    assert "Veins lag arteries." in text
    assert "1 of 1 checks" in text


def uniform_map(scan):
    values = np.full(scan.grid.shape, 0.5)
    return ParameterMap("k", "Uptake rate", "1/min", "scan", scan.grid, scan.grid.box, values)


def test_a_workflow_without_a_report_gets_its_maps_and_tables():
    name = "A-Very-Long-Family-Name-" * 4 + "^Given"
    scan = replace(small_scan(), identity=Identity(name, "ID123"))
    table = Table("voxel_values", {"voxel": list(range(9000, 9600))}, {"voxel": "index"})
    result = Result(maps=(uniform_map(scan),), tables=(table,))
    printed = Printed(report_pdf(Study({"scan": scan}), workflow_of(None), result))
    for words in ("Uptake rate", "1/min", "Voxel values", "index", "9499", "500 of 600 rows"):
        assert words in printed.text
    assert printed.reader.pages[0].images
    assert printed.holds_wrapped(name.replace("^", " ") + "· ID123")
    assert printed.keeps_margins()


@pytest.mark.parametrize(("doubts", "mark"), [((), ""), (("It states no orientation.",), "?")])
def test_sides_that_the_file_leaves_in_doubt_are_marked(doubts, mark):
    scan = replace(small_scan(), doubts=doubts)
    row = map_row_slices(Study({"scan": scan}), MapRow([uniform_map(scan)], (0.0, 0.0, 0.0)))
    assert row.slices[0].letters == (f"R{mark}", f"L{mark}")


def test_a_slice_is_painted_true_to_shape_where_it_is_said_to_lie():
    values = np.array([[0.2, 0.4], [0.6, 0.8]])
    row = SliceRow([SliceImage([Layer(values, (0, 1), "viridis")], pixel_mm=(1.0, 3.0))] * 2)
    image = QImage(400, 200, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        left, right = draw_slice_row(painter, QRectF(0, 0, 400, 200), row)
    assert left.right() < right.left()
    assert right.height() == pytest.approx(3 * right.width())
    top_right = (right.center() + right.topRight()) / 2
    found = image.pixelColor(top_right.toPoint()).getRgb()
    assert list(found) == coloured([0.4], (0, 1), "viridis")[0].tolist()
