"""Puts a trace's spans in the order in which they are drawn."""

from collections.abc import Iterable
from typing import NamedTuple

from turntrace.model import keys
from turntrace.model.finished import FinishedSpan
from turntrace.store.index import Row, row_of

_DEEPEST = 8


class Node(NamedTuple):
    span: FinishedSpan
    row: Row
    # For this span and each of its nearest ancestors, outermost first: whether a sibling follows it.
    followed: tuple[bool, ...]
    has_children: bool

    @property
    def error_text(self) -> str:
        """What the error said, if that was captured. A span's status starts with the error's type."""
        kind = self.span.attributes.get(keys.ERROR_TYPE)
        return "" if self.span.status_message == kind else self.span.status_message.removeprefix(f"{kind}: ")


def ordered(spans: Iterable[FinishedSpan]) -> list[Node]:
    """Depth first, by start time. A span whose parent is missing becomes a root."""
    waiting = {span.span_id: span for span in sorted(spans, key=lambda span: (span.start_ns, -span.end_ns))}
    children: dict[int, list[FinishedSpan]] = {}
    for span in waiting.values():
        children.setdefault(span.parent_id, []).append(span)
    roots = [span for span in waiting.values() if span.parent_id not in waiting]
    nodes: list[Node] = []
    # The spans after the roots matter only where damaged ids form a ring.
    for root in [*roots, *waiting.values()]:
        stack: list[tuple[FinishedSpan, tuple[bool, ...]]] = [(root, ())]
        while stack:
            span, followed = stack.pop()
            if waiting.pop(span.span_id, None) is None:
                continue
            below = children.get(span.span_id, [])
            nodes.append(Node(span, row_of(span), followed, bool(below)))
            above = followed[1 - _DEEPEST :]
            stack.extend((child, (*above, child is not below[-1])) for child in reversed(below))
    return nodes
