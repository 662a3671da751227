import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("The explorer's tests need chromium on the PATH.")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=["--disable-background-networking"], timeout=0)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page logs an error, opens a dialog or asks for anything else."""
    context, problems = browser.new_context(viewport={"width": 1366, "height": 768}, offline=True), []
    context.set_default_timeout(120_000)

    def visit(path, fragment="", ready="#panel h2"):
        page, allowed = context.new_page(), (path.as_uri(), "data:", "blob:")
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(allowed) or problems.append(request.url))
        page.goto(f"{path.as_uri()}#{fragment}")
        page.locator(f"{ready}, #summary:has-text('cannot be shown')").first.wait_for()
        return page

    yield visit
    context.close()
    assert not problems
