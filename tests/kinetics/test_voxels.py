import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import tracekin.core
from tracekin.core.base.errors import InputError
from tracekin.core.data.timing import TimeAxis
from tracekin.core.kinetics.fitting import fit_curve
from tracekin.core.kinetics.impulse_response import RateConstants
from tracekin.core.kinetics.model import Experiment
from tracekin.core.kinetics.models import MODELS
from tracekin.core.kinetics.population import feng, tabulated
from tracekin.core.workflows.toolbox.maps import _JudgingMapper

FRAMES = TimeAxis.schedule([(8, 15), (8, 60), (10, 300)])
EXPERIMENT = Experiment(FRAMES, np.ones(len(FRAMES)), tabulated(feng, 3700))
# Prints K1 from a map of one fixed TAC, and whether the kernel came from the disk.
MAPPING = """
import warnings
import numba, numpy as np
from tracekin.core.data.timing import TimeAxis
from tracekin.core.kinetics.convolution import convolve
from tracekin.core.kinetics.model import Experiment
from tracekin.core.kinetics.models import MODELS
from tracekin.core.kinetics.population import feng, tabulated

warnings.simplefilter("error", numba.NumbaWarning)
filters = list(warnings.filters)
from tracekin.core.kinetics import voxels
assert warnings.filters == filters
frames, aif = TimeAxis.schedule([(8, 15), (8, 60), (10, 300)]), tabulated(feng, 3700)
model, tacs = MODELS["1tcm"], np.float32(0.2 * convolve(aif, [0.1], frames).T)
maps = model.mapper(Experiment(frames, np.ones(26), aif), model.limited(delay=0, vB=0))(tacs)
print(round(maps["K1"][0], 3), bool(voxels._compile_kernel().stats.cache_hits))
"""


def test_a_voxel_that_never_washes_out_has_no_volume_of_distribution():
    model = MODELS["2tcm"]
    rows = np.array([[0.2, 0.2, 0.05, k4, 0.04, 0] for k4 in (0.05, 0.0)])
    curves = model.predict(EXPERIMENT, rows).T.astype(np.float32)
    maps = model.mapper(EXPERIMENT, model.limited(delay=0))(curves)
    assert maps["VT"] == pytest.approx([2, np.nan], rel=0.01, nan_ok=True)
    assert maps["Ki"] == pytest.approx([0.04, 0.04], rel=0.02)


def noisy_tacs(count):
    rng = np.random.default_rng(0)
    rows = rng.uniform(
        (0.03, 0.08, 0.02, 0.002, 0.02, 0), (0.2, 0.3, 0.1, 0.05, 0.1, 0), (count, 6)
    )
    clean = MODELS["2tcm"].predict(EXPERIMENT, rows)
    sd = 0.08 * np.sqrt(clean * clean[:, -1:] * 300 / FRAMES.duration)
    return np.float32(rng.normal(clean, sd).T)


@pytest.mark.parametrize("limits", [{}, {"vB": 0.05}])
def test_the_pair_search_finds_minima_that_the_grid_misses(limits):
    """Bounds that are not the model's own, though hardly narrower, leave the starts to the grid."""
    model, tacs = MODELS["2tcm"], noisy_tacs(2000)
    by_pairs, by_grid = (
        1 - model.mapper(EXPERIMENT, model.limited(delay=0, K1=(0, high), **limits))(tacs)["R2"]
        for high in (10, 9.999)
    )
    assert np.mean(by_pairs < 0.99 * by_grid) > 0.01
    assert np.mean(by_pairs > 1.01 * by_grid) < 0.002


def test_a_voxel_has_the_errors_of_a_region_with_its_tac():
    model, tacs = MODELS["2tcm"], noisy_tacs(5)
    parameters = model.limited(delay=0)
    maps = model.mapper(EXPERIMENT, parameters)(tacs)
    for n, tac in enumerate(tacs.T):
        start = [maps[each.name][n] for each in parameters[:-1]] + [0]
        region = fit_curve(partial(model.predict, EXPERIMENT), tac, parameters, starts=start)
        for name in ("K1", "k3", "k4"):
            assert maps[f"{name}_se"][n] == pytest.approx(region.error(name), rel=0.05)


def test_a_voxel_that_no_pair_of_exponentials_fits_starts_from_the_grid():
    model = MODELS["2tcm"]
    maps = model.mapper(EXPERIMENT, model.limited(delay=0))(-noisy_tacs(3))
    assert list(maps["K1"]) == list(maps["vB"]) == [0, 0, 0]


