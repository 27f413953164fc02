"""Puts the page together from `static/`, under a policy that lets only its own script and style run."""

import json
from base64 import b64encode
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files
from urllib.parse import quote

# Joined in this order into one module, as a saved page can import nothing.
_SCRIPTS = ("dom", "route", "source", "chart", "list", "waterfall", "messages", "details", "trace", "app")
_STYLES = ("base", "list", "trace")
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">'
    '<path d="M2 3.5h7M5 8h9M8 12.5h4" stroke="#6470ee" stroke-width="3" stroke-linecap="round"/></svg>'
)


def page(trace_id: str | None = None, version: str = "", data: object = None) -> str:
    """Return the page, which opens at `trace_id` or else at the list. Without `data` it asks the server."""
    script, style = _script_and_style()
    start = f"#trace={trace_id}" if trace_id else ""
    # With no "<" in it, nothing in the data can end its element.
    text = json.dumps(data, separators=(",", ":")).replace("<", r"\u003c")
    embedded = "" if data is None else f'<script type="application/json" id="data">{text}</script>'
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy(is_served=data is None)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>turntrace</title>
<link rel="icon" href="data:image/svg+xml,{quote(_ICON)}">
<style>{style}</style>
<body data-start="{escape(start)}" data-version="{escape(version)}">
<noscript>This page needs JavaScript. In a terminal, <code>turntrace show</code> draws a trace.</noscript>
{embedded}
<script type="module">{script}</script>
</body>
</html>
"""


def policy(is_served: bool) -> str:
    script, style = (b64encode(sha256(text.encode()).digest()).decode() for text in _script_and_style())
    return (
        f"default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
        + ("; connect-src 'self'" if is_served else "")
    )


@cache
def _script_and_style() -> tuple[str, str]:
    folder = files("turntrace.viewer") / "static"

    def joined(names: tuple[str, ...], ending: str) -> str:
        return "\n".join((folder / f"{name}.{ending}").read_text(encoding="utf-8") for name in names)

    return joined(_SCRIPTS, "js"), joined(_STYLES, "css")
