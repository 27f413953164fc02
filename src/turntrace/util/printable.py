"""Users' text, made fit for a terminal."""

import re

# Control codes, lone surrogates, and the marks that reorder text.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def safe(value: object) -> str:
    """Return `value` as one line, with each control code spelt out instead of being obeyed."""
    text = str(value)
    return text if text.isprintable() else re.sub(_UNSAFE, lambda match: ascii(match[0])[1:-1], text)
