"""A check judges the result that is shown, manual edits included."""

from dataclasses import replace

import numpy as np
import pytest

from support.commands import case
from support.dce import breast
from tracekin.core import DCE, FDG, FIT, RECEPTOR, dce_study, fdg_study, fit_study, receptor_study
from tracekin.core.base.memo import Memo
from tracekin.core.data.region import Region
from tracekin.core.workflows.toolbox.setup import InputSource

MEMO = Memo()


def statuses(workflow, study):
    return {check.id: check.status for check in workflow.run(study, MEMO).checks}


@pytest.mark.parametrize(
    ("edit", "code", "status"),
    [
        ({"baseline_volumes": 5}, "baseline", "pass"),
        ({"baseline_volumes": 9}, "baseline", "fail"),
        ({"relaxivity": 45}, "contrast-agent", "warn"),
        ({"agent_dose": 2}, "contrast-agent", "warn"),
        ({"aif": "drawn", "arterial_voi": breast()[0].tumour()}, "arterial-voi", "fail"),
    ],
)
def test_dce_judges_what_was_typed_and_drawn(edit, code, status):
    scans = breast()[1].scans
    study = dce_study(
        scans["dce"], t10_map=scans["t10"], deformable=False, **{"aif": "parker"} | edit
    )
    assert statuses(DCE, study)[code] == status


def test_a_nudge_that_nothing_confirms_warns():
    study = dce_study(breast()[1].scans["dce"], t10=1.3, aif="parker")
    setup = replace(DCE.setup(study), nudges=((25, (20.0, 0.0, 0.0)),))
    assert statuses(DCE, study.with_setup(DCE.name, setup))["motion"] == "warn"


def test_an_arterial_voi_in_the_brain_fails_a_receptor_study():
    given = case("receptor")
    study = receptor_study(given.scan)
    drawn = study.with_blood_voi(RECEPTOR.setup(study).scan, next(iter(given.regions.values())))
    assert statuses(RECEPTOR, drawn)["arterial-voi"] == "fail"


def test_an_image_input_in_tissue_fails_a_fit():
    given = case("fit")
    study = fit_study(given.scan, regions=given.regions, model="1tcm", maps=False)
    source = InputSource("Image", region=next(iter(given.regions.values())))
    setup = replace(FIT.setup(study), inputs=(source,))
    assert statuses(FIT, study.with_setup(FIT.name, setup))["arterial-voi"] == "fail"


@pytest.mark.parametrize(("workflow", "make"), [(FDG, fdg_study), (RECEPTOR, receptor_study)])
def test_labels_that_miss_the_head_fail(workflow, make):
    given = case(workflow.name)
    box = given.scan.grid.box
    regions = {
        name: Region.of(np.roll(region.on(box), np.array(box.shape) // 3, (0, 1, 2)))
        for name, region in given.regions.items()
    }
    assert statuses(workflow, make(given.scan, regions=regions))["labels-on-the-body"] == "fail"
