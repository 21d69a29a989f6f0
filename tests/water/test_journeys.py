"""A clinician's steps in the real window, with real mouse and key events."""

import re

import numpy as np
import pytest
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest

from support.water import small_phantom
from support.window import press, type_in
from tracekin.app.gui.viewer.scene import shown_image
from tracekin.app.render.polar import polar_point
from tracekin.core.analysis.display.images import MapImage, ScanImage
from tracekin.core.io.nifti import write_scan

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("water")
    for state, scan in small_phantom().scans.items():
        write_scan(scan, folder / f"{state}.nii")
    return [folder / "stress.nii", folder / "rest.nii"]


@pytest.fixture
def opened(window, user, files):
    """At the review step."""
    window.opener.open(files)
    user.wait(window)
    assert window.workspace.is_reading
    bar = window.workspace.page_bar.tabs
    images = window.workspace.pages.indexOf(window.workspace.images)
    QTest.mouseClick(bar, LEFT, pos=bar.tabRect(images).center())
    user.wait(window)
    return window


def panel(window):
    return window.workspace.analysis.panel


def page(window, user, title):
    window.workspace.show_page(title)
    user.wait(window)
    return window.workspace.pages.currentWidget()


def flows(window):
    return window.session.result.quantities["stress"].values


def test_a_role_changes_the_maps_and_undo_brings_them_back(opened, user):
    session, rows = opened.session, panel(opened).blood.editor.rows
    assert session.scan.title == "stress.nii"
    assert session.view.overlay == "stress_mbf"
    before = flows(opened)
    for row in [row for row in rows if row.role == "rv"]:
        QTest.mouseClick(row.buttons[None], LEFT)
    assert session.result is None
    user.wait(opened)
    assert not session.result.exams["stress"].model.rv_tac.any()
    assert flows(opened)[7] != pytest.approx(before[7], rel=0.02)
    assert session.result.edits == ("Stress: cluster roles chosen by hand.",)
    while session.history.undo_name:
        QTest.keyClick(opened, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    user.wait(opened)
    np.testing.assert_array_equal(flows(opened), before)


def test_new_blood_shows_in_a_provisional_map_until_the_result_replaces_it(opened, user):
    session, shown = opened.session, []

    def note():
        if maps := [each for each in session.overlays.images if each.name == "stress_mbf_all"]:
            shown.append((maps[0].title, maps[0].values, type(shown_image(session))))

    before = session.result.exams["stress"]
    session.overlays_changed.connect(note)
    for row in [row for row in panel(opened).blood.editor.rows if row.role == "rv"]:
        QTest.mouseClick(row.buttons[None], LEFT)
    user.wait(opened)
    (title, values, measured), (last_title, last_values, last_measured) = shown[0], shown[-1]
    assert (title, measured) == ("Stress MBF (provisional), all tissue", ScanImage)
    assert (last_title, last_measured) == ("Stress MBF, all tissue", MapImage)
    wall = before.wall.region.on(before.maps.box)
    new, old = (np.nanmean(abs(each - last_values)[wall]) for each in (values, before.maps.mbf))
    assert new < old / 3


def test_a_selected_cluster_is_overlaid_and_becomes_a_voi(opened, user):
    clusters, session = panel(opened).blood, opened.session
    row = next(row for row in clusters.editor.rows if row.role == "arterial")
    QTest.mouseClick(row, LEFT, pos=QPoint(20, 20))
    shown = session.view.scan, session.view.overlay
    share = next(each for each in session.overlays.images if (each.scan, each.name) == shown)
    assert share.title == f"Cluster {row.index + 1} (left heart, aorta)"
    press(clusters, "Make VOI")
    user.wait(opened)
    assert session.result.exams["stress"].blood.idif.arterial_region == row.cluster.region


def test_the_count_and_restart_cluster_again(opened, user):
    clusters = panel(opened).blood
    type_in(clusters.form.fields["clusters"].editor, "5")
    press(clusters, "Restart")
    user.wait(opened)
    assert len(clusters.editor.rows) == 5
    assert opened.session.result.setup.settings.blood.seed == 1


def test_a_click_on_a_polar_map_goes_to_that_segment(opened, user):
    view, session = page(opened, user, "Findings").view, opened.session
    rest = next(each for each in view.widgets if each.accessibleName() == "Rest MBF")
    QTest.mouseClick(rest, LEFT, pos=polar_point(rest.discs()[0], 0.62, 270).toPoint())
    user.wait(opened)
    assert (view.tables[0].current, rest.plot.outlined) == ("9", (10,))
    assert session.scan.title == "rest.nii"
    voxel = session.scan.grid.nearest_voxel(session.view.position)
    assert small_phantom().truth["rest"].segments[voxel] == 10
    assert {trace.curve.name for trace in session.overlays.tissues} == {"10 Mid inferior"}


def test_a_click_on_a_row_goes_to_that_segment_in_the_scan_on_show(opened, user):
    table, session = page(opened, user, "Findings").view.tables[0], opened.session
    cell = table.visualRect(table.model().index(list(table.rows).index("3"), 0))
    QTest.mouseClick(table.viewport(), LEFT, pos=cell.center())
    assert session.scan.title == "stress.nii"
    voxel = session.scan.grid.nearest_voxel(session.view.position)
    assert small_phantom().truth["stress"].segments[voxel] == 4


def test_the_findings_offer_segment_values_and_the_details_of_the_fits(opened, user):
    view = page(opened, user, "Findings").view
    table, by_segment = view.choices
    assert view.blocks[0].continuous is None
    np.testing.assert_array_equal(view.blocks[0].segments, flows(opened)[:17])
    assert view.tables[0].model().titles[-1] == "Findings"
    QTest.mouseClick(by_segment.box, LEFT, pos=QPoint(6, by_segment.box.height() // 2))
    QTest.keyClick(table.chooser, Qt.Key.Key_Down)
    user.wait(opened)
    assert view.blocks[0].segments is None
    assert view.tables[0].model().titles[-2:] == ["Fitted MBF", "Coverage"]


def test_the_slices_line_up_and_fill_their_page(opened, user):
    view = page(opened, user, "Slices").view
    stress, rest, *long_axes = [each.row.views for each in view.widgets if hasattr(each, "row")]
    assert [each.x() for each in stress] == [each.x() for each in rest]
    assert len(long_axes) == 4
    assert sum(each.width() for each in stress) > 0.8 * view.width()


def test_a_comparison_that_needs_a_voi_says_so_and_keeps_its_choices(opened, user):
    view = page(opened, user, "Compare methods").view
    QTest.keyClick(view.choices[0].chooser, Qt.Key.Key_End)
    user.wait(opened)
    assert view.text.startswith("Draw a VOI")
    QTest.keyClick(view.choices[0].chooser, Qt.Key.Key_Home)
    user.wait(opened)
    assert len(view.plots) == 2


def test_dragging_the_base_redraws_the_polar_map_and_is_one_undo_step(opened, user):
    axes_page, session = page(opened, user, "Axes and wall"), opened.session
    view, before = axes_page.views["vertical"], session.result.ventricle.lv.axes
    picture, start = axes_page.polar.plot.continuous, view.handles()["Base"].toPoint()
    QTest.mousePress(view, LEFT, pos=start)
    QTest.mouseMove(view, start + QPoint(18, 0))
    user.wait(opened)
    assert not np.array_equal(axes_page.polar.plot.continuous, picture, equal_nan=True)
    QTest.mouseRelease(view, LEFT, pos=start + QPoint(18, 0))
    user.wait(opened)
    after = session.result.ventricle.lv.axes
    assert 4 < before.length - after.length < 20
    assert after.apex == pytest.approx(before.apex)
    assert len(session.history.past) == 1


def test_a_nudge_shows_in_the_views_and_can_be_compared_with_before(opened, user):
    motion, session = panel(opened).heart_motion, opened.session
    panel(opened).tabs.setCurrentWidget(motion)
    session.set_view(frame=20, summed=None)
    press(motion, "Superior")
    press(motion, "Superior")
    user.wait(opened)
    assert session.result.exams["stress"].blood.motion.displacement[20] == pytest.approx(2)
    acquired = session.study.scans[session.view.scan]
    assert session.scan is not acquired
    QTest.mouseClick(motion.before, LEFT, pos=QPoint(6, motion.before.height() // 2))
    assert session.scan is acquired


def test_swapping_the_scans_fails_a_check_and_the_comparison_follows(opened, user):
    assert re.search(r"ICC (0\.99|1\.000)", page(opened, user, "Compare methods").view.text)
    panel(opened).scans.swap.trigger()
    user.wait(opened)
    assert opened.session.result.failed
    assert opened.workspace.banner.isVisible()


def test_the_real_slice_offers_its_carotids_though_it_can_give_no_flow(window, user, public_data):
    window.opener.open([public_data / "studies/pet-dynamic-slice/slice_pet.nii.gz"])
    user.wait(window)
    chooser = window.workspace.analysis.chooser
    chooser.setCurrentIndex(chooser.findData("water"))
    chooser.activated.emit(chooser.currentIndex())
    user.wait(window)
    page(window, user, "Images")
    (arterial,) = [row.cluster for row in panel(window).blood.editor.rows if row.role == "arterial"]
    assert arterial.tac.argmax() <= 2
    assert arterial.region.count < 100
    assert window.session.problem.fact == "decay_corrected"
