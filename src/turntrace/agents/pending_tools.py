"""Tool calls that a model has asked for and that have not begun: their ids, and their wait for a human."""

from collections.abc import Iterable, Mapping
from typing import Any

from turntrace.adapter import current_state, end, start
from turntrace.records import Span, Tool


class PendingTools:
    """The state of a `Scope` in which the tool calls of one reply are made, perhaps on several threads.

    It gives a tool its call id, for SDKs that pass a tool only the arguments that the model wrote.
    """

    def __init__(self, calls: Iterable[tuple[str | None, str, Mapping[str, Any]]]) -> None:
        """Each call is its id, its tool's name and its arguments."""
        self._calls = dict(enumerate(calls))

    def take(self, name: str, given: Mapping[str, Any]) -> Tool | None:
        """Return the record of the call whose very arguments are among `given`, once."""
        for index, (call_id, wanted, arguments) in list(self._calls.items()):
            fits = wanted == name and all(given.get(key) is value for key, value in arguments.items())
            if fits and self._calls.pop(index, None) is not None:
                return Tool(name=name, call_id=call_id, input=arguments, declared=True)
        return None


def tool_record(name: str, given: Mapping[str, Any]) -> Tool:
    """Return the record for a call of the app's tool `name`, with the model's call id if one is pending."""
    pending = current_state(PendingTools)
    return (pending.take(name, given) if pending else None) or Tool(name=name, input=given, declared=True)


def record_waiting(parent: Span, name: str, call_id: str | None, arguments: Any) -> None:
    """Record a call at which the SDK has paused before entering the tool."""
    end(start(Tool(name=name, call_id=call_id, input=arguments, outcome="paused"), parent))
