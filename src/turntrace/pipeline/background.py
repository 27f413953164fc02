"""Background responses, whose usage comes with a later fetch and must be counted exactly once.

Only a response that this process started is counted here. Any process may fetch any old response, and
none can know whether another has counted it.
"""

import os

from turntrace.calls import Reply, Request
from turntrace.records import Generation

_MOST_REMEMBERED = 10_000

# By process and response id, as a forked child must not count what its parent may count too: the request
# of a response whose usage is still to come, or the result of a fetch that no start has claimed.
_responses: dict[tuple[int, str | None], Request | Reply] = {}


def started(generation: Generation, request: Request, reply: Reply) -> None:
    generation.note("turntrace.background", "started")
    result = _responses.pop((os.getpid(), reply.id), None)
    if reply.finish_reasons and reply.usage:
        return
    if isinstance(result, Reply):  # The app left this stream open, and fetched the rest.
        reply.usage, reply.cost, reply.service_tier = result.usage, result.cost, result.service_tier
    else:
        reply.usage = reply.cost = None
        _remember(reply.id, Request(model=request.model, parameters=request.parameters))


def fetched(generation: Generation, reply: Reply) -> None:
    """Keep the first fetch that sees the end, as the call's result, and silence every other."""
    generation.silent = True
    if not (reply.finish_reasons and reply.usage):
        return
    asked = _responses.pop((os.getpid(), reply.id), None)
    if isinstance(asked, Request):
        generation.request, generation.silent = asked, False
        generation.note("turntrace.background", "fetched")
    else:
        _remember(reply.id, Reply(usage=reply.usage, cost=reply.cost, service_tier=reply.service_tier))


def _remember(response_id: str | None, fact: Request | Reply) -> None:
    if response_id is not None:
        _responses[os.getpid(), response_id] = fact
    if len(_responses) > _MOST_REMEMBERED:
        del _responses[next(iter(_responses))]
