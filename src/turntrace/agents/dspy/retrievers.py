"""DSPy: retrievers, and the embedding calls that one of them makes on a thread of its own."""

from typing import Any

from msgspec import Struct

from turntrace.adapter import Call, is_a
from turntrace.records import Scope, Step


class _Search(Struct):
    retriever: Any
    query: Any


# The searches whose query has not been embedded yet, oldest first.
_waiting: dict[Step[_Search], None] = {}


def start(call: Call) -> Step[_Search]:
    retriever, query = call.instance, call.args[0] if call.args else call.arg("query")
    step = Step(name=type(retriever).__name__, kind="retriever", input=query, state=_Search(retriever, query))
    if is_a(retriever, "Embeddings"):
        for stale in [each for each in list(_waiting) if each.ended]:
            _waiting.pop(stale, None)
        _waiting[step] = None
    return step


def finish(step: Step[_Search], result: Any) -> None:
    step.output = getattr(result, "passages", result)


def start_batch(call: Call) -> Scope | None:
    """Put a batch under its search, unless it serves several traces, as then it belongs to none."""
    steps = [_take(call.instance, query) for query in call.arg("queries")]
    first = steps[0] if steps else None
    if first is not None and all(step is not None and step.trace is first.trace for step in steps):
        return Scope(parent=first)
    return None


def _take(retriever: Any, query: Any) -> Step[_Search] | None:
    for step in list(_waiting):
        search = step.state_as(_Search)
        if search and search.retriever is retriever and search.query is query:
            _waiting.pop(step, None)
            return step
    return None
