"""LlamaIndex: components that send documents to a model as user text, with no engine around them."""

import re
from typing import Any

from turntrace.adapter import Call, current, enclosing, follow, guard, recording, start
from turntrace.records import Run, Scope, Tool

# The template variables that synthesizers, index builders, extractors, rerankers and evaluators fill,
# and the names that an app's own templates are apt to give a document.
_DOCUMENTS = re.compile("text|response|answer|schema|history|doc|content|chunk|passage|node")


def start_component(call: Call) -> Scope | None:
    if (run := enclosing(Run)) is None:
        return Scope(purpose="documents")
    mix_roles(run)
    return None


def mix_roles(run: Run) -> None:
    if enclosing(Tool) is None:  # Under a tool, all is tool I/O already.
        run.mixed_roles = run.mixed_system = True


def start_template(call: Call) -> Scope | None:
    return start_component(call) if any(map(_DOCUMENTS.search, call.kwargs)) else None


def note_stream(call: Call) -> None:
    """An async stream calls the model only as it is read, after `astream` has returned."""
    if isinstance(scope := current(), Scope) and scope.purpose == "documents":
        name = call.function.__name__.removeprefix("astream_").replace("to_tokens", "gen")
        call.replace(name, follow(scope, call.arg(name)))


async def stream_structured(function: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """Some models send the request as the stream is made, and others as it is read."""
    call = Call(function, instance, args, kwargs)
    return _followed(call, await _followed(call, function(*args, **kwargs)))


def _followed(call: Call, work: Any) -> Any:
    with guard("reading a LlamaIndex template's variables"):
        if recording("llama-index") and (scope := start_template(call)) is not None:
            return follow(start(scope), work)
    return work
