import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A shell ignores Ctrl+C in its background jobs, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

pytest_plugins = ["support.window"]


def pytest_collection_finish():
    """The tests and all that they import stay, so the garbage collector need never search them."""
    gc.freeze()


def use_home(home, monkeypatch):
    for name in ("CONFIG", "DATA", "STATE"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(home / name.lower()))


@pytest.fixture(autouse=True, scope="session")
def shared_home(tmp_path_factory):
    """For the fixtures that outlast a test, which are made before its `private_home`."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_home(tmp_path_factory.mktemp("home"), monkeypatch)
        yield


@pytest.fixture(autouse=True, scope="session")
def application(qapp):
    """Made first: a report would make one of its own, under which no widget can exist."""


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """Keep tests away from the user's preferences, autosaves, recent files and log."""
    use_home(tmp_path_factory.mktemp("home"), monkeypatch)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="session")
def public_data():
    """Public scanner files and studies, which are kept beside the project and not in it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Where `.ci/run` has seen the public data, only a missing program excuses their tests."""
    report = yield
    is_required = os.environ.get("TRACEKIN_REQUIRE_DATA") and "public_data" in item.fixturenames
    if is_required and report.skipped and "is not installed" not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"Skipped although ../shared/data is there: {report.longrepr}"
    return report


@pytest.fixture
def figures():
    """matplotlib's pyplot, which then opens no window and keeps no figure."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    yield plt
    plt.close("all")
