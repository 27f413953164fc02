"""Draws docs/viewer.png from a real run of the viewer tests' coding agent: python scripts/viewer_picture.py

It needs the packages and the browser of the `viewer` suite. The model is a scripted one, on loopback.
"""

import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from integration.viewer import browsing, scenes  # noqa: E402
from tests.support import Launcher  # noqa: E402


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        Launcher(Path(scratch)) as launch,
        browsing.chromium() as browser,
    ):
        scenes.run(launch, scenes.LONG_TASK, "claude-sonnet-4-5", scenes.long_script, pace=1)
        page = browser.new_page(viewport={"width": 1360, "height": 780}, device_scale_factor=1.5)
        page.goto(browsing.serve(launch))
        page.locator("a.open").click()
        page.locator(".marker").click()
        page.locator(".details .diff").wait_for()
        page.keyboard.press("+")
        page.mouse.move(0, 0)
        page.evaluate("document.activeElement.blur()")
        page.screenshot(path=ROOT / "docs/viewer.png")


if __name__ == "__main__":
    main()
