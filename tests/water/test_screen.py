"""Reading a heart: the summary, the pages beside it and the colour scale."""

from dataclasses import replace

import numpy as np
import pytest
from PyQt6.QtCore import QPoint, QPointF, Qt
from PyQt6.QtGui import QWheelEvent
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

from support.heart import MEMO, open_heart, tabs, turn_to
from support.water import small_phantom
from support.window import press, type_in
from tracekin.app.gui.viewer.scene import chosen_overlays
from tracekin.app.gui.workflows.painted_blocks import PolarBlock
from tracekin.app.render.colours import coloured
from tracekin.app.render.polar import polar_point
from tracekin.core.analysis.display.isolines import isolines
from tracekin.core.cardiac.segments import CELL_SEGMENTS
from tracekin.core.data.region import Region
from tracekin.core.io.nifti import write_scan
from tracekin.core.io.scans import read_scan
from tracekin.core.phantoms.thorax import Heart
from tracekin.core.study.file import open_study, save_study
from tracekin.core.study.study import Study
from tracekin.core.workflows.cardiac.pages.scales import colouring
from tracekin.core.workflows.cardiac.pages.slices import slice_rows
from tracekin.core.workflows.cardiac.workflow import WATER, water_study
from tracekin.core.workflows.registry import SETUP_TYPES
from tracekin.core.workflows.views import Card, PolarPlot, Row, SliceRow

LEFT, Key = Qt.MouseButton.LeftButton, Qt.Key


@pytest.fixture(scope="module")
def analysed():
    study = water_study(**small_phantom().scans)
    return study, WATER.run(study, MEMO)


@pytest.fixture
def heart(window, user, analysed):
    return open_heart(window, user, analysed[0])


def named(page, name):
    return next(each for each in page.view.widgets if each.accessibleName() == name)


def open_docks(window):
    return {dock.windowTitle() for dock in window.workspace.docks if not dock.isHidden()}


def is_blue(colour):
    return colour[2] > colour[0] + 60


def assert_fits(page):
    assert not page.cover.isVisible()
    assert not page.scroller.horizontalScrollBar().maximum()
    assert not any(table.horizontalScrollBar().maximum() for table in page.view.tables)


def test_isolines_of_a_cone_are_its_circle():
    rows, columns = np.indices((40, 40)) + 0.5
    ends = isolines(np.hypot(columns - 22, rows - 17), 10.2).reshape(-1, 2, 2)
    np.testing.assert_allclose(np.linalg.norm(ends - (22, 17), axis=-1), 10.2, atol=0.02)
    length = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=-1).sum()
    assert length == pytest.approx(2 * np.pi * 10.2, rel=0.005)


@pytest.mark.parametrize(("cutoff", "maximum"), [(2.3, None), (1.8, None), (2.3, 12.0)])
def test_the_colours_turn_at_the_cut_off_whatever_the_maximum(analysed, cutoff, maximum):
    study, result = analysed
    result = replace(result, setup=result.setup.with_settings(stress_cutoff=cutoff))
    scale = colouring(study.with_scale(maximum=maximum), result, "stress")
    low, high = coloured([0.75 * cutoff, 1.6 * cutoff], scale.window, scale.table).astype(int)
    assert is_blue(low)
    assert high[0] > high[2] + 60
    assert scale.cutoff == cutoff
    assert scale.window == (0, maximum or {2.3: 5, 1.8: 4}[cutoff])


@pytest.mark.parametrize("classes", [(), [("", "#000000"), ("", "#ffffff")]])
@pytest.mark.parametrize(
    ("segment", "x", "y"), [(1, 0.5, 0.06), (14, 0.32, 0.5), (17, 0.5, 0.5), (4, 0.5, 0.94)]
)
def test_a_continuous_map_has_anterior_up_and_the_septum_left(qapp, classes, segment, x, y):
    cells = (segment == CELL_SEGMENTS) * 1.0
    block = PolarBlock(PolarPlot("", "", (0, 1), cells, colour_table="grey", classes=classes))
    block.resize(200, 240)
    picture, (disc,) = block.grab().toImage(), block.discs()
    place = disc.topLeft() + QPointF(x, y) * disc.width()
    assert picture.pixelColor(place.toPoint()).name() == "#ffffff"
    assert picture.pixelColor(polar_point(disc, 0.62, 330).toPoint()).name() == "#000000"