def test_noise_that_passes_for_a_fast_exchange_gives_no_influx_and_no_blood_volume():
    model, row = MODELS["2tcm"], np.array([[0.3, 0.1, 0.05, 0]])
    clean = MODELS["1tcm"].predict(EXPERIMENT, row).T
    tacs = np.float32(np.random.default_rng(0).normal(clean, 0.03 * clean.max(), (len(clean), 999)))
    fit = model.mapper(EXPERIMENT, model.limited(delay=0))
    raw, judged = fit(tacs), _JudgingMapper(fit, model, EXPERIMENT, 0.0)(tacs)
    assert np.mean(raw["Ki"] > 0.02) > 0.2
    assert np.mean(judged["Ki"] > 0.02) < 0.02
    assert np.isnan(judged["K1"]).any()
    assert np.isnan(judged["vB"][np.isnan(judged["K1"])]).all()


def test_a_constant_voxel_has_no_fit():
    model = MODELS["2tcm"]
    maps = model.mapper(EXPERIMENT, model.limited(delay=0))(np.full((len(FRAMES), 2), 0.1))
    assert np.isnan([maps["K1"], maps["R2"]]).all()


def mapped_k1(equation):
    model = replace(MODELS["1tcm"], rate_constants=equation)
    tacs = MODELS["1tcm"].predict(EXPERIMENT, np.array([[0.2, 0.1, 0.04, 0]])).T
    return model.mapper(EXPERIMENT, model.limited(delay=0))(tacs.astype(np.float32))["K1"][0]


def test_an_equation_takes_its_parameters_by_name_in_any_order():
    def reordered(vB, k2, K1):
        return RateConstants(K1=K1 * (1 - vB), k2=k2, k3=0, k4=0, direct=vB)

    assert mapped_k1(reordered) == pytest.approx(0.2, rel=1e-3)


@pytest.mark.parametrize("factor", [1.0, 2.0])
def test_an_equation_follows_a_constant_from_outside_it(factor):
    def scaled(K1, k2, vB):
        return RateConstants(K1=factor * K1 * (1 - vB), k2=k2, k3=0.0, k4=0.0, direct=vB)

    assert mapped_k1(scaled) == pytest.approx(0.2 / factor, rel=1e-3)


def test_an_equation_that_cannot_be_compiled_is_refused():
    def interpreted(K1, k2, vB):
        return RateConstants(K1=K1 * len(sys.argv[:1]), k2=k2, k3=0.0, k4=0.0, direct=vB)

    with pytest.raises(InputError, match="interpreted, cannot be compiled"):
        mapped_k1(interpreted)


@pytest.mark.skipif(sys.platform != "linux", reason="it moves the user's cache folder")
def test_a_read_only_installation_caches_its_code_and_never_uses_it_stale(tmp_path):
    core, cache = tmp_path / "tracekin" / "core", tmp_path / "cache"
    source = Path(tracekin.core.__file__).parent
    shutil.copytree(source, core, ignore=shutil.ignore_patterns("*.nb?"))
    (core.parent / "__init__.py").touch()
    for folder in list((core / "kinetics").rglob("__pycache__")):
        shutil.rmtree(folder)
    (core / "kinetics" / "__pycache__").touch()  # Not even an administrator can write into it.
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": str(cache)}

    def run():
        command = [sys.executable, "-B", "-c", MAPPING]
        return subprocess.check_output(command, env=environment, cwd=tmp_path, text=True).strip()

    def rewrite(name, old, new):
        path = core / "kinetics" / name
        path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")

    assert run() == "0.2 False"
    written = {path: path.stat().st_mtime_ns for path in cache.rglob("*.nb?")}
    assert run() == "0.2 True"
    assert len(written) == 4  # An index and code, for the kernel and for the equation.
    assert {path: path.stat().st_mtime_ns for path in cache.rglob("*.nb?")} == written

    rewrite("models/tissue.py", "K1=K1 * (1 - vB)", "K1=2 * K1 * (1 - vB)")
    assert run() == "0.1 True"
    rewrite("impulse_response.py", "K1 - a1,", "(K1 - a1) / 4,")
    assert run() == "0.4 True"
    rewrite("fitting.py", "INITIAL_DAMPING = 1e-3", "INITIAL_DAMPING = 2e-3")
    assert run() == "0.4 False"

    shutil.rmtree(cache)
    cache.touch()  # Now nothing can be cached.
    assert run() == "0.4 False"
