"""Background responses, whose usage comes with a later fetch and must be counted exactly once.

Only a response that this process started is counted here. Any process may fetch any old response, and
none can know whether another has counted it.
"""

import os

from turntrace import wire
from turntrace.calls import Reply, Request
from turntrace.records import Generation

_MOST_REMEMBERED = 10_000
_FIRST_CHUNKS = 16

# By response id: what was asked while its usage is still to come, and None once that is counted.
_responses: dict[tuple[int, str], Request | None] = {}


def started(generation: Generation, request: Request, reply: Reply) -> None:
    generation.note("turntrace.background", "started")
    if reply.id is None:
        return
    if _key(reply.id) in _responses and _responses[_key(reply.id)] is None:
        reply.usage = reply.cost = None  # A fetch overtook this stream.
    elif reply.finish_reasons and reply.usage:
        _remember(reply.id, None)
    else:
        reply.usage = reply.cost = None
        _remember(reply.id, Request(model=request.model, parameters=request.parameters))


def fetched(generation: Generation, reply: Reply) -> None:
    """Keep the first fetch that sees the end, as the call's result, and silence every other."""
    asked = None
    if reply.id and reply.finish_reasons and reply.usage:
        key = _key(reply.id)
        asked = _responses[key] if key in _responses else _still_streaming(reply.id)
    if asked is None or reply.id is None:
        generation.silent = True
        return
    _remember(reply.id, None)
    generation.request = asked
    generation.note("turntrace.background", "fetched")


def _still_streaming(response_id: str) -> Request | None:
    """The app may leave a stream open and fetch the rest, so that the fetch is the first to end."""
    from turntrace.tracing.runtime import open_spans

    for span in list(open_spans):
        if isinstance(span, Generation) and span.api == "openai.responses" and span.request_body:
            seen = span.reader is not None and span.reader.reply.id == response_id
            if seen or response_id.encode() in b"".join(span.chunks[:_FIRST_CHUNKS]):
                request = wire.read_request(span.api, span.path, span.request_body)
                if request is not None and request.background:
                    return Request(model=request.model, parameters=request.parameters)
    return None


def _remember(response_id: str, request: Request | None) -> None:
    _responses[_key(response_id)] = request
    if len(_responses) > _MOST_REMEMBERED:
        del _responses[next(iter(_responses))]


def _key(response_id: str) -> tuple[int, str]:
    """A forked child must not count what its parent may count too."""
    return os.getpid(), response_id
