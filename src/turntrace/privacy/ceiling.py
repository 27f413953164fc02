"""The most that this whole process may capture, if its parent started it inside a narrower `context`."""

import os

from turntrace.settings.model import CONTENT_KINDS

VARIABLE = "TURNTRACE_NARROWED_TO"


def _read() -> frozenset[str] | None:
    text = os.environ.get(VARIABLE)
    return None if text is None else frozenset(CONTENT_KINDS).intersection(text.split(","))


privacy = _read()


def reload() -> None:
    global privacy
    privacy = _read()
