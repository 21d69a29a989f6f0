import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from support.dce import breast, median_error, write_input
from tracekin.app.cli.main import main
from tracekin.core import DCE, Grid, InputError, Region, Scan, ScanDetails, Voi, dce_study
from tracekin.core.analysis.spgr import SpgrSequence
from tracekin.core.base.progress import silent
from tracekin.core.io.nifti import write_scan
from tracekin.core.io.scans import read_scan
from tracekin.core.io.tables.read import read_blood_tables
from tracekin.core.kinetics.convolution import convolve
from tracekin.core.study.study import Study
from tracekin.core.workflows.dce.conversion import (
    DARK_TISSUE,
    NO_SIGNAL,
    NO_T10,
    OUT_OF_RANGE,
    T10Source,
    convert_to_concentration,
    t10_image,
)
from tracekin.core.workflows.dce.results import region_tables
from tracekin.core.workflows.dce.setup import DceSetup, DceVisit, SignalSettings
from tracekin.core.workflows.dce.views import region_colours, region_table
from tracekin.core.workflows.dce.workflow import with_scans

CASE, PHANTOM = breast()
SCAN, T10 = PHANTOM.scans["dce"], PHANTOM.scans["t10"]
SAMPLE = {"sample_time": 480.0, "sample_plasma": float(CASE.plasma().at(480))}


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    path = write_input(tmp_path_factory.mktemp("input") / "aif.tsv")
    return {"aif": "file", "tables": read_blood_tables([path])}


def status(result, name):
    return {check.name: check.status for check in result.checks}[name]


def converted(scan=SCAN, t10=T10):
    return convert_to_concentration(
        scan, T10Source("map", None, (t10,), None), SignalSettings(), silent
    )


def test_the_blind_input_gives_kep_and_with_a_sample_ktrans(analyse):
    plain, sampled = analyse(), analyse(**SAMPLE)
    assert median_error(plain, "kep") < min(0.04, median_error(analyse(aif="parker"), "kep") / 2)
    assert median_error(sampled, "Ktrans") < 0.1
    assert status(sampled, "Input scale") == "pass"
    assert [any("size is a population's" in n for n in r.notes) for r in (plain, sampled)] == [1, 0]
    assert [check.name for check in plain.checks if check.status in ("warn", "fail")] == []
    assert plain.headline["input"] == "blind"
    assert "Parker" in plain.headline["input_scaling"]
    assert "480 s" in sampled.headline["input_scaling"]
    assert not plain.failed


def test_a_small_tumour_is_not_outvoted_by_slow_tissue(analyse):
    case, phantom = breast(shape=(96, 96, 3), tumour_radii=(9.0, 9.0, 9.0))
    result = analyse(phantom.scans["dce"], t10_map=phantom.scans["t10"], mask=None, **SAMPLE)
    inside = case.tumour().on(case.grid.box)
    for name, limit in (("kep", 0.05), ("Ktrans", 0.1)):
        ratios = result.quantities[name].values[inside] / phantom.truth[name][inside]
        assert np.median(ratios) == pytest.approx(1, abs=limit)


def test_the_maximum_entropy_input_beats_its_prior(analyse):
    assert median_error(analyse(aif="maxent"), "kep") < median_error(analyse(aif="parker"), "kep")


def test_dose_and_haematocrit_scale_ktrans_and_leave_kep(analyse):
    usual, other = analyse().headline, analyse(agent_dose=0.2, haematocrit=0.71).headline
    assert other["ktrans_median"] == pytest.approx(usual["ktrans_median"] / 4, rel=1e-3)
    assert other["kep_median"] == pytest.approx(usual["kep_median"], rel=1e-3)


@pytest.mark.parametrize(
    ("column", "factor", "shift_s", "delay"),
    [("plasma", 1, 0, "pass"), ("whole-blood", 0.58, 0, "pass"), ("plasma", 1, 45, "warn")],
)
def test_a_measured_input_on_any_clock(analyse, tmp_path, column, factor, shift_s, delay):
    tables = read_blood_tables([write_input(tmp_path / "aif.tsv", column, factor, shift_s)])
    result = analyse(aif="file", tables=tables)
    assert max(median_error(result, name) for name in ("Ktrans", "kep", "ve")) < 0.03
    assert status(result, "Input delay") == delay
    assert result.table("inputs").columns["input"] == ["blind", "maxent", "parker", "file"]


def test_an_input_in_the_wrong_unit_fails(analyse, tmp_path):
    tables = read_blood_tables([write_input(tmp_path / "aif.tsv", factor=1000)])
    assert status(analyse(aif="file", tables=tables), "Input scale") == "fail"


