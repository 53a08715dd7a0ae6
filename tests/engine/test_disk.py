"""The cache on disk: a second start, and everything that can be wrong with the folder."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import lrviz
from lrviz.engine.disk import DiskCache, cache_folder
from lrviz.engine.fingerprint import fingerprint, source_digest
from lrviz.engine.job import Request
from lrviz.model.curve import Curve

REQUEST = Request("torch", "{}", 1000)
CURVE = Curve(np.linspace(1, 0, 900), "ValueError: past the end")


def saved(folder, request=REQUEST, curve=CURVE, **keys):
    cache = DiskCache(folder, **keys)
    cache.save(request, "v1", curve)
    cache.flush()
    return cache


def test_a_curve_comes_back_only_for_its_own_request_and_software(tmp_path):
    cache = saved(tmp_path)
    curve = cache.load(REQUEST, "v1")
    assert (curve.lr.tolist(), curve.error) == (CURVE.lr.tolist(), CURVE.error)
    assert cache.load(REQUEST, "v2") is None
    assert cache.load(Request("torch", "{}", 1001), "v1") is None
    assert fingerprint("torch") != fingerprint("keras")


@pytest.mark.parametrize("changed", ["runtimes/torch.py", "libraries/keras/schedulers.py"])
def test_changed_source_is_other_software(tmp_path, changed):
    package = Path(lrviz.__file__).parent
    copy = shutil.copytree(package, tmp_path / "copy", ignore=shutil.ignore_patterns("*.pyc"))
    before = source_digest(copy)
    (copy / changed).write_text((copy / changed).read_text() + "\n")
    assert source_digest(copy) != before


def test_any_damage_is_noticed(tmp_path):
    cache = saved(tmp_path)
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    for at in [*range(80), len(whole) - 1]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            assert cache.load(REQUEST, "v1") is None
    assert saved(tmp_path).load(REQUEST, "v1") is not None


def test_a_folder_that_cannot_be_written_is_ignored(tmp_path):
    (tmp_path / "file").touch()  # unlike permissions, this stops root too
    assert saved(tmp_path / "file" / "cache").load(REQUEST, "v1") is None


def test_previews_and_passing_errors_are_not_saved(tmp_path):
    saved(tmp_path, request=REQUEST.at([1, 2]))
    saved(tmp_path, curve=Curve(CURVE.lr, "TimeoutError: the function passed its time limit"))
    assert list(tmp_path.iterdir()) == []


def test_the_longest_unused_curve_goes_first_and_other_files_stay(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("x" * 50_000)
    requests = [Request("torch", str(number), 1000) for number in range(4)]
    for request in requests[:3]:
        cache = saved(tmp_path, request, most_bytes=25_000)
    for path in tmp_path.iterdir():
        os.utime(path, (1, 1))
    assert cache.load(requests[0], "v1")
    assert cache.load(requests[2], "v1")
    saved(tmp_path, requests[3], most_bytes=25_000)
    assert [bool(cache.load(each, "v1")) for each in requests] == [True, False, True, True]
    assert notes.exists()


def test_the_environment_moves_the_cache_or_turns_it_off(tmp_path, monkeypatch):
    monkeypatch.setenv("LRVIZ_CACHE", str(tmp_path))
    assert cache_folder() == tmp_path
    monkeypatch.setenv("LRVIZ_CACHE", "off")
    assert cache_folder() is None
    monkeypatch.delenv("LRVIZ_CACHE")
    assert "lrviz" in cache_folder().parts
