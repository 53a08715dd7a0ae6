"""Seeded scripts open as what they do when they are really run."""

import os

import pytest

from tests.support.scripts import compare


@pytest.mark.parametrize("seed", range(int(os.environ.get("LRVIZ_SEEDS", "0")) or 40))
def test_every_update_has_the_real_rate(seed, tmp_path):
    compare(seed, tmp_path)