def test_a_drawn_artery_is_converted_as_blood(analyse):
    voxels, blood = np.array(SCAN.read()), 0.58 * CASE.plasma().sampled(CASE.times)
    voxels[:2, :2] = 5000 * CASE.echo.signal(1 / 1.44 + 4.24 * blood)
    artery = Region.of(np.ones((2, 2, 3), bool))
    result = analyse(replace(SCAN, voxels=voxels), aif="drawn", arterial_voi=artery, delay=0.0)
    np.testing.assert_allclose(result.input.curve.sampled(CASE.times), blood / 0.58, atol=0.005)


def test_curves_that_share_one_rate_cannot_carry_the_input(analyse):
    rng = np.random.default_rng(0)
    curve = convolve(CASE.plasma(), 0.6, CASE.times)[0]
    voxels = rng.uniform(0.1, 0.4, (*CASE.shape, 1)) * curve + rng.normal(
        0, 0.02, SCAN.voxels.shape
    )
    scan = replace(SCAN, voxels=voxels, stated=SCAN.stated.changed(units="mM"))
    assert status(analyse(scan, aif="blind"), "Curves differ enough") == "fail"
    automatic = analyse(scan)
    assert (automatic.headline["input"], automatic.failed) == ("parker", False)
    assert "do not determine" in automatic.headline["input_reason"]


def test_times_count_from_the_first_volume_whatever_the_clock():
    starts = tuple((CASE.times.start + 3600).tolist())
    scan = SCAN.corrected(ScanDetails(frame_starts=starts, injection_start=3647.0))
    np.testing.assert_allclose(converted(scan).scan.times.start, CASE.times.start, atol=1e-9)


def test_voxels_that_cannot_be_converted_are_flagged(analyse):
    voxels, t10 = np.array(SCAN.read()), np.array(T10.read())
    voxels[30, 25, 1, 9], voxels[31, 25, 1, 20], voxels[32, 25, 1] = 1e6, np.nan, 0
    t10[33, 25, 1] = 0
    result = analyse(replace(SCAN, voxels=voxels), t10_map=replace(T10, voxels=t10), mask=None)
    row = np.s_[30:35, 25, 1]
    assert result.labels[0].values[row].tolist() == [OUT_OF_RANGE] * 2 + [NO_SIGNAL, NO_T10, 0]
    assert np.isnan(result.map("ktrans").values[row]).tolist() == [True] * 4 + [False]


def test_a_tumour_that_is_too_dark_to_convert_is_not_taken_for_air(analyse):
    voxels, inside = np.array(SCAN.read()), CASE.tumour().on(CASE.grid.box)
    voxels[inside, :5] = 1
    result = analyse(replace(SCAN, voxels=voxels), aif="parker", mask=None)
    assert (result.conversion.flags[inside] == DARK_TISSUE).all()
    assert status(result, "Voxels converted") != "pass"


def test_every_source_of_t10_agrees():
    true, before = T10.frame(0), converted().background

    def scanned(echo):
        details = ScanDetails(repetition_time=echo.repetition_time, flip_angle=echo.flip_angle)
        return Scan(T10.grid, 10_000 * echo.signal(1 / T10.read()), details)

    def found(kind, *scans):
        return t10_image(T10Source(kind, None, scans, None), SCAN, before, silent)[0]

    series = [scanned(SpgrSequence(0.005, angle)) for angle in (2, 6, 15)]
    np.testing.assert_allclose(found("flip-angles", *series), true, rtol=0.005)
    assert (
        np.median(np.abs(found("proton-density", scanned(SpgrSequence(0.35, 6))) / true - 1)) < 0.02
    )
    np.testing.assert_allclose(found("map", replace(T10, voxels=1000 * T10.read())), true, 1e-6)
    finer = Scan(Grid.centred((96, 48, 3), (0.75, 1.5, 6)), T10.read().repeat(2, axis=0))
    np.testing.assert_array_equal(found("map", finer), true)
    scans = {"dce": SCAN} | {str(n): scan for n, scan in enumerate(series)}
    setup = with_scans(Study(scans), DceSetup(), list(scans))
    assert (setup.scan_keys, setup.visit.t10_from) == (tuple(scans), "flip-angles")


def test_another_scan_keeps_the_settings_but_not_the_mask_or_the_blood(measured):
    study = dce_study(SCAN, t10_map=T10, mask=CASE.tumour(), **SAMPLE, **measured)
    setup = DCE.setup(study)
    other = setup.for_scan("later")
    assert (other.settings, other.t10_scans) == (setup.settings, setup.t10_scans)
    assert (other.mask, other.tables, other.visit) == ("", (), DceVisit("map"))


