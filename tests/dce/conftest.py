import pytest

from support.dce import breast
from tracekin.core import DCE, dce_study
from tracekin.core.base.memo import Memo


@pytest.fixture(scope="session")
def analyse():
    """Runs the small phantom's tumour with some choices changed, redoing only what they affect."""
    memo, (case, phantom) = Memo(), breast()
    usual = {"t10_map": phantom.scans["t10"], "mask": case.tumour(), "deformable": False}
    return lambda scan=phantom.scans["dce"], **choices: DCE.run(
        dce_study(scan, **usual | choices), memo
    )
