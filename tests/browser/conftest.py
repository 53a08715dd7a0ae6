import subprocess
import sys

import pytest

from tests.support.app import App, chromium, chromium_on_path, free_port, new_tab, streamlit_run


@pytest.fixture(scope="session")
def browser():
    if not chromium_on_path():
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
    # A test's page is gone before the optimising compiler has paid for itself.
    with chromium("--js-flags=--max-opt=1") as launched:
        yield launched


@pytest.fixture(scope="session")
def server():
    with streamlit_run(free_port()) as process:
        yield process


@pytest.fixture(scope="session")
def warm_tab(browser):
    """Most of a page load is compiling Streamlit and Plotly, which a tab need do only once."""
    return new_tab(browser)


@pytest.fixture
def visit(browser, server, warm_tab):
    """Makes visitors. Whatever they do, the page must not fail or contact another host."""
    apps, logged = [], len(server.log())

    def new_visitor(url=server.url):
        is_free = url == server.url and all(app.page is not warm_tab for app in apps)
        apps.append(App(browser, url, warm_tab if is_free else None))
        return apps[-1]

    yield new_visitor
    for app in apps:
        if app.page is warm_tab:
            app.leave()
        else:
            app.page.context.close()
    for app in apps:
        assert app.errors == []
        web = [url for url in app.requests if not url.startswith(("data:", "blob:"))]
        assert [url for url in web if not url.startswith("http://127.0.0.1:")] == []
    assert "Traceback" not in server.log()[logged:]


@pytest.fixture
def app(visit):
    return visit().open()
