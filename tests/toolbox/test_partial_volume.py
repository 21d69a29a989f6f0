"""The geometric transfer matrix, against closed forms and the blurred head."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, stats

from support.toolbox import sharp_demo, write_blood, write_tacs
from tracekin.app.cli.main import main
from tracekin.core.analysis.partial_volume import transfer_matrix
from tracekin.core.base.progress import silent
from tracekin.core.data.details import ScanDetails
from tracekin.core.data.grid import FWHM_PER_SIGMA, Grid
from tracekin.core.data.region import Region
from tracekin.core.data.voi import Voi
from tracekin.core.io.masks import write_regions
from tracekin.core.phantoms import two_tissue
from tracekin.core.workflows.toolbox.setup import ReferenceRegion, RegionMerge
from tracekin.core.workflows.toolbox.views import regions_page
from tracekin.core.workflows.toolbox.workflow import DEMO_KEY, FIT

VT = {"Cortex": 4.0, "White matter": 8 / 3, "Striatum": 8.0}


def demo(model="2tcm", **changes):
    study = FIT.demo(silent)
    settings = FIT.setup(study).settings.changed(model=model, maps=False, motion_correction=False)
    return study.with_setup(FIT.name, replace(FIT.setup(study), settings=settings, **changes))


def column(result, name):
    table = result.table("parameters").columns
    return dict(zip(table["region"], table[name], strict=True))


def test_a_slabs_recovery_is_the_closed_form():
    grid, mask = Grid.centred((120, 2, 2), (0.5, 3.0, 3.0)), np.zeros((120, 2, 2), bool)
    mask[52:68] = True
    ratio = 8 / (6 / FWHM_PER_SIGMA)
    spilt = 2 * stats.norm.sf(ratio) + 2 * (stats.norm.pdf(0) - stats.norm.pdf(ratio)) / ratio
    slab = Region.of(mask)
    assert transfer_matrix(grid, [slab], 6.0).recovery(slab) == pytest.approx(1 - spilt, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_overlapping_regions_are_recovered_from_unlike_surroundings(seed):
    rng, grid = np.random.default_rng(seed), Grid.centred((60, 24, 16), (2.0, 2.5, 3.5))
    truth, masks = np.ones(grid.shape), np.zeros((3, *grid.shape), bool)
    truth[30:] = 3
    for mask, x in zip(masks, (8, 11, 45), strict=True):
        y, z = rng.integers(6, 10), rng.integers(0, 6)
        mask[x : x + 5, y : y + 6, z : z + 4] = True
        truth[mask] += rng.uniform(2, 8)
    image = ndimage.gaussian_filter(truth, grid.sigma_voxels(7.0), mode="reflect")
    regions = [Region.of(mask) for mask in masks]
    matrix = transfer_matrix(grid, regions, 7.0)
    found = matrix.corrected(np.array([[image[part.on(grid.box)].mean()] for part in matrix.parts]))
    for mask, region in zip(masks, regions, strict=True):
        assert image[mask].mean() < 0.9 * truth[mask].mean()
        assert matrix.shares(region) @ found == pytest.approx(truth[mask].mean(), rel=0.02)


def test_the_blurred_heads_regions_are_recovered_within_two_percent():
    merges = (RegionMerge("Grey", ("Cortex", "Striatum")),)
    result = FIT.run(study := demo(regions=replace(FIT.setup(demo()).regions, merges=merges)))
    seconds = two_tissue.FRAMES.duration
    for name, truth in zip(two_tissue.REGIONS, two_tissue.true_tacs(), strict=False):
        corrected = result.table("measured_pvc").columns[name]
        assert corrected @ seconds == pytest.approx(truth @ seconds, rel=0.02)
    assert len(repr(result.corrected)) < 100
    corrected = column(result, "VT_pvc")
    assert {name: corrected[name] for name in VT} == pytest.approx(VT, rel=0.02)
    assert corrected["Cortex"] < corrected["Grey"] < corrected["Striatum"]
    assert column(result, "VT")["Striatum"] < 0.85 * VT["Striatum"]
    (shown,) = regions_page(study, result, {})
    cells = dict(zip((each.title for each in shown.columns), shown.rows["Striatum"], strict=False))
    assert cells["VT, PVC"].text == f"{corrected['Striatum']:.2f}"


def test_the_corrected_vt_is_divided_by_the_free_fraction_too():
    study = demo("logan")
    scan = study.scans[DEMO_KEY].corrected(ScanDetails(free_fraction=0.1))
    result = FIT.run(study.with_scan(DEMO_KEY, scan))
    for end in ("", "_pvc", "_pvc_se"):
        expected = 10 * column(result, f"VT{end}")["Striatum"]
        assert column(result, f"VT_fP{end}")["Striatum"] == pytest.approx(expected)


def test_a_reference_voi_is_corrected_too():
    cerebellum = Voi("voi1", DEMO_KEY, "Reference", two_tissue.regions()["Cerebellum"], "reference")
    study = demo("logan-ref", reference=ReferenceRegion()).with_voi(cerebellum)
    result, sharp = FIT.run(study), FIT.run(study.with_scan(DEMO_KEY, sharp_demo().scans[DEMO_KEY]))
    truth = column(sharp, "BPnd")["Cortex"]
    assert column(result, "BPnd_pvc")["Cortex"] == pytest.approx(truth, rel=0.02)
    assert column(result, "BPnd")["Cortex"] < 0.9 * truth


def test_the_commands_correct_a_scan_and_refuse_a_table(qapp, tmp_path, capsys):
    write_regions(tmp_path / "atlas.nii", two_tissue.GRID, two_tissue.regions())
    scan, out = FIT.demo(silent).scans[DEMO_KEY].origin.path, str(tmp_path / "out")
    options = ["--pvc-fwhm", "5.5", "-o", out]
    assert main(["tacs", scan, "--regions", str(tmp_path / "atlas.nii"), *options]) == 0
    with (tmp_path / "out/tacs_pvc.tsv").open() as file:
        last = list(csv.DictReader(file, delimiter="\t"))[-1]
    assert float(last["Striatum"]) == pytest.approx(two_tissue.true_tacs()[2, -1], rel=0.02)
    tacs, blood = write_tacs(tmp_path / "tacs.tsv"), write_blood(tmp_path / "blood.tsv")
    assert main(["fit", str(tacs), "--input", str(blood), "--model", "1tcm", *options]) == 2
    assert "needs a scan and its regions" in capsys.readouterr().err
