"""A study of tables alone, from opening to saving."""

import numpy as np
import pytest
from PyQt6.QtCore import QMimeData, QPointF, Qt, QUrl
from PyQt6.QtGui import QDropEvent, QGuiApplication
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QLabel

from support import toolbox as do
from support.window import press, type_in
from tracekin.app.gui.workflows.toolbox.opening import holds_blood
from tracekin.app.gui.workflows.toolbox.panel import parse_frames
from tracekin.core.base.errors import InputError
from tracekin.core.kinetics.models import MODELS
from tracekin.core.workflows.toolbox.measuring import MissingRegionsError


def shown(panel, name):
    return panel.parameters.table.rows[name][1].value


def use_model(panel, name):
    do.choose(panel.model, MODELS[name].title)


def test_dropped_curves_ask_for_blood_and_then_fit(window, user, picks, tmp_path):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(do.write_tacs(tmp_path / "tacs.tsv")))])
    drop = QDropEvent(
        QPointF(), Qt.DropAction.CopyAction, data, do.LEFT, Qt.KeyboardModifier.NoModifier
    )
    window.dropEvent(drop)
    user.wait(window)
    workspace, page = window.workspace, window.workspace.pages.currentWidget()
    assert not workspace.viewer.isVisible()
    assert not workspace.vois.isVisible()
    assert [each.name for each in page.plot.series] == ["Putamen"]
    assert "--" not in workspace.banner.text.text()

    picks.append(do.write_blood(tmp_path / "blood.tsv"))
    press(workspace.banner, "Load blood…")
    user.wait(window)
    assert shown(workspace.analysis.panel, "VT") == pytest.approx(8, rel=0.02)
    do.click_row(page.regions.view.tables[0], "Cortex")
    assert shown(workspace.analysis.panel, "VT") == pytest.approx(4, rel=0.02)
    assert [each.name for each in workspace.aif.series] == ["Blood"]


def test_it_saves_reopens_and_exports_without_its_files(window, user, tables, picks, tmp_path):
    do.click_point(do.page(window, "Fit").plot, "Putamen", 15)
    user.wait(window)
    before = window.session.result.table("parameters").columns["VT"]
    picks.append(tmp_path / "study.tracekin")
    window.menus.save.trigger()
    user.wait(window)
    window.menus.close.trigger()
    assert window.welcome.isVisible()
    for table in tmp_path.glob("*.tsv"):
        table.unlink()
    window.opener.open([tmp_path / "study.tracekin"])
    user.wait(window)
    assert window.session.result.table("parameters").columns["VT"] == before
    press(window.workspace.pages.currentWidget().filter.parentWidget(), "Copy table")
    assert QGuiApplication.clipboard().text().startswith("region\t")
    window.review.export(tmp_path / "out")
    user.wait(window)
    assert {"parameters.tsv", "report.pdf"} <= {each.name for each in (tmp_path / "out").iterdir()}


def test_a_scan_opened_after_tables_has_its_images_back(window, user, tables, scan):
    assert window.workspace.viewer.isVisible()
    assert not window.workspace.vois.parentWidget().isHidden()


def test_unclear_columns_are_assigned_in_the_preview(window, user, picks, tmp_path):
    def assign(dialog):
        press(dialog, "Use this table")
        assert dialog.isVisible()
        do.choose(dialog.roles["A"], "Sample time")
        do.choose(dialog.all_times, "s")
        do.choose(dialog.roles["B"], "Plasma")
        assert "states no unit" in dialog.problem.text()
        do.choose(dialog.all_units, "kBq/mL")
        type_in(dialog.forms[0].fields["injection_start"].editor, "soon")
        assert dialog.isVisible()
        press(dialog, "Use this table")

    window.opener.open([do.write_tacs(tmp_path / "tacs.tsv")])
    user.wait(window)
    panel, path = window.workspace.analysis.panel, do.write_blood(tmp_path / "lab.txt", "A", "B")
    picks += [path, path]
    for answer, count in (("Cancel", 0), (assign, 1)):
        user.will(answer)
        do.command(panel.inputs.button, "Blood data from files")
        user.wait(window)
        assert len(panel.state.setup.inputs) == count
    assert shown(panel, "VT") == pytest.approx(0.008, rel=0.2)


