import numpy as np
import pytest

from lrviz.figures.traces import thin
from tests.analysis.test_compare import cosine


@pytest.mark.parametrize("seed", range(10))
def test_thinning_keeps_a_peak_a_dip_and_a_jump(seed):
    rng = np.random.default_rng(seed)
    lr = cosine(int(rng.integers(50_000, 1_000_000)))
    peak, dip, jump = rng.choice(np.arange(1, 10), 3, replace=False) * (len(lr) // 10) + seed
    lr[peak] += 0.01
    lr[dip] -= 0.01
    lr[jump:] -= 0.001
    kept = thin(lr)
    assert {0, peak, dip, jump - 1, jump, len(lr) - 1} <= set(kept.tolist())
    assert len(kept) <= 2000


def test_a_narrow_window_keeps_every_step():
    assert thin(cosine(1_000_000), 500, 900).tolist() == list(range(500, 900))
