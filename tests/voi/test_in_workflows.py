"""Drawing in the main window, whose views may show a converted, corrected or registered scan."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtTest import QTest
from scipy import ndimage

from support import dce, fdg, lesions, receptor, toolbox, water
from support.drawing import GRID, small_scan
from support.viewer import click, drag, pane_of
from support.window import press
from tracekin.app.gui.editors.voi.toolbar import TOOLS
from tracekin.app.gui.session import PanelOverlays
from tracekin.app.gui.viewer.scene import shown_image
from tracekin.app.gui.voi_edits import add_voi
from tracekin.core.analysis.registration import transform_grid
from tracekin.core.data.region import Region
from tracekin.core.data.rigid import Rigid
from tracekin.core.phantoms.movement import Movement
from tracekin.core.study.view import ViewState
from tracekin.core.workflows.cardiac.workflow import water_study
from tracekin.core.workflows.dce.workflow import dce_study
from tracekin.core.workflows.fdg.workflow import fdg_study
from tracekin.core.workflows.lesions.workflow import lesion_study
from tracekin.core.workflows.receptor.workflow import receptor_study
from tracekin.core.workflows.toolbox.options import fit_study


def breast_study():
    case, phantom = dce.breast()
    return dce_study(
        phantom.scans["dce"], t10_map=phantom.scans["t10"], mask=case.tumour(), deformable=False
    )


def brain_study(**changes):
    phantom = receptor.small_phantom(**changes)
    return receptor_study(phantom.scan, [receptor.CASE.blood_table()], regions=phantom.regions)


STUDIES = {
    "water": lambda: water_study(stress=water.small_phantom().scans["stress"]),
    "fdg": lambda: fdg_study(fdg.small_head().scan, infusion_s=30.0),
    "receptor": brain_study,
    "lesions": lambda: lesion_study(lesions.phantom().scan, lesions.phantom().centres[:1]),
    "dce": breast_study,
    "fit": lambda: fit_study(
        toolbox.small_scan(), regions={"Putamen": Region.of(toolbox.quadrants() == 1)}, model="suv"
    ),
    "receptor moved": lambda: brain_study(movements=(Movement((6.0, 0.0, 4.0), 1200.0),)),
}
DERIVED = ("dce", "receptor moved")


class Hand:
    """Draws about the hottest voxel of the image on show, in sizes that are counted in voxels."""

    def __init__(self, window, user, case):
        self.window, self.user, self.session = window, user, window.session
        window.document.start(STUDIES[case](), ViewState(workflow=case.split()[0]), None, None)
        self.viewer, self.tools = window.workspace.viewer, window.workspace.tools
        self.wait()
        assert self.session.result, self.session.problem
        window.workspace.show_page("")
        image, grid = shown_image(self.session), self.session.scan.grid
        self.values = np.nan_to_num(image.read(grid.box), nan=-np.inf)
        inner = self.values[4:-4, 4:-4]
        self.voxel = tuple(np.add(np.unravel_index(inner.argmax(), inner.shape), (4, 4, 0)))
        self.spot, self.mm = grid.to_world(self.voxel), float(grid.spacing[0])
        self.offsets = np.moveaxis(grid.positions(grid.box) - self.spot, -1, 0) / self.mm
        self.session.set_view(position=tuple(self.spot), voi="")
        self.wait()

    def wait(self):
        self.user.wait(self.window)

    def key(self, key):
        pane_of(self.viewer).setFocus()
        QTest.keyClick(pane_of(self.viewer), key)

    def drag(self, *steps):
        drag(self.viewer, [self.spot + self.mm * np.array([x, y, 0]) for x, y in steps])

    def draw(self, tool, *steps):
        self.key(tool.info.shortcut)
        self.drag(*steps)
        self.key(Qt.Key.Key_Return)
        self.wait()

    def piece_above(self, share, reach):
        near = np.linalg.norm(self.offsets, axis=0) <= reach
        pieces = ndimage.label(near & (self.values >= share * self.values[self.voxel]))[0]
        return pieces == pieces[self.voxel]


@pytest.mark.parametrize("case", STUDIES)
def test_every_tool_draws_into_the_study_in_a_workflows_default_view(window, user, case):
    hand, session = Hand(window, user, case), window.session
    key, start, mm = session.view.scan, session.study, hand.mm
    if case in DERIVED:
        measured = session.overlays.plotted_scans.get(start.scans[key], session.scan)
        assert measured.voxels is not start.scans[key].voxels
    across = 4.6 * mm
    sizes = dict.fromkeys(("brush_mm", "circle_mm", "round_mm"), across)
    hand.tools.options.set(**sizes, slices=1, length_mm=mm, z_mm=mm, reach_mm=2.3 * mm)
    x, y, z = hand.offsets
    flat = abs(z) < 0.01
    disc, oblong = flat & (np.hypot(x, y) < 2.3), flat & (abs(x - 1) < 2.5) & (abs(y) < 1.5)
    gestures = {
        "Brush": ([(0, 0), (2, 0)], flat & (np.hypot(x - np.clip(x, 0, 2), y) < 2.3)),
        "Eraser": ([(0, 0)], oblong & ~disc),
        "Outline": ([(-1.5, -1.5), (3.5, -1.5), (3.5, 1.5), (-1.5, 1.5)], oblong),
        "Circles": ([(0, 0)], disc),
        "Sphere": ([(0, 0)], np.linalg.norm(hand.offsets, axis=0) < 2.3),
        "Box": ([(-1.5, -1.5), (3.5, 1.5)], oblong),
        "Cylinder": ([(0, 0)], disc),
        "Threshold": ([(0, 0)], hand.piece_above(0.5, 2.3)),
        "Isocontour": ([(0, 0)], hand.piece_above(0.5, 2.3)),
    }
    wrong = []
    for tool in TOOLS:
        steps, expected = gestures[tool.info.title]
        if tool.erases:
            add_voi(session, region=Region.of(oblong))
        hand.draw(tool, *steps)
        drawn = [(voi.scan, voi.region) for voi in session.study.vois[len(start.vois) :]]
        if drawn != [(key, Region.of(expected))]:
            wrong.append(tool.info.title)
        while session.history.past:
            session.undo()
        session.set_view(position=tuple(hand.spot))
        hand.wait()
    assert not wrong


def test_an_artery_is_drawn_plotted_and_measured_in_concentration(window, user):
    hand, session, workspace = Hand(window, user, "dce"), window.session, window.workspace
    session.set_view(overlay="", summed=None, frame=session.scan.frame_count - 1)
    workspace.analysis.panel.tabs.setCurrentIndex(2)
    press(workspace.analysis.panel, "Draw one")
    hand.wait()
    hand.tools.options.set(round_mm=4.6 * hand.mm)
    hand.key("S")
    hand.drag((0, 0))
    hand.wait()
    inside = np.linalg.norm(hand.offsets, axis=0) < 2.3
    expected = session.result.conversion.scan.read()[inside].mean(axis=0)
    live = next(each for each in workspace.aif.series if each.name == "Arterial VOI")
    assert live.unit == "mM"
    assert live.y == pytest.approx(expected, abs=1e-4)
    hand.key(Qt.Key.Key_Return)
    hand.wait()
    (artery,) = (voi for voi in session.study.vois if voi.role == "arterial")
    assert artery.region == Region.of(inside)
    workspace.analysis.panel.signal.converted.click()
    session.set_view(summed=None)
    hand.wait()
    assert workspace.vois.statistics.of(artery).mean == pytest.approx(expected[-1], rel=1e-4)
    assert "drawn" in session.result.inputs


def test_a_click_counts_while_the_picture_of_a_corrected_scan_is_on_its_way(room):
    session, held = room.session, threading.Event()
    room.keys("B")
    session.workers.submit("hold", lambda _: held.wait(), bool, lane="view")
    try:
        session.show_overlays(PanelOverlays(corrected_scans={session.scan: small_scan()}))
        click(room.viewer, (0, 0, 0))
    finally:
        held.set()
    assert room.steps == ["Brush in VOI 1"]


def test_vois_of_a_registered_scan_go_where_it_is_shown_and_files_keep_its_own_place(
    room, picks, tmp_path
):
    session = room.session
    room.open(mr := small_scan(), small_scan())
    placed = replace(mr, grid=transform_grid(GRID, Rigid((10.0, 0.0, 0.0))))
    session.show_overlays(PanelOverlays(corrected_scans={mr: placed}))
    room.settle()
    room.keys("B")
    room.type_option("brush_mm", "1")
    click(room.viewer, (10, 4, 0))
    own, shown = (
        Region.of(np.ones((1, 1, 1), bool), GRID.nearest_voxel((x, 4, 0))) for x in (0, 10)
    )
    assert room.vois[0].region == own
    room.push("Go to")
    assert session.view.position == pytest.approx((10, 4, 0))
    room.push("Import, copy and export", "Copy to scan", "scan")
    assert (room.vois[1].scan, room.vois[1].region) == ("scan2", shown)
    picks += [tmp_path / "vois.nii.gz"] * 2
    room.push("Import, copy and export", "Export all")
    room.push("Import, copy and export", "Import")
    assert room.vois[2].region == own