def test_curves_without_a_unit_are_settled_from_the_banner(window, user, tmp_path):
    def assign(dialog):
        do.choose(dialog.all_units, "Bq/mL")
        press(dialog, "Use this table")

    window.opener.open([do.write_tacs(tmp_path / "t.tsv", ""), do.write_blood(tmp_path / "b.tsv")])
    user.wait(window)
    assert window.session.result is None
    user.will(assign)
    press(window.workspace.banner, "Settle it…")
    user.wait(window)
    assert window.session.result.chosen.regions["Cortex"]["VT"] == pytest.approx(4, rel=0.02)


def test_frames_are_left_out_by_mouse_keys_and_list(window, user, tables):
    plot = do.page(window, "Fit").plot
    do.click_point(plot, "Putamen", 16)
    user.wait(window)
    assert not tables.state.fit.used[16]
    assert tables.frames.text() == "17"
    do.click_point(plot, "Left out", 16)
    user.wait(window)
    assert tables.state.fit.used.all()
    for key in (Qt.Key.Key_Right, Qt.Key.Key_Right, Qt.Key.Key_Delete):
        QTest.keyClick(plot, key)
    assert tables.state.setup.left_out_frames == (1,)
    do.tab(tables, "Settings")
    type_in(tables.frames, "3, 5-6")
    type_in(tables.frames, "99")
    assert "1 to 21" in tables.frames.problem.text()
    type_in(tables.form.fields["end"].editor, "60")
    do.choose(tables.form.fields["weights"].editor, "Frame duration")
    user.wait(window)
    assert np.flatnonzero(~tables.state.fit.used).tolist() == [2, 4, 5, 18, 19, 20]
    assert window.session.result.headline["weights"] == "duration"


@pytest.mark.parametrize("text", ["0", "4-2", "1.5", "two", "1-", "11"])
def test_a_bad_list_of_frames_is_refused(text):
    with pytest.raises(InputError):
        parse_frames(text, 10)


@pytest.mark.parametrize("model", ["logan", "patlak", "ma1"])
def test_t_star_follows_a_drag_as_one_undo_step(window, user, tables, model):
    use_model(tables, model)
    user.wait(window)
    plot, study = do.page(window, "Fit").plot, window.session.study
    first = int(tables.state.fit.used.argmax())
    start, end = point_of_frame(plot, first), point_of_frame(plot, 17)
    QTest.mousePress(plot.canvas.viewport(), do.LEFT, pos=start)
    do.move_pressed(plot.canvas.viewport(), end)
    user.wait(window)
    live = tables.state.fit
    assert live.used.argmax() == 17
    assert window.session.study is study
    QTest.mouseRelease(plot.canvas.viewport(), do.LEFT, pos=end)
    user.wait(window)
    headline = MODELS[model].headline
    assert tables.state.preview is None
    assert shown(tables, headline) == pytest.approx(live[headline])
    assert tables.t_star.editor.text() == "48"
    window.session.undo()
    assert window.session.study == study


def point_of_frame(plot, frame):
    return do.point_of(plot, "Putamen", frame)


def test_parameters_are_fixed_bounded_and_taken(window, user, tables):
    def control(name, answer):
        do.click_row(tables.parameters.table, name)
        user.will(answer)
        QTest.keyClick(tables.parameters.table, Qt.Key.Key_Return)
        user.wait(window)
        return tables.parameters.table.rows[name][-1].text

    def fix(dialog):
        type_in(dialog.value, "-1")
        assert "negative" in dialog.problem.text()
        type_in(dialog.value, "0,05")

    def take(dialog):
        dialog.ways["Taken from these regions"].click()
        press(dialog, "OK")
        assert dialog.problem.text() == "Tick at least one region."
        do.ticking("cortex")(dialog)

    assert control("vB", fix) == "fixed"
    assert shown(tables, "vB") == 0.05
    assert control("delay", take) == "taken"
    assert len({fit["delay"] for fit in window.session.result.chosen.regions.values()}) == 1
    assert control("K1", lambda dialog: type_in(dialog.high, "0.2")) == "at bound"
    k1 = do.page(window, "Fit").regions.view.tables[0].rows["Putamen"][3]
    assert (k1.text, k1.colour, k1.bold) == ("–", "warn", True)
    assert "bound" in k1.tip


def test_merged_regions_serve_as_the_reference(window, user, tables):
    user.will(do.ticking("cereb", "Cerebellum"))
    do.command(tables.regions.regions, "Merge regions")
    user.wait(window)
    assert tables.state.selected == "Cerebellum"
    assert [tables.model.findText(MODELS[name].title) for name in ("srtm", "tofts")] == [-1, -1]
    user.will(do.ticking("t cereb"))
    do.command(tables.regions.reference, "Choose regions")
    user.wait(window)
    use_model(tables, "logan-ref")
    user.wait(window)
    do.choose(tables.parameters.region, "Cortex")
    assert shown(tables, "BPnd") == pytest.approx(1, rel=0.08)
    assert not tables.inputs.isVisible()


