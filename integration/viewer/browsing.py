"""Starts `turntrace view` and a headless Chromium that stays off the network."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@contextmanager
def chromium():
    path = os.getenv("CHROMIUM") or next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    assert path, "run scripts/install-chromium, or set CHROMIUM to a browser's path"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        yield browser
        browser.close()


def serve(launch, *arguments):
    """Return the URL of a viewer of the launcher's store, which ends with the launcher."""
    process = launch.start(["-m", "turntrace", "view", "--no-open", *arguments], how="untraced")
    url = process.stdout.readline().strip()
    assert url, process.stderr.read()
    return url


def save(launch, path, *arguments):
    launch(["-m", "turntrace", "view", "--out", path, *arguments], how="untraced")
    return path.as_uri()
