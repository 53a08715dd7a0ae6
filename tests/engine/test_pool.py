"""A real torch worker: sharing, cancelling, and what happens when things go wrong."""

import json

import psutil
import pytest

from lrviz.backends import BACKENDS
from lrviz.engine.job import Request, WorkerError
from lrviz.engine.pool import Pool
from tests.support.designs import workspace


class Owner:
    pass


def request(steps, peak=1.0):
    return Request.of(workspace(run={"steps": steps}, peak_lr=peak).timeline(), BACKENDS["torch"])


def job(pool, owner, wanted):
    return pool.want(owner, [wanted])[wanted]


@pytest.fixture(scope="module")
def pool():
    pool = Pool(cache_bytes=100_000)
    yield pool
    pool.stop()


def test_a_short_job_is_served_during_a_long_one_which_an_edit_then_drops(pool):
    first, second = Owner(), Owner()
    long = job(pool, first, request(20_000_000))
    assert len(job(pool, second, request(10)).result().lr) == 10
    assert not long.finished.is_set()

    worker = pool.start("torch")
    assert job(pool, first, request(11)).result().lr[10] == 1.0
    assert long.failure == "The trace was cancelled."
    assert pool.start("torch") is worker


def test_a_job_goes_on_while_anyone_wants_it(pool):
    first, second = Owner(), Owner()
    shared = job(pool, first, request(200_000))
    assert job(pool, second, request(200_000)) is shared
    pool.release(first)
    assert len(shared.result().lr) == 200_000


def test_the_cache_keeps_recent_curves_within_its_size(pool):
    owner, jobs = Owner(), []
    for peak in (1, 2, 3, 4):
        jobs.append(job(pool, owner, request(4000, peak)))
        jobs[-1].result()
    assert job(pool, owner, request(4000, 3)) is jobs[2]
    assert job(pool, owner, request(4000, 1)) is not jobs[0]


def test_a_worker_builds_only_listed_constructors(pool):
    plan = json.loads(request(5).plan) | {"call": "os.getcwd", "args": {}}
    curve = job(pool, _owner := Owner(), Request("torch", json.dumps(plan), 5)).result()
    assert curve.error == "KeyError: 'os.getcwd'"


def test_a_killed_worker_is_reported_and_replaced(pool):
    owner = Owner()
    long = job(pool, owner, request(20_000_000))
    psutil.Process(pool.start("torch")._process.pid).kill()
    with pytest.raises(WorkerError, match="The torch worker ended unexpectedly"):
        long.result()
    assert len(job(pool, owner, request(12)).result().lr) == 12


def test_a_framework_that_cannot_load_says_why(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError('libtorch is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(WorkerError, match="torch could not be loaded: ImportError: libtorch is"):
        job(Pool(), _owner := Owner(), request(1)).result()
