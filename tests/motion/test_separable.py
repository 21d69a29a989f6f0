"""The separable filters behind smoothing and resampling."""

import numpy as np
import pytest

from tracekin.core.analysis.smoothing import BandedMatrix, apply_banded, apply_separable


@pytest.mark.parametrize("order", "CF")
def test_each_axis_gets_its_matrix_and_x_stays_fastest_as_the_warps_need(order):
    rng = np.random.default_rng(0)
    image = np.asarray(rng.random((5, 6, 7)), np.float32, order=order)
    matrices = [rng.random((length + 14, length)) for length in image.shape]
    expected = np.einsum("ax,by,cz,xyz->abc", *matrices, image)
    banded = apply_banded([*map(BandedMatrix, matrices)], image)
    for found in (apply_separable(matrices, image), banded):
        np.testing.assert_allclose(found, expected, rtol=1e-5)
        assert found.flags.f_contiguous
