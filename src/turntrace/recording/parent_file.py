"""A parent that cannot change its children's environment for each prompt leaves its span in a file."""

import json
import os
from pathlib import Path

from turntrace.util.diagnostics import suppress

VARIABLE = "TURNTRACE_HANDOVER"  # Names the folder.
NAME = "parent.json"  # W3C headers. It is absent between prompts.


def carrier_on_offer() -> dict[str, str] | None:
    if folder := os.environ.get(VARIABLE):
        with suppress(OSError, ValueError):
            return dict(json.loads(Path(folder, NAME).read_bytes()))
    return None
