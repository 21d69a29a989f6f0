"""The spoiled gradient echo (SPGR): signal from T1, and T1 or concentration from signal.

S = M0·sin α·(1 − E1) / (1 − cos α·E1),   E1 = exp(−TR·R1),   R1 = 1/T1
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tracekin.core.base.arrays import Floats
from tracekin.core.kinetics.basis import BasisSearch

# The range that is searched, a judgement that is wider than any tissue's, and the grid over it.
MIN_T1_S, MAX_T1_S = 0.01, 10.0
T1_BASES = 100
# Numerical: T1 is fitted with B1 rounded to this, which leaves as small a fraction of error in it.
B1_STEP = 0.004


@dataclass(frozen=True)
class SpgrSequence:
    """An SPGR sequence in its steady state, with TR in seconds and α in degrees.

    Spoiling is taken to be perfect, and T2* decay is left out.
    """

    repetition_time: float
    flip_angle: float
    b1: float | Floats = 1.0
    """α is this times the prescribed `flip_angle`. An array must broadcast with the signal."""

    def relative_mz(self, r1: ArrayLike) -> Floats:
        """Mz/M0 = (1 − E1) / (1 − cos α·E1) before each pulse, for R1 in 1/s."""
        one_minus_e1 = -np.expm1(-self.repetition_time * np.asarray(r1))
        return np.asarray(one_minus_e1 / (1 - self._cos_alpha * (1 - one_minus_e1)))

    def signal(self, r1: ArrayLike) -> Floats:
        """S/M0, for R1 in 1/s."""
        return np.asarray(np.sin(np.radians(self.flip_angle * self.b1)) * self.relative_mz(r1))

    def r1(self, relative_mz: Floats) -> Floats:
        """R1 = ln(cos α + (1 − cos α) / (1 − Mz/M0)) / TR, in 1/s; NaN unless 0 ≤ Mz/M0 < 1."""
        values = 1 - relative_mz  # The rest works in place, since whole scans pass through here.
        np.copyto(values, np.nan, where=(values <= 0) | (values > 1))
        np.divide(1 - self._cos_alpha, values, out=values)
        values += self._cos_alpha
        np.log(values, out=values)
        values /= self.repetition_time
        return values

    @cached_property
    def _cos_alpha(self) -> float | Floats:
        cosine = np.cos(np.radians(self.flip_angle * self.b1))
        return cosine if cosine.ndim else float(cosine)  # A plain number keeps float32 images so.


def signal_to_concentration(
    signal: Floats, baseline: ArrayLike, t10: ArrayLike, sequence: SpgrSequence, relaxivity: float
) -> Floats:
    """C = (R1 − 1/T10) / relaxivity in mM, assuming fast water exchange.

    `signal` has time on its last axis. `baseline`, the signal before contrast, fixes M0; it and T10
    (seconds) have one value for each voxel. The relaxivity is in 1/(mM·s). A signal that no R1
    explains gives NaN.
    """
    r10 = 1 / np.asarray(t10, signal.dtype)[..., None]
    mz_per_signal = sequence.relative_mz(r10) / np.asarray(baseline, signal.dtype)[..., None]
    values = sequence.r1(signal * mz_per_signal)
    values -= r10
    values /= relaxivity
    return values


def fit_t1(signals: Floats, sequences: Sequence[SpgrSequence], b1: Floats | None = None) -> Floats:
    """T1 in seconds, minimising Σ_k [S_k − M0·signal_k(1/T1)]² over M0 and T1; NaN if none fits.

    `signals` is shaped (voxels, sequences). The sequences may differ in flip angle, in TR or, as
    in a proton-density pair, in both. `b1` scales each voxel's flip angles.
    """
    if b1 is not None:
        t1, steps = np.full(len(signals), np.nan, np.float32), np.round(b1 / B1_STEP)
        for step in np.unique(steps[steps > 0]):
            scaled = [replace(each, b1=float(step) * B1_STEP) for each in sequences]
            t1[steps == step] = fit_t1(signals[steps == step], scaled)
        return t1
    r1 = np.geomspace(1 / MAX_T1_S, 1 / MIN_T1_S, T1_BASES)
    bases, count = np.array([each.signal(r1) for each in sequences]).T, len(sequences)
    fit = BasisSearch(r1, bases, np.empty((0, count)), np.ones(count)).fit(signals)
    return np.where(fit.at_bound | ~(fit.scale > 0), np.float32(np.nan), 1 / fit.rate)
