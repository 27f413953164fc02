import os

import pytest

from integration.viewer import browsing, scenes
from tests.support import Launcher


@pytest.fixture(scope="session")
def browser():
    with browsing.chromium() as browser:
        yield browser


@pytest.fixture(autouse=True)
def _own_store(_isolation, launch):
    """Spans that a test stores go where its launched programs look."""
    os.environ["TURNTRACE_DIR"] = str(launch.directory)


@pytest.fixture
def page(browser):
    """A page that fails the test on any console message, dialog, or request to another origin."""
    context = browser.new_context(viewport={"width": 1440, "height": 900}, permissions=["clipboard-read"])
    page, faults, urls = context.new_page(), [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    context.on("request", lambda request: urls.append(request.url))
    yield page
    context.close()
    assert not faults
    if urls and urls[0].startswith("file:"):
        assert set(urls) == {urls[0]}
    else:
        assert len({url.split("/")[2] for url in urls}) <= 1


@pytest.fixture(params=["served", "saved"])
def viewer_of(request, tmp_path):
    """Gives the URL of a launcher's store, once from the server and once as a file."""
    if request.param == "served":
        return browsing.serve
    return lambda launch, *arguments: browsing.save(launch, tmp_path / "page.html", *arguments)


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A store of three real runs: a long one with faults, then a short one without content and with it."""
    with Launcher(tmp_path_factory.mktemp("shop")) as launch:
        scenes.run(launch, scenes.LONG_TASK, "claude-sonnet-4-5", scenes.long_script)
        scenes.run(
            launch, scenes.SHORT_TASK, "claude-haiku-4-5", scenes.short_script, privacy="metadata-only"
        )
        scenes.run(launch, scenes.SHORT_TASK, "claude-haiku-4-5", scenes.short_script)
        yield launch
