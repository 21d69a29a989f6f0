"""Ordinary slips fail or warn, and sound data of every shape raise nothing."""

from dataclasses import replace

import numpy as np
import pytest

from tracekin.core.base.memo import Memo
from tracekin.core.base.progress import silent
from tracekin.core.data.details import ScanDetails
from tracekin.core.data.grid import Grid
from tracekin.core.data.region import Region
from tracekin.core.data.scan import Scan
from tracekin.core.data.timing import TimeAxis
from tracekin.core.io.tables.read import read_table
from tracekin.core.study.study import Study
from tracekin.core.workflows.plausibility import artery_checks, label_checks
from tracekin.core.workflows.preparation import ScanRequirements, prepare_scan, scan_checks
from tracekin.core.workflows.receptor.analysis import analyse as analyse_receptor
from tracekin.core.workflows.receptor.setup import ReceptorSetup
from tracekin.core.workflows.toolbox.analysis import fit_models
from tracekin.core.workflows.toolbox.measuring import measure_tacs
from tracekin.core.workflows.toolbox.setup import CurveSetup, FitSetup, NamedRegion, Regions

TIMES = TimeAxis.schedule([(6, 20), (4, 120), (8, 600)])
T = TIMES.mid / 60
HALF_LIFE_S = 1222.0
DECAY = 2 ** (TIMES.mid / HALF_LIFE_S)
ARRIVAL = 1 - np.exp(-((T / 0.7) ** 2))
BOLUS = ARRIVAL * np.exp(-0.008 * T)
FULL_AT_ONCE = np.r_[0.65, 0.95, np.exp(-0.002 * T[2:])]
X, Y, Z = np.ogrid[-1:1:32j, -1:1:32j, -1:1:12j]
BODY = X**2 + Y**2 + 0 * Z < 0.4
SOUND = {
    "bolus": BOLUS,
    "fast washout": ARRIVAL * (np.exp(-0.1 * T) + 0.2 * np.exp(-0.015 * T)),
    "trapping": ARRIVAL * (0.3 + np.sqrt(T / 90)),
    "infusion": (T / 90) ** 1.5,
    "bolus and infusion": ARRIVAL * (0.2 + (T / 90) ** 1.3),
    "displacement": BOLUS * np.where(T > 45, 0.45, 1),
    "second injection": BOLUS * np.where(T > 45, 2.5, 1),
    "a full first frame": FULL_AT_ONCE,
    "late start": np.exp(-0.02 * T),
}
SLIPS = {
    "reversed": (BOLUS[::-1], "frame-order", "reverse order"),
    "reversed, with a full first frame": (FULL_AT_ONCE[::-1], "frame-order", "reverse order"),
    "swapped": (BOLUS[[0, 12, *range(2, 12), 1, *range(13, 18)]], "frame-order", "frames: 13"),
    "corrected twice": (BOLUS * DECAY, "decay-correction", "twice"),
}


def scan_of(tac, voxel_mm=7.0):
    """A cylinder of about 4 L at 5 kBq/mL."""
    voxels = 5000 * BODY[..., None] * tac
    voxels *= np.random.default_rng(0).normal(1, 0.1, voxels.shape)
    details = ScanDetails(
        modality="PT",
        units="Bq/mL",
        frame_starts=TIMES.starts,
        frame_durations=TIMES.durations,
        injection_start=0,
        half_life=HALF_LIFE_S,
        decay_corrected=True,
        decay_reference=0,
        dose_mbq=370,
    )
    return Scan(Grid.from_affine(BODY.shape, np.diag([voxel_mm, voxel_mm, 20, 1])), voxels, details)


def alarms(checks):
    return {check.id: check for check in checks if check.status in ("warn", "fail")}


def scan_alarms(scan, **options):
    prepared = prepare_scan(Study({"a": scan}), "a", ScanRequirements("This"))
    return alarms(scan_checks(prepared, Memo(), **options))


def table_of(tacs, folder):
    rows = np.column_stack([TIMES.start, TIMES.end, *tacs.values()])
    header = "\t".join(["start[s]", "end[s]", *(f"{name}[kBq/mL]" for name in tacs)])
    np.savetxt(folder / "tacs.tsv", rows, delimiter="\t", header=header, comments="")
    table = read_table(folder / "tacs.tsv", "tissue")
    return replace(table, details=table.details.changed(half_life=HALF_LIFE_S))


