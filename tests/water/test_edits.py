"""Edits by hand are judged against the images: bad ones are caught, and modest ones are not."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from scipy import ndimage

from support.retained import retained_phantom
from support.water import small_phantom
from tracekin.core.base.memo import Memo
from tracekin.core.cardiac.edits import compared_with_images, edited_wall_verdict
from tracekin.core.cardiac.segments import label_segments
from tracekin.core.cardiac.ventricle import wall_region
from tracekin.core.data.region import Region
from tracekin.core.data.voi import Voi
from tracekin.core.workflows.cardiac.analysis import provisional_maps
from tracekin.core.workflows.cardiac.inputs import blood_choice
from tracekin.core.workflows.cardiac.setup import Nudge
from tracekin.core.workflows.cardiac.workflow import WATER, water_study

MEMO = Memo()
LATERAL, ANTERIOR, APICAL = range(3)


@cache
def usual():
    study = water_study(stress=small_phantom().scans["stress"])
    return study, WATER.run(study, MEMO)


def with_setup(**changes):
    study, result = usual()
    return WATER.run(study.with_setup("water", replace(result.setup, **changes)), MEMO)


def with_voi(region, role):
    return WATER.run(usual()[0].with_voi(Voi("voi1", "stress", role, region, role)), MEMO)


def alarms(result):
    return {check.id: check.status for check in result.checks if check.status in ("warn", "fail")}


def with_axes(change):
    ventricle = usual()[1].ventricle
    return with_setup(axes=ventricle.edit(change(ventricle.lv.axes)))


def with_aorta(study, phantom):
    return study.with_voi(
        Voi("voi1", "stress", "Aorta", phantom.truth["stress"].aorta_voi, "arterial")
    )


@pytest.mark.parametrize("make", [small_phantom, partial(retained_phantom, "rubidium")])
def test_the_provisional_maps_of_new_blood_are_near_the_final_ones(make):
    study = water_study(stress=make().scans["stress"])
    last, drawn = WATER.run(study, MEMO), with_aorta(study, make())
    early = provisional_maps(drawn, last.setup, last, MEMO)["stress"].mbf
    final = WATER.run(drawn, MEMO).first
    ratios = (early / final.maps.mbf)[final.wall.region.on(final.maps.box)]
    assert np.nanmedian(abs(ratios - 1)) < 0.015


def test_there_is_no_provisional_map_where_the_last_wall_may_not_fit():
    study, last = usual()
    drawn, setup = with_aorta(study, small_phantom()), last.setup
    nudged = setup.with_exam("stress", replace(setup.stress, nudges=(Nudge(15, (0.0, 0.0, 2.0)),)))
    misled = with_voi(small_phantom().truth["stress"].rv_voi, "arterial")
    assert provisional_maps(study, setup, last, MEMO) == {}
    assert provisional_maps(drawn, nudged, last, MEMO) == {}
    assert provisional_maps(drawn, setup.with_settings(smoothing_mm=9.0), last, MEMO) == {}
    assert provisional_maps(drawn, setup, misled, MEMO) == {}


def test_clipped_values_are_still_seen_in_a_frame_that_was_moved():
    scan, result = small_phantom().scans["stress"], usual()[1]
    aif = result.first.blood.idif.aif
    clipped = replace(scan, voxels=np.minimum(scan.read(), np.float32(0.95 * aif.max())))
    study = water_study(stress=clipped)
    nudges = tuple(Nudge(frame, (1.5, 1.5, 1.5)) for frame in range(int(aif.argmax()) + 2))
    exam = replace(WATER.setup(study).stress, nudges=nudges)
    nudged = study.with_setup("water", WATER.setup(study).with_exam("stress", exam))
    (check,) = (each for each in WATER.run(nudged).checks if "saturation" in each.id)
    assert "clipped" in check.message


def moved(end, direction, mm):
    return lambda axes: getattr(axes, f"with_{end}")(
        getattr(axes, end) + mm * axes.directions[direction]
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda axes: axes.rotated(-15),
        lambda axes: axes.translated((3, 3, 3)),
        moved("apex", APICAL, 5),
        moved("base", APICAL, 5),
        moved("apex", ANTERIOR, 20),
    ],
    ids=["turned", "shifted", "apex", "base", "tilted 14 degrees"],
)
def test_a_modest_edit_of_the_axes_raises_nothing(change):
    assert alarms(with_axes(change)) == {}


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        (lambda axes: axes.rotated(30), "warn", "septum is turned"),
        (lambda axes: axes.rotated(60), "fail", "septum is turned"),
        (lambda axes: axes.rotated(135), "fail", "septum is turned"),
        (moved("apex", APICAL, 25), "fail", "outside the heart"),
        (moved("apex", APICAL, -25), "fail", "inside the cavity"),
        (moved("base", APICAL, 25), "fail", "leaves out"),
    ],
)
def test_axes_that_do_not_fit_the_images_are_caught(change, status, cause):
    (check,) = (each for each in with_axes(change).checks if each.id == "heart-axes")
    assert check.status == status
    assert cause in check.message


def test_an_apex_dragged_sideways_out_of_the_heart_fails():
    assert with_axes(moved("apex", LATERAL, 45)).failed


def test_erasing_the_lateral_wall_fails_and_lowers_the_coverage():
    wall = usual()[1].first.wall
    result = with_voi(wall.region - wall.part((5, 6, 11, 12, 16)), "wall")
    assert alarms(result)["edited-wall"] == "fail"
    lad, _, lcx, whole = result.first.regional.coverage[17:]
    assert (lcx, whole) == pytest.approx((0, 0.7), abs=0.06)
    assert lad > 0.9


def test_coverage_is_the_share_of_the_whole_segment():
    exam = usual()[1].first
    voxels = exam.wall.part((11,)).voxels()
    along = exam.wall.axes.to_heart(exam.maps.grid.to_world(voxels))[:, APICAL]
    erased = np.zeros(exam.maps.grid.shape, bool)
    erased[tuple(voxels[along > np.percentile(along, 30)].T)] = True
    result = with_voi(exam.wall.region - Region.of(erased), "wall")
    assert result.first.regional.coverage[10] == pytest.approx(0.35, abs=0.12)
    assert alarms(result) == {"edited-wall": "warn"}


def wall_where(keep):
    exam = usual()[1].first
    grid = exam.maps.grid
    along, _, radius = exam.wall.axes.to_cylinder(grid.positions(grid.box))
    return Region.of(keep(exam.wall.region.on(grid.box), along, radius))


@pytest.mark.parametrize(
    "keep",
    [
        lambda wall, along, radius: wall & (along > 6),
        lambda wall, along, radius: ndimage.binary_dilation(wall),
        lambda wall, along, radius: wall & ndimage.binary_erosion(wall | (radius < 25)),
    ],
    ids=["base trimmed", "a voxel thicker", "outer edge trimmed"],
)
def test_a_modest_edit_of_the_wall_raises_nothing(keep):
    result = with_voi(wall_where(keep), "wall")
    assert [check.status for check in result.checks if check.id == "edited-wall"] == ["pass"]
    assert not result.failed


@pytest.mark.parametrize(
    "keep",
    [
        lambda wall, along, radius: (radius < 12) & (along > 0) & (along < 60),
        lambda wall, along, radius: np.roll(wall, -9, axis=2),
        lambda wall, along, radius: wall | np.roll(wall, -9, axis=2),
    ],
    ids=["in the cavity", "in the liver", "grown into the liver"],
)
def test_a_wall_drawn_elsewhere_fails(keep):
    assert alarms(with_voi(wall_where(keep), "wall"))["edited-wall"] == "fail"


def test_a_ventricle_whose_wall_was_moved_is_judged_like_a_drawn_one():
    result = usual()[1]
    lv, images = result.ventricle.lv, result.first.maps.anatomy

    def status(mm):
        wider = replace(lv, shell=replace(lv.shell, middle=lv.shell.middle + mm))
        region = wall_region(wider, images.grid)
        labels = label_segments(images.grid, region, lv.axes)
        wall = replace(result.first.wall, region=region, labels=labels)
        return edited_wall_verdict(
            compared_with_images(wall, wall_region(lv, images.grid), images)
        )[0]

    assert [status(mm) for mm in (-5, 5, 15)] == ["pass", "pass", "fail"]


def test_swapped_cluster_roles_fail():
    result = usual()[1]
    blood, other = result.first.blood, {"arterial": "rv", "rv": "arterial", None: None}
    choice = blood_choice(blood.clusters, tuple(map(other.get, blood.roles)), blood.settings)
    assert with_setup(stress=replace(result.setup.stress, choice=choice)).failed


@pytest.mark.parametrize("place", ["rv", "wall", "lung"])
def test_an_arterial_voi_outside_arterial_blood_fails(place):
    truth, scan = small_phantom().truth["stress"], small_phantom().scans["stress"]
    values = ndimage.uniform_filter(scan.read(), (3, 3, 3, 1))
    # Lung peaks between the two sides of the heart, at a fraction of their height.
    peaks, times = values.max(axis=-1) / truth.arterial.max(), values.argmax(axis=-1)
    lung = (peaks > 0.1) & (peaks < 0.3) & (times < truth.arterial.argmax())
    regions = {"rv": truth.rv_voi, "wall": Region.of(truth.segments > 0), "lung": Region.of(lung)}
    assert with_voi(regions[place], "arterial").failed


@pytest.mark.parametrize(("mm", "status"), [(8, "warn"), (20, "fail")])
def test_a_nudge_is_judged_against_where_the_heart_was_found(mm, status):
    nudges = (Nudge(15, (0.0, 0.0, mm / 2)),) * 2
    result = with_setup(stress=replace(usual()[1].setup.stress, nudges=nudges))
    assert alarms(result)["motion"] == status
