import pytest
from playwright.sync_api import expect, sync_playwright

from daemon.demo.house import SimulatedHouse
from tests.page.browsing import FLAGS, RULES, sign_in
from tests.support.servers import program

expect.set_options(timeout=30_000)


@pytest.fixture
def house():
    with SimulatedHouse() as house:
        yield house


@pytest.fixture
def settled(house):
    with house.daemon(RULES) as child:
        yield child
        assert "Traceback" not in child.log.read_text()


# Not for the session: while Playwright runs, its event loop keeps async tests from starting theirs.
@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def page(browser, settled):
    """Signed in as ana. It may neither break the CSP, nor raise, nor fetch anything from elsewhere."""
    with browser.new_context() as context:
        page, trouble = context.new_page(), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and trouble.append(line.text))
        page.on("request", lambda request: request.url.startswith(settled.url) or trouble.append(request.url))
        sign_in(page, settled.url, settled.token)
        yield page
        assert not trouble