def test_regions_of_one_colour_are_told_apart_in_the_charts():
    study = dce_study(SCAN, t10_map=T10, mask=CASE.tumour(), aif="parker", deformable=False)
    study = study.with_voi(replace(study.vois[0], key=study.new_voi_key()))
    assert len(set(region_colours(study, DCE.run(study)).values())) == 3


def test_voi_statistics_and_the_area_match_the_truth(analyse, measured):
    result = analyse(**measured)
    region, inside = result.regions[1], CASE.tumour().on(CASE.grid.box)
    true = {name: image[inside] for name, image in PHANTOM.truth.items()}
    found = region.voxel_statistics["Ktrans"]
    assert found.summary["mean"] == pytest.approx(true["Ktrans"].mean(), rel=0.04)
    assert found.counts.sum() == region.fitted == inside.sum()
    end = CASE.times.instants([result.arrival_s + 90])
    total, left = (convolve(CASE.plasma(), rate, end)[:, 0] for rate in (0, true["kep"]))
    area = true["ve"] * (total - left) + true["vp"] * total
    assert region.voxel_statistics["AUC"].summary["mean"] == pytest.approx(area.mean(), rel=0.03)


@pytest.mark.parametrize("choice", [{"model": "tofts"}, {"model": "2cxm"}, {"estimator": "map"}])
def test_other_models_and_estimators(analyse, measured, choice):
    result = analyse(breast(interval_s=9.0)[1].scans["dce"], **measured, **choice)
    assert median_error(result, "ve") < 0.25
    voxel, ktrans = (38, 26, 1), result.map("ktrans")
    values = result.conversion.scan.at(voxel)
    fitted, found = result.fit_as_voxel(values)
    mapped = ktrans.values[tuple(np.subtract(voxel, ktrans.box.start))]
    assert found["Ktrans"] == pytest.approx(mapped, rel=1e-3)
    assert np.median(np.abs(fitted - values)) < 0.1 * values.max()


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"t10_map": None}, "T1 before contrast"),
        ({"t10_map": SCAN}, "single volume"),
        ({"t10_map": replace(T10, voxels=0 * T10.read())}, "No voxel can be converted"),
        ({"t10_map": None, "vfa": [T10]}, "flip angle"),
        ({"mask": Region.empty()}, "empty or gone"),
        ({"aif": "drawn"}, "Draw a VOI"),
        ({"aif": "file"}, "Load a table"),
        ({"sample_time": 8.0, "sample_plasma": 0.5}, "cannot scale"),
        ({"baseline_volumes": 44}, "too few"),
        ({"model": "dce-patlak", "estimator": "ridge"}, "linear estimators"),
        ({"model": "2cu"}, "11.9 s apart .* extended-tofts"),
        ({"model": "2cxm"}, "needs 10 s or less"),
        ({"mean_log": -0.446, "mean_value": 0.335}, "Jensen"),
        ({"scan": T10}, "at least 6 frames"),
        ({"scan": SCAN.corrected(ScanDetails(modality="PT"))}, "on MR only"),
        ({"scan": replace(SCAN, stated=SCAN.stated.changed(flip_angle=None))}, "flip angle"),
        ({"scan": replace(SCAN, voxels=0 * SCAN.read())}, "Nothing enhances"),
        ({"scan": replace(SCAN, voxels=np.nan * SCAN.read())}, "No voxel has a value"),
    ],
)
def test_bad_input_gets_a_plain_message(analyse, choices, message):
    with pytest.raises(InputError, match=message):
        analyse(**choices)


def test_a_mask_changes_neither_the_input_nor_a_voxel(analyse):
    whole, voxel = analyse(mask=None), (38, 26, 1)
    one = analyse(mask=Region.of(np.ones((1, 1, 1), bool), voxel))
    np.testing.assert_array_equal(one.input.curve.values, whole.input.curve.values)
    for name in ("ktrans", "kep", "vp", "delay"):
        assert one.map(name).values.item() == pytest.approx(whole.map(name).values[voxel], rel=2e-3)
    assert (one.headline["fitted_voxels"], one.failed) == (1, False)


def test_the_headline_is_the_drawn_regions_without_its_poor_fits():
    voxels, spoilt = np.array(SCAN.read()), np.s_[30:34, 24:28, 1]
    voxels[spoilt][..., 12:30:2] *= 0.4
    study = dce_study(replace(SCAN, voxels=voxels), t10_map=T10, aif="parker", deformable=False)
    result = DCE.run(study.with_voi(Voi(study.new_voi_key(), "dce", "Mass", CASE.tumour())))
    inside, r2 = CASE.tumour().on(CASE.grid.box), result.map("r2").values
    ktrans, poor = result.map("ktrans").values, inside & (r2 < 0.5)
    assert result.headline["region"] == "Mass"
    assert result.headline["poor_fits"] == poor.sum() > 10
    assert np.isfinite(ktrans[poor]).all()
    mean = result.headline_region.voxel_statistics["Ktrans"].summary["mean"]
    assert mean == pytest.approx(ktrans[inside & ~poor].mean())
    assert result.headline["ktrans_median"] == pytest.approx(np.median(ktrans[inside & ~poor]))