def table_alarms(tac, folder):
    table = table_of({"a": tac, "b": 2 * tac, "c": 3 * tac}, folder)
    return alarms(measure_tacs(Study(), CurveSetup(Regions(table=table)), Memo(), silent).checks)


@pytest.mark.parametrize("shape", SOUND)
def test_sound_kinetics_raise_nothing(shape, tmp_path):
    assert scan_alarms(scan_of(SOUND[shape])) == table_alarms(SOUND[shape], tmp_path) == {}


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_fails_a_scan_and_a_table_alike(slip, tmp_path):
    tac, name, cause = SLIPS[slip]
    for found in (scan_alarms(scan_of(tac)), table_alarms(tac, tmp_path)):
        assert list(found) == [name]
        assert found[name].status == "fail"
        assert cause in found[name].message


@pytest.mark.parametrize(("half_life", "status"), [(597.9, "fail"), (HALF_LIFE_S, "warn")])
def test_missing_decay_correction_fails_unless_washout_could_explain_it(half_life, status):
    scan = scan_of(BOLUS / 2 ** (TIMES.mid / half_life))
    found = scan_alarms(replace(scan, stated=scan.stated.changed(half_life=half_life)))
    assert list(found) == ["decay-correction"]
    assert found["decay-correction"].status == status
    assert ("washes out" in found["decay-correction"].message) == (status == "warn")


def test_a_stray_frame_that_is_left_out_is_not_judged():
    assert scan_alarms(scan_of(SLIPS["swapped"][0]), skipped=[1, 12]) == {}


def test_what_only_the_sampled_planes_show_is_not_reported():
    scan = scan_of(BOLUS)
    scan.voxels[:, :, ::2, 12] *= 0.5
    scan.voxels[:, :, 1::2, 12] *= 1.5
    assert scan_alarms(scan) == {}


def test_noise_fails():
    scan = scan_of(BOLUS)
    noise = np.random.default_rng(0).gamma(4, 500, scan.voxels.shape)
    assert scan_alarms(replace(scan, voxels=noise))["image-content"].status == "fail"


def test_a_dose_in_millicuries_fails_only_what_rests_on_it():
    scan = scan_of(BOLUS).corrected(ScanDetails(dose_mbq=5))
    assert scan_alarms(scan)["dose"].status == "warn"
    check = scan_alarms(scan, uses_dose=True)["dose"]
    assert check.status == "fail"
    assert "185 MBq" in check.message


@pytest.mark.parametrize(
    ("typed", "both"),
    [
        ({"dose_mbq": 300}, "300 MBq was typed, but the files say 370 MBq"),
        ({"units": "nCi/mL"}, "nCi/mL was typed, but the files say Bq/mL"),
        ({"decay_corrected": False}, "no was typed, but the files say yes"),
        ({"frame_durations": (10.0,) * 18}, "lasts 10 s as typed, but 20 s"),
        ({"injection_start": -30}, "30 s from the injection as typed, but 0 s"),
    ],
)
def test_a_typed_detail_that_contradicts_the_files_warns(typed, both):
    check = scan_alarms(scan_of(BOLUS).corrected(ScanDetails(**typed)))["typed-details"]
    assert check.status == "warn"
    assert both in check.message


def test_details_that_are_supplied_rounded_or_on_another_clock_contradict_nothing():
    clock = {"frame_starts": TIMES.shifted(60).starts, "injection_start": 60, "decay_reference": 60}
    typed = ScanDetails(weight_kg=70, half_life=1220, **clock)
    assert scan_alarms(scan_of(BOLUS).corrected(typed)) == {}


@pytest.mark.parametrize(("shift", "expected"), [(0, []), (10, ["labels-on-the-body"])])
def test_labels_in_the_air_fail(shift, expected):
    halves = {"front": BODY & (Y > 0), "back": BODY & (Y < 0)}
    atlas = tuple(NamedRegion(n, Region.of(np.roll(m, shift, 0))) for n, m in halves.items())
    setup = CurveSetup(Regions(scan="a", atlas=atlas))
    result = measure_tacs(Study({"a": scan_of(BOLUS)}), setup, Memo(), silent)
    assert [check.id for check in result.checks if check.status == "fail"] == expected


