"""Where a random export runs in ONNX Runtime, it runs after `preprocess` and computes the same."""

import numpy as np
import pytest

from harness import ort_session
from preprocessing import preprocess
from random_exports import random_export


@pytest.mark.parametrize("seed", range(150))
def test_an_export_computes_the_same(tmp_path, seed):
    model, samples = random_export(seed)
    result = preprocess(model, tmp_path)
    for optimize in (False, True):
        before, after = ort_session(model, optimize), ort_session(result, optimize)
        for feeds in samples:
            try:
                expected = before.run(None, feeds)
            except Exception:
                assert feeds["x"].size == 0
                continue
            for got, want in zip(after.run(None, feeds), expected):
                assert got.shape == want.shape
                np.testing.assert_allclose(got, want, 0, 1e-4 * np.abs(want).max(initial=1))
