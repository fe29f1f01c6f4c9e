"""Opens the viewer's pages in a real Chromium. A test module imports the fixture `browser` from here."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from eovkit.viewer.page import View

_OFF_THE_NETWORK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


# Each module that imports it gets a fixture of its own, and Playwright allows one at a time.
@pytest.fixture(scope="module")
def browser():
    names = filter(None, [os.environ.get("EOVKIT_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"])
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("there is no chromium on PATH, and EOVKIT_CHROMIUM names none")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_OFF_THE_NETWORK)


@contextmanager
def opened(browser, source: View | Path, fragment="", *, scheme="light", width=1280, height=800):
    """The page, drawn. Leaving the block fails on any console error, page error, dialog or request."""
    with TemporaryDirectory() as folder:
        if isinstance(source, View):
            html, source = source.html(), Path(folder) / "view.html"
            source.write_text(html, encoding="utf-8")
        address, problems = source.resolve().as_uri(), []
        page = browser.new_page(viewport={"width": width, "height": height}, color_scheme=scheme, offline=True)
        page.set_default_timeout(10_000)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append(f"a dialog: {dialog.message}"), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(address) or problems.append(request.url))
        try:
            page.goto(address + fragment)
            assert not problems
            yield page
            assert not problems
        finally:
            page.close()
