"""A real torch worker: sharing, cancelling, and what happens when things go wrong."""

import json
import os
import signal

import psutil
import pytest

from lrviz.engine.disk import DiskCache
from lrviz.engine.job import Request, WorkerError
from lrviz.engine.pool import Pool
from lrviz.engine.watchdog import Limits
from lrviz.libraries.registry import LIBRARIES
from tests.support.designs import workspace


class Owner:
    pass


def request(steps, peak=1.0):
    return Request.of(workspace(run={"steps": steps}, peak_lr=peak).timeline(), LIBRARIES["torch"])


def job(pool, owner, wanted):
    return pool.want(owner, [wanted])[wanted]


def begun(job):
    while not job.steps_done:
        assert not job.finished.wait(0.01), job.failure
    return job


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("curves")


@pytest.fixture(scope="module")
def pool(folder, tmp_path_factory):
    """In its workers, DeepSpeed's import raises, and that of transformers never ends."""
    broken = tmp_path_factory.mktemp("broken")
    (broken / "deepspeed.py").write_text("raise ImportError('py-cpuinfo is missing')")
    (broken / "transformers.py").write_text("import time; time.sleep(3600)")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(broken))
        pool = Pool(cache_bytes=100_000, disk=DiskCache(folder))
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


def test_an_owner_who_keeps_editing_does_not_keep_its_turn(pool, monkeypatch):
    monkeypatch.setattr(pool, "_curve_bytes", 1_000_000)
    editing, waiting = Owner(), Owner()
    job(pool, editing, request(100_000, 0.1))
    queued = job(pool, waiting, request(100_000, 0.2))
    edited = job(pool, editing, request(100_000, 0.3))
    assert (queued.is_queued, edited.is_queued) == (False, True)
    pool.release(editing)
    pool.release(waiting)


def test_many_light_owners_stay_within_the_budget(pool, monkeypatch):
    monkeypatch.setattr(pool, "_curve_bytes", 125_000)
    monkeypatch.setattr("lrviz.engine.pool._IDLE_SECONDS", 0)
    owners = [Owner() for _ in range(40)]
    for peak, owner in enumerate(owners, 1):
        job(pool, owner, request(10, peak)).result()
    held = [each for owner in owners for each in pool.wanted_by(owner)[""]]
    assert held[-1] == request(10, 40)
    assert sum(each.size for each in held) <= 125_000


def test_a_worker_builds_only_listed_constructors(pool):
    plan = json.loads(request(5).plan) | {"call": "os.getcwd", "args": {}}
    curve = job(pool, _owner := Owner(), Request("torch", json.dumps(plan), 5)).result()
    assert curve.error == "KeyError: 'os.getcwd'"


def test_a_long_trace_streams_in(pool):
    long = begun(job(pool, _owner := Owner(), request(20_000_000, 0.5)))
    so_far = long.so_far()
    assert 0 < len(so_far.lr) < 20_000_000
    assert set(so_far.lr) == {0.5}


def test_a_library_that_cannot_load_fails_only_its_own_jobs(pool):
    worker = pool.start("torch")
    for steps in (1, 2):  # a later job tries the import again
        with pytest.raises(WorkerError, match="DeepSpeed could not be loaded: ImportError: py-cpu"):
            job(pool, _owner := Owner(), Request("deepspeed", "{}", steps)).result()
    assert len(job(pool, _owner := Owner(), request(12)).result().lr) == 12
    assert pool.start("torch") is worker


def test_edits_are_served_while_a_library_loads_and_outlive_one_that_never_does(pool):
    first, second = Owner(), Owner()
    stuck = job(pool, first, Request("transformers", "{}", 1))
    assert len(job(pool, second, request(13)).result().lr) == 13
    assert (pool.is_loading("transformers"), pool.is_loading("torch")) == (True, False)

    bystander = job(pool, second, request(50_000))
    pool.start("torch").limits = Limits(loading_seconds=0)
    with pytest.raises(WorkerError, match="The transformers worker did not load within 0 s"):
        stuck.result()
    assert len(bystander.result().lr) == 50_000


def kill(worker):
    os.kill(worker.pid, signal.SIGKILL)


def hang(worker):
    os.kill(worker.pid, signal.SIGSTOP)
    worker.limits = Limits(silent_seconds=0.5)


def outgrow(worker):
    worker.limits = Limits(resident_bytes=50_000_000)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (kill, r"ended unexpectedly \(it was killed"),
        (hang, "made no progress for 0.5 s"),
        (outgrow, r"ran out of memory \(its limit is 50 MB"),
    ],
)
def test_a_fault_fails_the_job_in_hand_and_others_go_on_with_a_new_worker(pool, fault, cause):
    first, second = Owner(), Owner()
    in_hand = begun(job(pool, first, request(19_000_000)))
    waiting = job(pool, second, request(20_000_000, 0.25))
    fault(worker := pool.start("torch"))
    with pytest.raises(WorkerError, match=f"The torch worker {cause}"):
        in_hand.result()
    assert set(begun(waiting).so_far().lr) == {0.25}
    assert pool.start("torch") is not worker
    assert not psutil.pid_exists(worker.pid)
    assert job(pool, first, in_hand.request) is in_hand  # it is not tried over and over
    pool.release(second)


def test_a_second_start_needs_no_worker(pool, folder):
    traced = job(pool, _owner := Owner(), request(77)).result()
    pool.stop()
    second = Pool(disk=DiskCache(folder))
    jobs = second.want(_other := Owner(), [request(77).at([5]), request(77)])
    assert [each.curve.lr.tolist() for each in jobs.values()] == [[1.0], traced.lr.tolist()]
    assert not second.is_loading("torch")


def test_a_worker_that_never_loads_is_given_up():
    with pytest.raises(WorkerError, match="The torch worker did not load within 0 s"):
        job(Pool(limits=Limits(loading_seconds=0)), _owner := Owner(), request(1)).result()


def test_a_framework_that_cannot_load_says_why(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError('libtorch is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(WorkerError, match="torch could not be loaded: ImportError: libtorch is"):
        job(Pool(), _owner := Owner(), request(1)).result()


def test_long_traces_take_turns_and_an_idle_owner_gives_up_its_curves():
    pool, (first, second, third) = Pool(curve_bytes=1_000_000), (Owner() for _ in range(3))
    held = job(pool, first, request(100_000))
    queued = job(pool, second, request(100_000, 0.5))
    assert (held.is_queued, queued.is_queued) == (False, True)
    # A short trace and a preview need no turn.
    assert len(job(pool, third, request(1000)).result().lr) == 1000
    preview = queued.request.at([7])
    assert pool.want(second, [preview], "preview")[preview].result().lr.tolist() == [0.5]

    with pool.in_use_by(first):
        held.result()
        assert not queued.finished.wait(3.5)
        assert queued.is_queued
    assert len(queued.result().lr) == len(held.curve.lr) == 100_000
    assert pool.wanted_by(first) == {"": []}
    again = job(pool, first, held.request)
    assert again is not held
    assert again.is_queued
    pool.release(second)
    assert len(again.result().lr) == 100_000
    pool.stop()
