import subprocess
import sys

import pytest

from tests.support.app import App, chromium, chromium_on_path, free_port, streamlit_run


@pytest.fixture(scope="session")
def browser():
    if not chromium_on_path():
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def server():
    with streamlit_run(free_port()) as process:
        yield process


@pytest.fixture
def visit(browser, server):
    """Makes visitors. Whatever they do, the page must not fail or contact another host."""
    apps, logged = [], len(server.log())

    def new_visitor(url=server.url, **options):
        apps.append(App(browser, url, **options))
        return apps[-1]

    yield new_visitor
    for app in apps:
        app.context.close()
        assert app.errors == []
        web = [url for url in app.requests if not url.startswith(("data:", "blob:"))]
        assert [url for url in web if not url.startswith("http://127.0.0.1:")] == []
    assert "Traceback" not in server.log()[logged:]


@pytest.fixture
def app(visit):
    return visit().open()