def test_with_a_mask_the_headline_is_a_region_inside_it(analyse):
    tumour, breast = CASE.tumour(), Region.of(np.ones(CASE.shape, bool))
    assert analyse(mask=breast, regions={"Mass": tumour}).headline["region"] == "Mass"
    assert analyse(regions={"Breast": breast}).headline["region"] == "Mask"
    study = dce_study(SCAN, t10_map=T10, mask=tumour, aif="parker", motion_correction=False)
    other = Voi(study.new_voi_key(), "dce", "Other", breast - tumour, "lesion")
    result = DCE.run(replace(study, vois=(other, *study.vois)))
    assert (result.headline["region"], result.failed) == ("Mask", False)


def test_only_the_masks_voxels_count_as_converted(analyse):
    (check,) = (each for each in analyse().checks if each.name == "Voxels converted")
    assert check.message.startswith(f"0 of {CASE.tumour().count:,} voxels")


def test_an_input_so_small_that_ve_is_at_its_bound_is_noticed(analyse):
    sound, small = analyse(), analyse(agent_dose=0.03)
    assert [status(each, "Bounds") for each in (sound, small)] == ["pass", "warn"]
    assert [bool(region_table(r, r.regions).note) for r in (sound, small)] == [False, True]


def test_the_command_replays_and_its_input_loads_again(tmp_path):
    for name, scan in PHANTOM.scans.items():
        write_scan(scan, tmp_path / f"{name}.nii")
    command = ["dce", str(tmp_path / "dce.nii"), "--t10", str(tmp_path / "t10.nii")]
    command.append("--no-deformable")
    first, replayed, again = (tmp_path / name for name in "abc")
    assert main([*command, "--sample", "480:0,6", "-o", str(first)]) == 0
    assert main(["replay", str(first / "study.tracekin"), "-o", str(replayed)]) == 0
    assert main([*command, "--aif", str(first / "aif.tsv"), "--delay", "0", "-o", str(again)]) == 0
    maps = [read_scan(each / "ktrans.nii.gz").read() for each in (first, replayed, again)]
    np.testing.assert_array_equal(maps[0], maps[1])
    assert np.nanmedian(np.abs(maps[2] / maps[0] - 1)) < 0.01
    assert "0.6 mM at 480 s" in json.loads((first / "results.json").read_text())["input_scaling"]
    assert main([*command, "--aif", "parkre", "-o", str(again)]) == 2


def test_the_real_breast_runs_from_its_flip_angles(public_data, analyse):
    folder = public_data / "studies/dce-breast-slice"
    scan, vfa = (read_scan(folder / f"{name}.nii.gz") for name in ("dce", "vfa"))
    common = {"t10_map": None, "vfa": [vfa], "mask": None, "relaxivity": 4.5, "deformable": True}
    for aif in ("file", "blind", "maxent"):
        result = analyse(scan, aif=aif, tables=read_blood_tables([folder / "aif.tsv"]), **common)
        mass = np.s_[103:118, 89:108]
        assert np.isfinite(result.map("ktrans").values[mass]).mean() > 0.9
        assert np.nanmedian(result.map("r2").values[mass]) > 0.9
        assert 0.2 < np.nanmedian(result.map("kep").values[mass]) < 0.45
        assert not result.failed


def test_the_blind_input_is_the_same_on_any_number_of_threads():
    program = "from tracekin.core import DCE; print(DCE.run(DCE.demo(lambda *_: None)).headline)"
    one, two = (
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"OPENBLAS_NUM_THREADS": threads}
        )
        for threads in "12"
    )
    assert b"ktrans_median" in one
    assert one == two


def test_each_parameter_has_its_own_voxel_count(analyse, measured):
    result = analyse(**measured)
    region = result.regions[1]
    ve = region.voxel_statistics["ve"]
    few = replace(ve, counts=np.ones(3))
    region = replace(region, voxel_statistics={**region.voxel_statistics, "ve": few})
    columns = region_tables([region], result)[0].columns
    row = list(columns["parameter"]).index
    assert columns["fitted"][row("Ktrans")] == region.fitted
    assert columns["fitted"][row("ve")] == 3
    assert "only 3 of" in columns["flag"][row("ve")]