def test_without_blood_the_banner_asks_for_a_reference(window, user, tmp_path):
    window.opener.open([do.write_tacs(tmp_path / "tacs.tsv")])
    user.wait(window)
    panel = window.workspace.analysis.panel
    use_model(panel, "mrtm")
    user.wait(window)
    user.will(do.ticking("t cereb"))
    press(window.workspace.banner, "Choose it…")
    user.wait(window)
    assert shown(panel, "BPnd") == pytest.approx(3, rel=0.1)
    assert panel.model.findText(MODELS["logan"].title) == -1
    assert panel.inputs.isVisible()


def test_regions_are_coupled_and_a_fit_is_probed(window, user, tables):
    do.tab(tables, "Settings")
    do.choose(tables.form.fields["couple"].editor, "VND and k4")
    do.tab(tables, "Model")
    user.wait(window)
    assert shown(tables, "VND") == pytest.approx(2, rel=0.01)
    page = do.page(window, "Stability")
    user.wait(window)
    assert [row[1].value for row in page.view.tables[0].rows.values()][-3:] == pytest.approx(
        [8] * 3, rel=0.02
    )
    use_model(tables, "ma1")
    user.wait(window)
    t_star = window.session.result.headline["t_star_min"]
    assert tables.t_star.editor.placeholderText() == f"automatic: {t_star:.3g}"
    assert len(page.view.plots) == len(page.view.tables) == 2
    use_model(tables, "spectral")
    user.wait(window)
    page = do.page(window, "Spectrum")
    user.wait(window)
    assert page.view.plots[0].series[1].y.sum() == pytest.approx(0.3, rel=0.1)


def test_models_are_compared_by_aic(window, user, tables):
    page = do.page(window, "Compare models")
    QTest.keyClick(page.boxes["1tcm"], Qt.Key.Key_Space)
    user.wait(window)
    (table,) = page.comparison.view.tables
    assert [row[6].text for row in table.rows.values()] == ["100%", "0%"]
    assert MODELS["1tcm"].citation in table.rows["1tcm"][0].tip
    assert [each.name for each in page.comparison.view.plots[0].series][:2] == ["2tcm", "1tcm"]
    assert page.boxes["patlak"].isVisible()
    assert not page.boxes["dce-patlak"].isVisible()
    assert not page.use.isEnabled()
    do.click_row(table, "1tcm")
    press(page, "Use the selected model")
    user.wait(window)
    assert list(window.session.result.fits) == ["1tcm", "2tcm"]


def test_the_table_of_regions_is_filtered_and_follows_the_selection(window, user, tables):
    page = do.page(window, "Fit")
    (table,) = page.regions.view.tables
    assert table.current == "Putamen"
    # Whether all twelve columns fit depends on the font; the headline and its error always do.
    assert sum(map(table.columnWidth, range(3))) <= table.viewport().width()
    window.resize(1920, 768)
    user.wait(window)
    assert not table.horizontalScrollBar().isVisible()
    assert tables.summary.text().startswith("Median VT 3.0")
    assert not tables.tabs.isTabVisible(tables.tabs.indexOf(tables.motion))
    do.choose(tables.parameters.region, "Cortex")
    user.wait(window)
    assert table.current == "Cortex"
    QTest.keyClicks(page.filter, "CEREB left")
    user.wait(window)
    assert list(table.rows) == ["Left cerebellum"]


def test_a_plug_in_that_was_left_out_is_named(window, user, tmp_path, monkeypatch):
    problem = "The model plug-in mine was left out."
    monkeypatch.setattr(type(MODELS), "problems", (problem,))
    window.opener.open([do.write_tacs(tmp_path / "tacs.tsv")])
    user.wait(window)
    labels = window.workspace.analysis.panel.findChildren(QLabel)
    assert problem in [each.text() for each in labels if each.isVisible()]


