import os

import pytest

from tests.support.console import CHROMIUM, logged_in, visit
from tests.support.gateway import started, write_config

# Otherwise most of the CPU goes on an emulated graphics card, and on an address bar's pop-ups for each profile.
LEAN = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,InitialWebUI,"
    "SpareRendererForSitePerProcess",
]


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Gives a folder, and what starts a server there with a data folder of its own."""
    folder = tmp_path_factory.mktemp("console")

    def start(command=("start",), **config):
        config["memory"] = {"embeddings": {"enabled": False}} | config.get("memory", {})
        start.config = write_config(folder, **config)
        start.env = os.environ | {"CODEWEIR_DATA_DIR": str(tmp_path_factory.mktemp("data"))}
        return started(start.config, command=command, env=start.env)

    start.folder = folder
    return start


@pytest.fixture(scope="module")
def playwright():
    """Not for the whole session: while Playwright's loop runs, no async test can in this process."""
    api = pytest.importorskip("playwright.sync_api")
    api.expect.set_options(timeout=30_000)
    with api.sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def browser(playwright):
    if CHROMIUM is None:
        pytest.skip("Chromium is not on PATH")
    return playwright.chromium.launch(executable_path=CHROMIUM, args=LEAN)


@pytest.fixture
def open_page(browser):
    """Opens an address in a new profile. A script error or a breach of the content security policy fails the test."""
    contexts, faults = [], []

    def open_page(url=None, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        if url:
            visit(page, url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(server, open_page):
    """Logged in to the module's `server`, with a clock that a test can move. It agrees to every confirmation."""
    page = open_page(**logged_in(server.base, server.session))
    page.clock.install()
    page.on("dialog", lambda dialog: dialog.accept())
    return page
