"""What all tests share: no use of the user's cache, and little time spent on garbage."""

import gc
import os

import pytest

from lrviz.engine.pool import shared_pool

os.environ["LRVIZ_CACHE"] = "off"  # until there is a temporary folder


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports the frameworks, whose objects no garbage collection need go through."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def _session_cache(tmp_path_factory):
    # This process keeps its curves in memory only, or the long traces would fill the disk.
    shared_pool()
    os.environ["LRVIZ_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _test_cache(monkeypatch, tmp_path_factory):
    """A server or a command that a test starts finds nothing that another test traced."""
    folder = tmp_path_factory.getbasetemp() / "caches" / os.urandom(8).hex()
    monkeypatch.setenv("LRVIZ_CACHE", str(folder))