def test_blood_is_corrected_and_samples_left_out(window, user, tables):
    page = do.page(window, "Blood").blood
    (plasma,) = (each for each in page.amounts.series if each.name == "Plasma")
    assert not page.amounts.canvas.parts.span.isVisible()
    do.click_point(page.amounts, "Plasma", int(np.flatnonzero(plasma.x == 5400)[0]))
    user.wait(window)
    assert window.session.result.input.blood.measured[1] == 3600
    assert page.amounts.canvas.parts.span.getRegion()[0] == 3600
    assert [each.style for each in window.workspace.aif.series] == ["joined", "dashed"]
    do.command(tables.inputs.button, "Take back the samples")
    type_in(page.forms[0].fields["well_counter"].editor, "2")
    user.wait(window)
    assert shown(tables, "VT") == pytest.approx(4, rel=0.05)


def test_several_inputs_are_compared(window, user, tables):
    do.command(tables.inputs.button, "Population: Feng")
    user.wait(window)
    assert window.session.result is None
    type_in(
        tables.inputs.scale.fields["late_value"].editor, f"{do.PLASMA.at(do.TIMES.end[-1]):.1f}"
    )
    user.wait(window)
    assert shown(tables, "VT") == pytest.approx(8, rel=0.05)
    assert [each.name for each in window.workspace.aif.series] == ["Blood", "Feng (FDG)"]
    do.command(tables.inputs.button, "Use Blood")
    user.wait(window)
    assert window.session.result.input.name == "Blood"


def test_other_curves_do_not_inherit_the_blood_unasked(window, user, tables, picks, tmp_path):
    picks.append(do.write_tacs(tmp_path / "other.tsv"))
    user.will("Remove it")
    do.command(tables.regions.regions, "Load a table")
    user.wait(window)
    assert tables.state.setup.inputs == ()


def test_blood_alone_opens_nothing(window, user, tmp_path):
    user.will("OK")
    window.opener.open([do.write_blood(tmp_path / "input.tsv")])
    user.wait(window)
    assert "blood data" in user.read[0]
    assert window.session.study.is_empty


def test_public_tables_are_told_apart(public_data):
    studies, pmod = public_data / "studies", public_data / "formats" / "pmod-blood"
    scan = studies / "pbr28-kinfitr" / "kinfitr" / "cgyu_1"
    blood = [*scan.glob("*_*.tsv"), *pmod.glob("*/*.bld"), *pmod.glob("*/*.txt")]
    assert blood
    assert all(map(holds_blood, blood))
    assert not any(
        map(holds_blood, [scan / "tacs.tsv", studies / "pet-dynamic-slice" / "tacs.tsv"])
    )


def test_total_plasma_is_called_the_parent_on_the_blood_page(window, user, picks, tmp_path):
    tacs = do.write_tacs(tmp_path / "tacs.tsv")
    tacs.with_suffix(".json").write_text('{"TracerName": "PBR28"}')
    window.opener.open([tacs])
    user.wait(window)
    picks.append(do.write_blood(tmp_path / "blood.tsv", plasma="plasma_radioactivity [Bq/mL]"))
    press(window.workspace.banner, "Load blood…")
    user.wait(window)
    assert "PBR28 is metabolised" in window.workspace.banner.text.text()
    box = do.page(window, "Blood").blood.forms[1].fields["plasma_is_parent"].editor
    QTest.mouseClick(box, do.LEFT, pos=QPointF(8, box.height() / 2).toPoint())
    user.wait(window)
    assert shown(window.workspace.analysis.panel, "VT") == pytest.approx(8, rel=0.02)


def test_an_overlapping_frame_is_left_out_by_its_number(window, user, picks, tmp_path):
    starts = do.TIMES.start - 60 * (np.arange(len(do.TIMES)) == 20)
    columns = {"frame_start": starts, "frame_end": do.TIMES.end, "a [Bq/mL]": do.tissue_curves()[0]}
    window.opener.open(
        [do.write_columns(tmp_path / "t.tsv", columns), do.write_blood(tmp_path / "blood.tsv")]
    )
    user.wait(window)
    assert "Frames 20 and 21 overlap" in window.workspace.banner.text.text()
    panel = window.workspace.analysis.panel
    do.tab(panel, "Settings")
    type_in(panel.frames, "21")
    user.wait(window)
    do.tab(panel, "Model")
    assert shown(panel, "VT") == pytest.approx(8, rel=0.02)


def test_a_model_without_maps_asks_a_scan_for_labels(window, user, scan):
    use_model(scan, "2tcm-1k")
    user.wait(window)
    text = window.workspace.banner.text.text()
    assert "makes no maps" in text
    assert scan.remedy(MissingRegionsError("In any words."))[0] == "Load labels…"
