"""The colours of flow and reserve, from the cut-offs in force and the study's `FlowScale`.

The factors are judgements, and change no number. With water's cut-offs they give 0 to 5 mL/min/g
under stress, 0 to 2 at rest and a reserve of 0 to 6, so that a healthy value lies about two thirds
up each scale.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tracekin.core.cardiac.maps import FlowMaps
from tracekin.core.data.colours import Colouring, turning_at
from tracekin.core.data.region import crop_or_pad
from tracekin.core.data.results import ParameterMap
from tracekin.core.study.study import Study
from tracekin.core.workflows.cardiac.results import CardiacResult
from tracekin.core.workflows.cardiac.setup import State

STRESS_TOP, RESERVE_TOP = 2.2, 2.4
"""Multiples of the cut-off."""
REST_TOP = 0.4
"""Of the top of the stress scale."""
REST_TURN = 0.22
"""Of the stress cut-off. Rest flow has no cut-off, but under this it is about half the usual."""
EXTRA_TABLE = "viridis"
"""A tracer's other quantities decide nothing by their colour."""


def colouring(study: Study, result: CardiacResult, name: str) -> Colouring:
    """For one of the result's `quantities`. The colours turn from blue to gold at its cut-off."""
    scale, settings, quantity = study.scale, result.setup.settings, result.quantities[name]
    turn = settings.stress_cutoff
    top, share = scale.maximum or _nearest_half(STRESS_TOP * turn), 1.0
    if name == "reserve":
        turn = settings.reserve_cutoff
        top = _nearest_half(RESERVE_TOP * turn)
    elif name == "rest" and scale.rest_scale == "own":
        turn, top, share = REST_TURN * turn, REST_TOP * top, REST_TOP
    elif name not in ("rest", "stress"):
        return Colouring(quantity.window, EXTRA_TABLE)
    table = turning_at(scale.colour_table, turn / top)
    return Colouring((0.0, top), table, quantity.cutoff, share)


def flow_overlays(study: Study, result: CardiacResult) -> list[ParameterMap]:
    """Each scan's MBF for the images: in the wall alone, and then in all tissue. Then the reserve.

    All are as measured, without the rate-pressure correction.
    """
    overlays = [
        each
        for state in result.exams
        for each in _mbf_overlays(study, result, state, result.map(f"{state}_mbf"))
    ]
    if "reserve" in result.quantities:
        overlays.append(replace(result.map("cfr"), colouring=colouring(study, result, "reserve")))
    return overlays


def provisional_overlays(
    study: Study, last: CardiacResult, maps: Mapping[State, FlowMaps]
) -> list[ParameterMap]:
    """The `provisional_maps` of MBF, under the names of the `last` result's."""
    overlays = []
    for state, each in maps.items():
        before = last.map(f"{state}_mbf")
        title = f"{before.title} (provisional)"
        whole = replace(before, title=title, values=each.mbf, provisional=True)
        overlays += _mbf_overlays(study, last, state, whole)
    return overlays


def _mbf_overlays(
    study: Study, result: CardiacResult, state: State, mbf: ParameterMap
) -> list[ParameterMap]:
    whole = replace(mbf, colouring=colouring(study, result, state))
    wall = result.exams[state].wall.region
    values = np.where(wall.mask, crop_or_pad(whole.values, whole.box, wall.box, np.nan), np.nan)
    return [
        replace(whole, box=wall.box, values=values),
        replace(whole, name=f"{whole.name}_all", title=f"{whole.title}, all tissue"),
    ]


def _nearest_half(value: float) -> float:
    return max(round(2 * value), 1) / 2
