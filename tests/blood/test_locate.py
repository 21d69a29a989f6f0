from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.blood import stress_case
from tracekin.core.cardiac.tracers.water import WaterModel
from tracekin.core.data.grid import Box, Grid
from tracekin.core.data.region import Region
from tracekin.core.data.scan import CHUNK_VALUES, Scan
from tracekin.core.inputs.cardiac.first_pass import BlockLattice, locate_heart, sampled_planes
from tracekin.core.inputs.cardiac.idif import mean_idif
from tracekin.core.inputs.cardiac.saturation import first_pass_counts


class TotalBody:
    """A chest in a long body with decoys, made as it is read."""

    def __init__(self, chest, truth):
        self.chest, self.largest_read = chest, 0
        self.shape = (90, 60, 260, chest.frame_count)
        self.chest_box = chest.grid.box.shifted((17, 6, 150))
        model = WaterModel(chest.times, truth.arterial, truth.rv, np.ones(chest.frame_count))
        muscle, brain, kidney = model.tissue_tac([0.04, 0.6, 4.0])
        bladder = np.linspace(0, 2, chest.frame_count) * truth.arterial.max()
        kidney += 0.2 * truth.arterial
        self.curves = np.float32([muscle, brain, kidney, bladder, 50 * truth.rv, truth.arterial])
        self.labels = np.zeros(self.shape[:3], np.uint8)
        self.labels[30:60, 15:45, 228:252] = 1
        self.labels[25:37, 10:22, 110:134] = self.labels[53:65, 10:22, 110:134] = 2
        self.labels[37:53, 25:41, 40:56] = 3
        self.labels[84:87, 28:31, 90:200] = 4
        self.labels[43:48, 12:17, 60:150] = 5

    def __getitem__(self, index):
        box = Box.between([part.start for part in index[:3]], [part.stop for part in index[:3]])
        values = self.curves[:, index[3]][self.labels[box.slices]]
        if (shared := box & self.chest_box).size:
            inside = shared.shifted(np.negative(self.chest_box.start))
            values[shared.within(box)] = self.chest.read(inside, index[3])
        self.largest_read = max(self.largest_read, values.size)
        return values


def test_the_heart_is_found_in_a_total_body_scan_read_in_pieces():
    chest, truth = stress_case()
    body = TotalBody(chest, truth)
    box = locate_heart(Scan(Grid.centred(body.shape[:3], (4.5, 4.5, 4.5)), body, chest.details))
    heart = (Region.of(truth.segments > 0).box.padded(5) | truth.aorta_voi.box).shifted(
        body.chest_box.start
    )
    assert box & heart == heart
    assert max(box.shape) * 4.5 < 310
    assert body.largest_read <= CHUNK_VALUES


def test_thin_planes_give_the_same_box_and_the_same_activity_in_the_chest():
    scan, truth = stress_case()
    grid = Grid.centred(np.multiply(scan.grid.shape, (1, 1, 3)), scan.grid.spacing / (1, 1, 3))
    thick = replace(scan, grid=Grid.centred(scan.grid.shape, scan.grid.spacing))
    thin = replace(scan, grid=grid, voxels=np.asarray(scan.voxels).repeat(3, axis=2))
    assert len(sampled_planes(grid, grid.box)) == scan.grid.shape[2]
    corners = [each.grid.corners(locate_heart(each)) for each in (thick, thin)]
    assert corners[0] == pytest.approx(corners[1], abs=10)
    idif = mean_idif(scan, truth.aorta_voi, truth.rv_voi)
    idif = replace(idif, arterial_region=Region.of(np.ones(scan.grid.shape, bool)))
    totals = [first_pass_counts(each, idif).totals for each in (thick, thin)]
    assert totals[0] == pytest.approx(totals[1])


def test_a_plane_without_values_does_not_blank_its_neighbours():
    scan, _ = stress_case()
    values = scan.read().copy()
    values[:, :, ::2] = np.nan
    gapped, zeroed = (replace(scan, voxels=each) for each in (values, np.nan_to_num(values)))
    assert locate_heart(gapped) == locate_heart(zeroed)


def test_one_slice_is_kept_whole():
    scan = Scan(Grid.centred((200, 200, 1), (2, 2, 2)), np.ones((200, 200, 1, 5), np.float32))
    assert locate_heart(scan) == scan.grid.box


@pytest.mark.parametrize("fill", [0.0, np.nan, -1.0])
def test_a_blank_scan_still_gets_a_box(fill):
    scan, _ = stress_case()
    assert locate_heart(replace(scan, voxels=np.full(scan.voxels.shape, fill, np.float32))).size


@given(st.tuples(*[st.integers(1, 7)] * 3), st.tuples(*[st.integers(1, 3)] * 3))
def test_blocks_hold_the_means_of_their_voxels_also_at_the_far_faces(shape, step):
    values = np.random.default_rng(0).random((*shape, 2), np.float32)
    grid = Grid.centred(shape, (1, 2, 3))
    lattice = BlockLattice(grid, grid.box, step)
    means = lattice.read(Scan(grid, values))
    for block in np.ndindex(lattice.grid.shape):
        voxels = Box.between(np.multiply(block, step), np.multiply(np.add(block, 1), step))
        assert means[block] == pytest.approx(values[voxels.slices].mean(axis=(0, 1, 2)), rel=1e-5)
    assert lattice.upsample(means).shape == values.shape
