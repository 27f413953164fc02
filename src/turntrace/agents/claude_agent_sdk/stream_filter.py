"""Drops the stream events that neither the app nor we need, before they wake the SDK's reader."""

import re
from collections.abc import Callable

_BLOCK_EVENT = b'{"type":"stream_event","event":{"type":"content_block_'
# Quotes inside a JSON string are escaped, so no reply's text can match.
_MAIN_AGENTS_CONTENT = re.compile(
    rb'(?:"(?:text|thinking|partial_json)":"[^"]|"type":"tool_use").*"parent_tool_use_id":null'
)


class StreamFilter:
    """Passes the CLI's output to `feed`, less a reply's block events after its first content."""

    def __init__(self, feed: Callable[[bytes], None]) -> None:
        self._feed = feed
        self._at_line_start = self._content_passed = False

    def __call__(self, data: bytes) -> None:
        if needed := b"".join([line for line in data.splitlines(keepends=True) if self._is_needed(line)]):
            self._feed(needed)

    def _is_needed(self, line: bytes) -> bool:
        began, self._at_line_start = self._at_line_start, line.endswith(b"\n")
        if not (began and self._at_line_start):
            self._content_passed = False  # A line that came in pieces may begin a reply.
        elif line.startswith(_BLOCK_EVENT):
            if self._content_passed:
                return False
            self._content_passed = _MAIN_AGENTS_CONTENT.search(line) is not None
        elif b'"message_start"' in line:
            self._content_passed = False
        return True