def test_slices_colour_the_defect_and_leave_the_rv_and_the_liver_grey(analysed):
    stress, _ = slice_rows(*analysed, [("short", 5)], contours=True)
    image = stress.slices[0]
    (grey, flow), wall = image.layers, image.contours[0].mask > 0.5
    rows, columns = np.indices(wall.shape)
    above = rows < rows[wall].mean()
    assert np.median(flow.values[wall & above]) < 2.3 < np.median(flow.values[wall & ~above])
    assert np.median(flow.opacity[wall]) > 0.8
    for beside in (columns < columns[wall].min() - 6, rows > rows[wall].max() + 6):
        assert flow.opacity[beside].max() < 0.05
        assert grey.values[beside].max() > 0.2


def test_long_axis_slices_hold_the_whole_of_a_dilated_ventricle():
    dilated = Heart(base=(0.0, -16.0, 10.0), cavity_length=118.0, cavity_radius=30.0)
    study = water_study(stress=small_phantom(states=("stress",), heart=dilated).scans["stress"])
    result = WATER.run(study)
    assert result.ventricle.lv.axes.length > 115
    (row,) = slice_rows(study, result, [("horizontal", 4), ("vertical", 4)], contours=True)
    for image in row.slices:
        wall = image.contours[0].mask > 0.5
        assert wall.sum() == wall[1:-1, 1:-1].sum() > 0


