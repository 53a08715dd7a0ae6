"""A shared server stays up: under many visitors, a killed worker and a restart."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import psutil
import pytest
from playwright.sync_api import expect

from lrviz.ui.state.session import example
from tests.support.app import LOADING_MS, free_port, listening_addresses, streamlit_run
from tests.support.designs import workspace
from tests.support.visitor import visiting

VISITORS = 20


def test_twenty_visitors_editing_at_once_each_see_only_their_own(server):
    together = Barrier(VISITORS, timeout=120)

    def edit(number):
        name, peak = f"visitor {number}", (number + 1) * 1e-3
        with visiting(server.url, workspace(name=name, run={"steps": 1000})) as visitor:
            together.wait()
            # All ask for the same curve, and each then lets go of it for one of their own.
            visitor.type("Peak learning rate", "0.5")
            visitor.type("Peak learning rate", repr(peak)).until("agree at all 1,000 steps")
        assert visitor.errors == []
        assert [(x.name, x.peak) for x in visitor.workspace.timelines.values()] == [(name, peak)]
        assert len(visitor.figures[-1]["data"]) == 2
        for line in (line for figure in visitor.figures for line in figure["data"]):
            assert line["name"].startswith(f"{name} · ")
            assert max(line["y"]) == pytest.approx(peak)

    logged = len(server.log())
    with ThreadPoolExecutor(VISITORS) as threads:
        list(threads.map(edit, range(VISITORS)))
    assert "Traceback" not in server.log()[logged:]


def test_a_killed_worker_is_replaced_and_the_visitor_is_told(server):
    with visiting(server.url, example()) as visitor:
        before = visitor.type("Run length", "19M").until("torch has traced").workspace.to_data()
        workers = psutil.Process(server.pid).children()
        next(each for each in workers if each.cmdline()[-1:] == ["torch"]).kill()

        assert visitor.until("The torch worker ended").workspace.to_data() == before
        visitor.type("Run length", "321").until("torch and Keras agree at all 321 steps")


def test_a_restart_loses_nothing_not_even_the_next_edit(server, visit):
    # With the curves that this server saves, the others need not wait for their workers.
    env = {"LRVIZ_CACHE": psutil.Process(server.pid).environ()["LRVIZ_CACHE"]}
    with visiting(server.url, example()) as visitor:
        for warmup in ("5%", "1234", "2345"):
            visitor.type("Warmup", warmup).until("agree")

    with streamlit_run(port := free_port(), env) as first:
        assert listening_addresses(first) == {"127.0.0.1"}
        app = visit(first.url).open().type("Warmup", "1234").agreed()
        before = app.curves(), app.page.url
    expect(app.field("Warmup")).to_be_disabled()

    with streamlit_run(port, env):
        # Only what could be undone is gone, which shows that the new server has taken over.
        expect(app.field("Warmup")).to_be_enabled(timeout=LOADING_MS)
        expect(app.page.get_by_role("button", name="Undo")).to_be_disabled()
        expect(app.agreed().field("Warmup")).to_have_value("1,234")
        assert (app.curves(), app.page.url) == before
        rates = app.type("Warmup", "2345").agreed().curves()["cosine · torch"]
        assert max(rates, key=rates.get) == 2345