@pytest.mark.parametrize(("voxel_mm", "is_trunk"), [(8, False), (16, True)])
def test_a_trunk_is_not_taken_for_a_head(voxel_mm, is_trunk):
    scan = scan_of(BOLUS, voxel_mm)
    scan.voxels[16:] *= np.exp(-0.02 * T)
    setup = ReceptorSetup("a")
    result = analyse_receptor(Study({"a": scan}), setup, Memo(), silent)
    assert ("brain" in alarms(result.checks)) == is_trunk


@pytest.mark.parametrize(("missed", "status"), [(1, "warn"), (5, "fail")])
def test_a_model_that_follows_few_regions_fails(missed, status, tmp_path):
    wave = 1 + 0.3 * np.sin(np.arange(len(T)) / 1.5)
    tacs = {"reference": BOLUS} | {f"r{n}": 2 * BOLUS * wave ** (n < missed) for n in range(5)}
    setup = FitSetup(regions=Regions(table=table_of(tacs, tmp_path)))
    setup = replace(
        setup,
        settings=setup.settings.changed(model="srtm"),
        reference=replace(setup.reference, names=("reference",)),
    )
    assert alarms(fit_models(Study(), setup, Memo(), silent).checks)["fit"].status == status


def test_a_table_that_starts_and_ends_at_nothing_is_not_reversed(tmp_path):
    assert "frame-order" not in table_alarms(np.r_[0, 0, BOLUS[2:-1], -0.02], tmp_path)


def test_a_dose_in_millicuries_shows_in_the_suv_when_little_is_in_view():
    scan = scan_of(BOLUS, voxel_mm=4.0).corrected(ScanDetails(weight_kg=70))
    assert scan_alarms(scan, uses_dose=True) == {}
    check = scan_alarms(replace(scan, stated=scan.stated.changed(dose_mbq=10)), uses_dose=True)[
        "dose"
    ]
    assert (check.status, "SUV" in check.message, "370 MBq" in check.message) == (
        "fail",
        True,
        True,
    )


@pytest.mark.parametrize(("power", "expected"), [(0, []), (1, ["fail"]), (-1, ["warn"])])
def test_a_whole_body_shows_a_wrong_decay_correction_within_one_half_life(power, expected):
    scan = scan_of(ARRIVAL * 2 ** (power * TIMES.mid / 6586.2))
    in_view = 5000 * BODY.sum() * scan.grid.voxel_ml / 1e6
    for dose, statuses in ((in_view, expected), (5 * in_view, [])):
        stated = scan.stated.changed(half_life=6586.2, dose_mbq=dose)
        found = scan_alarms(replace(scan, stated=stated))
        assert [check.status for check in found.values()] == statuses


@pytest.mark.parametrize(("shift", "expected"), [(0, []), (1, ["warn"]), (2, ["fail"])])
def test_labels_that_are_shifted_within_the_body_are_found(shift, expected):
    scan, rings = scan_of(BOLUS), np.digitize(X**2 + Y**2 + 0 * Z, [0.05, 0.12, 0.22])
    scan.voxels[...] *= np.array([4, 1, 3, 1])[rings, None]
    labels = [Region.of(np.roll(rings == n, shift, 0)) for n in range(3)]
    found = list(label_checks(scan, labels, "a", Memo()))
    assert [check.status for check in found] == expected
    assert all(f"({-7 * shift}, 0, 0) mm" in check.message for check in found)


def test_a_blood_voi_must_show_a_first_pass_or_lead_the_tissue():
    tissue, infused = SOUND["trapping"], np.sqrt(T)
    assert not list(artery_checks(T * np.exp(-2 * T) + 0.02, TIMES, tissue))
    assert not list(artery_checks(infused * (T < 5), TIMES, infused * T))
    assert [check.status for check in artery_checks(2 * tissue, TIMES, tissue)] == ["fail"]


def test_a_reference_region_that_binds_is_warned_of(tmp_path):
    tacs = {"reference": BOLUS} | {f"r{n}": (0.3 + 0.05 * n) * BOLUS for n in range(5)}
    setup = FitSetup(regions=Regions(table=table_of(tacs, tmp_path)))
    settings = setup.settings.changed(model="logan-ref")
    setup = replace(
        setup, settings=settings, reference=replace(setup.reference, names=("reference",))
    )
    assert "reference-region" in alarms(fit_models(Study(), setup, Memo(), silent).checks)