def test_all_tissue_colours_the_liver_too(heart, user):
    page = turn_to(heart, user, "Slices")

    def coloured_share():
        row = next(each for each in page.view.blocks if isinstance(each, SliceRow))
        return (row.slices[-1].layers[1].opacity[-12:] > 0.5).mean()

    assert coloured_share() == 0
    box = next(each.box for each in page.view.choices if each.box.text() == "All tissue")
    QTest.mouseClick(box, LEFT, pos=QPoint(8, box.height() // 2))
    user.wait(heart)
    assert coloured_share() > 0.3


def test_a_scans_tab_leads_from_a_reading_page_to_its_images(heart, user):
    bar = heart.header.scans
    for index in (bar.currentIndex(), 1 - bar.currentIndex()):
        turn_to(heart, user, "Summary")
        assert bar.property("tone") == "muted"
        QTest.mouseClick(bar, LEFT, pos=bar.tabRect(index).center())
        user.wait(heart)
        assert heart.workspace.viewer.isVisible()
        assert (heart.session.view.scan, bar.property("tone")) == (("rest", "stress")[index], "")


def test_a_value_that_is_still_being_typed_is_not_lost_by_signing(heart, user):
    editor = turn_to(heart, user, "Findings").fields["rest_heart_rate"].editor
    editor.setFocus()
    QTest.keyClicks(editor, "72")
    heart.review.reader.set_name("READER")
    heart.review.accept(at_once=True)
    user.wait(heart)
    assert heart.session.result.setup.vitals.rest_heart_rate == 72
    assert not heart.session.study.acceptance  # The new results must be seen first.


def test_a_warning_about_another_scan_stops_the_one_key_and_hides_its_name(window, user, analysed):
    doubts = ("doe-jane.nii may be mirrored.",)
    other = replace(analysed[0].scans["rest"], title="doe-jane.nii", doubts=doubts)
    open_heart(window, user, analysed[0].with_scan("other", other))
    listing = window.workspace.checks.list
    assert "doe-jane.nii may be mirrored" in listing.item(0).text()
    window.menus.hide_patient.trigger()
    assert "doe-jane" not in listing.item(0).text().lower()

    def read(dialog):
        assert dialog.warnings.item(0).text() == "Warning · Scan 3\nScan 3 may be mirrored."
        dialog.reject()

    window.review.reader.set_name("READER")
    user.will(read)
    window.review.accept(at_once=True)
    user.wait(window)
    window.menus.hide_patient.trigger()
    assert not window.session.study.acceptance


def test_a_heart_opens_on_its_answer_and_the_review_is_one_click_away(window, user, analysed):
    session, workspace = window.session, window.build_workspace()
    session.open(analysed[0], memo=MEMO)
    session.use_workflow(WATER)
    summary = workspace.pages.currentWidget()
    assert summary.cover.text().startswith("Analysing…")
    user.wait(window)
    assert list(tabs(window))[:4] == ["Summary", "Findings", "Slices", "Flow capacity"]
    assert summary.view.text.startswith(session.result.conclusion.headline)
    cards = {each.title: each for each in summary.view.blocks if isinstance(each, Card)}
    assert [each.verdict for each in cards.values()] == ["Abnormal", "Normal", "Normal"]
    assert cards["LAD"].figures[0][1].value == pytest.approx(0.45 * 3.4, rel=0.2)
    assert cards["LAD"].figures[0][::2] == ("Stress MBF in defect", "mL/min/g")
    assert [each.style for each in summary.view.plots[0].series] == ["joined", "dashed"] * 2
    assert open_docks(window) == {"Quality checks", "Impression"}
    assert not workspace.checks.list.verticalScrollBar().maximum()
    assert_fits(summary)
    assert not summary.scroller.verticalScrollBar().maximum()
    polar = named(summary, "Stress MBF")
    picture, (disc,) = polar.grab().toImage(), polar.discs()
    defect, sound = (
        picture.pixelColor(polar_point(disc, 0.6, degrees).toPoint()).getRgb()
        for degrees in (135, 315)
    )
    assert (is_blue(defect), is_blue(sound)) == (True, False)
    between = [polar_point(disc, radius, 95).toPoint() for radius in np.linspace(0.6, 0.98, 60)]
    assert max(min(picture.pixelColor(each).getRgb()) for each in between) > 200  # The contour.
    assert all(workspace.pages.widget(n).view.blocks for n in (1, 2, 3))  # Ahead of the click.

    turn_to(window, user, "Images")
    assert len(open_docks(window)) == len(workspace.docks)
    assert workspace.analysis.panel.blood.isVisible()
    assert workspace.impression.shown_text
    workspace.aif.parent().close()
    width = workspace.analysis.width()
    turn_to(window, user, "Summary")
    window.resize(1120, 768)  # What a worklist leaves.
    user.wait(window)
    user.wait(window)
    assert sum(isinstance(each, PolarPlot) for each in summary.view.blocks) == 3
    assert_fits(summary)
    assert not summary.scroller.verticalScrollBar().maximum()
    window.resize(1920, 1080)
    user.wait(window)
    assert polar.discs()[0].width() > 1.4 * disc.width()
    assert workspace.checks.height() == pytest.approx(workspace.checks.needed_height(), abs=10)
    QTest.mouseClick(workspace.checks.passed, LEFT)
    checks = workspace.checks.list
    item = next(checks.item(n) for n in range(checks.count()) if checks.item(n).toolTip())
    checks.scrollToItem(item)
    QTest.mouseClick(checks.viewport(), LEFT, pos=checks.visualItemRect(item).center())
    user.wait(window)
    assert workspace.viewer.isVisible()
    assert (workspace.aif.isVisible(), workspace.analysis.width()) == (False, width)


def test_what_is_out_of_sight_is_built_after_the_opening(window, user, analysed, qtbot):
    window.session.open(analysed[0], memo=MEMO)
    window.session.use_workflow(WATER)
    panel, pages = window.workspace.analysis.panel, window.workspace.pages
    assert (list(tabs(window)), panel.tabs.count()) == (["Summary", "Images"], 0)
    user.wait(window)
    assert list(tabs(window))[-3:] == ["Axes and wall", "Images", "Compare methods"]
    comparison = pages.widget(tabs(window)["Compare methods"])
    qtbot.waitUntil(lambda: bool(comparison.view.plots) and panel.tabs.count() == 4, timeout=30_000)
    assert pages.currentIndex() == tabs(window)["Summary"]
    qtbot.waitUntil(lambda: not window.workspace._preparing.isActive(), timeout=30_000)
    assert window.workspace.checks.width() == pytest.approx(0.24 * window.width(), abs=4)


def test_one_scale_serves_pages_overlay_and_report_and_ends_no_acceptance(heart, user):
    session, button = heart.session, heart.workspace.page_bar.control
    session.accept("A Reader")
    result, summary = session.result, heart.workspace.pages.currentWidget()
    assert named(summary, "Rest MBF").plot.window == (0, 2)
    button.popup.popup(button.mapToGlobal(QPoint()))
    QTest.keyClick(button.form.fields["rest_scale"].editor, Key.Key_Down)
    type_in(button.form.fields["maximum"].editor, "6.5")
    button.popup.close()
    user.wait(heart)
    assert session.result is result
    assert session.study.acceptance
    assert named(summary, "Rest MBF").plot.window == (0, 6.5)
    assert turn_to(heart, user, "Slices").view.blocks[-1].slices[0].layers[1].window == (0, 6.5)
    rows = [each for each in WATER.views.report(session.study, result) if isinstance(each, Row)]
    plots = [each for row in rows for each in row.blocks if isinstance(each, PolarPlot)]
    assert plots[0].window == plots[1].window == (0, 6.5)

    turn_to(heart, user, "Images")
    overlay, wall = chosen_overlays(session)[0], result.exams["stress"].wall.region
    assert 0.8 * wall.count < np.isfinite(overlay.values).sum() <= wall.count
    field = heart.workspace.viewer.colour_bars.bars[0].high
    assert field.text() == "6.5"
    type_in(field, "4")
    assert named(turn_to(heart, user, "Summary"), "Stress MBF").plot.window == (0, 4)


def test_the_scale_is_saved_with_the_study(tmp_path, analysed):
    write_scan(analysed[0].scans["rest"], tmp_path / "rest.nii")
    study = water_study(read_scan(tmp_path / "rest.nii")).with_scale(colour_table="hot", maximum=3)
    save_study(tmp_path / "a.tracekin", study)
    assert open_study(tmp_path / "a.tracekin", SETUP_TYPES)[0].scale == study.scale


def test_slices_scroll_by_wheel_and_keys_and_take_contours(heart, user):
    view = turn_to(heart, user, "Slices").view
    stress, rest = [each for each in view.widgets if hasattr(each, "row")][:2]

    def first():
        user.wait(heart)
        above, below = (view.blocks[view.widgets.index(each)].slices[0] for each in (stress, rest))
        assert above.letters == below.letters
        return above

    QTest.keyClick(heart.focusWidget(), Key.Key_Home)
    assert (first().letters[0], first().contours) == ("SA 1", [])
    at, none = QPointF(30, 30), Qt.KeyboardModifier.NoModifier
    turn = at, at, QPoint(), QPoint(0, -120), Qt.MouseButton.NoButton, none
    for _ in range(3):  # Faster than the slices are cut.
        QApplication.sendEvent(rest, QWheelEvent(*turn, Qt.ScrollPhase.NoScrollPhase, False))
    assert first().letters[0] == "SA 4"
    QTest.keyClick(stress, Key.Key_Left)
    assert first().letters[0] == "SA 3"
    box = view.choices[1].box
    QTest.mouseClick(box, LEFT, pos=QPoint(6, box.height() // 2))
    assert first().contours[0].mask.max() > 0.5
    small = stress.row.views[0].width()
    QTest.keyClick(view.choices[0].chooser, Key.Key_Down)
    user.wait(heart)
    assert stress.row.views[0].width() > 1.5 * small


def test_vitals_and_dominance_are_entered_beside_the_findings(heart, user):
    page = turn_to(heart, user, "Findings")
    assert "LAD: large reversible defect; segments 7, 8, 13, 14, 17" in page.view.text
    type_in(page.fields["rest_heart_rate"].editor, "80")
    type_in(page.fields["rest_systolic"].editor, "150")
    user.wait(heart)
    QTest.keyClick(page.view.choices[0].chooser, Key.Key_End)
    user.wait(heart)
    _, rest, corrected, *_ = page.view.tables[0].rows["20"]
    assert corrected.value == pytest.approx(rest.value * 10_000 / (80 * 150))
    before = page.view.blocks[0].territories
    QTest.keyClick(page.fields["dominance"].editor, Key.Key_Down)
    user.wait(heart)
    assert_fits(page)
    assert page.view.blocks[0].territories == heart.session.result.territories != before

    capacity = turn_to(heart, user, "Flow capacity")
    assert_fits(capacity)
    plot, scatter, table = capacity.view.blocks
    assert plot.classes[int(plot.continuous[0, 0])][0] in ("Moderate", "Severe")  # The apex.
    assert scatter.marks["LAD"][0] < scatter.marks["LCX"][0]
    assert sum(cell.value for cell in table.rows["LV"][1:]) == pytest.approx(1)


def test_a_lone_scan_has_no_capacity_and_a_refusal_leads_to_the_review(window, user, analysed):
    scan = analysed[0].scans["stress"]
    summary = open_heart(window, user, water_study(stress=scan)).workspace.pages.currentWidget()
    assert "Flow capacity" not in tabs(window)
    plots = [each.title for each in summary.view.blocks if isinstance(each, PolarPlot)]
    assert plots == ["Stress MBF", "By segment"]
    assert not summary.scroller.verticalScrollBar().maximum()

    summary = open_heart(
        window, user, water_study(scan, scan, rate_pressure=True)
    ).workspace.pages.widget(0)
    assert "needs the heart rate" in summary.cover.text()
    press(summary, "Review the images")
    assert window.workspace.viewer.isVisible()

    study = water_study(scan)
    study = study.with_setup(WATER.name, replace(WATER.setup(study), states_guessed=True))
    summary = open_heart(window, user, study).workspace.pages.currentWidget()
    user.will("Stress")
    press(summary, "Rest or stress…")
    user.wait(window)
    assert summary.view.text.startswith("Abnormal")


def test_the_layout_outlives_the_summary_and_empty_docks_give_way(heart, open_window, user):
    scan = heart.session.study.scans["rest"]
    turn_to(heart, user, "Images")
    heart.workspace.vois.parent().close()
    turn_to(heart, user, "Summary")
    heart.close_regardless()
    again = open_window()
    again.session.open(Study({"rest": scan}))
    user.wait(again)
    assert open_docks(again) == {"Analysis", "Tissue curves (TAC)", "Input curves (AIF)"}
    assert again.workspace.aif.height() < 50
    aorta = Region.of(np.ones((3, 3, 3), bool), (25, 25, 20))
    again.session.edit("Draw", again.session.study.with_blood_voi("rest", aorta))
    user.wait(again)
    assert again.workspace.aif.height() > 200


def test_the_reading_pages_do_not_squeeze_the_panel_beside_the_images(heart, window, user):
    window.workspace.show_page("")
    user.wait(window)
    assert window.workspace.analysis.width() >= 0.24 * window.width()


def test_the_docks_keep_their_widths_through_a_turn_to_any_page(heart, user):
    def widths():
        turn_to(heart, user, "Images")
        return heart.workspace.analysis.width(), heart.workspace.checks.width()

    before = widths()
    for title in tabs(heart):
        turn_to(heart, user, title)
        assert widths() == before, title
    turn_to(heart, user, "Findings")
    heart.workspace.restore_layout(heart.workspace.layout_state())
    assert widths() == before
