"""The `/telemetry` command and the status line."""

from turntrace.adapter import guard
from turntrace.model.finished import Delivery
from turntrace.pi.reducer import Reducer
from turntrace.pipeline.worker import worker
from turntrace.recording import lifecycle
from turntrace.settings.model import CONTENT_KINDS

DESCRIPTION = "Show turntrace's state, or run flush or test"
USAGE = "/telemetry [status|flush|test]"
_FLUSH_SECONDS = 5
_TEST_SECONDS = 20


def answer(arguments: str, session: Reducer | None, session_id: str | None = None) -> str:
    with guard("answering /telemetry"):
        match arguments.strip().lower():
            case "" | "status":
                return "\n".join(_status(session, session_id))
            case "flush":
                results = worker.flush(_FLUSH_SECONDS)
                return (
                    "\n".join(f"{name}: {_state(each)}" for name, each in results.items())
                    or "Nothing to send"
                )
            case "test":
                from turntrace.checks.trial import probe

                return "\n".join(map(str, probe(_TEST_SECONDS)))
        return f"Usage: {USAGE}"
    return "turntrace could not answer"


def status_line() -> str:
    destinations = lifecycle.pipeline().status()
    names = [f"{name} (failing)" if each.error else name for name, each in destinations.items()]
    return f"turntrace: {', '.join(names) or 'no destination'}"


def _status(session: Reducer | None, session_id: str | None) -> list[str]:
    run = session.run if session else None
    pipeline = lifecycle.pipeline()
    lines = [
        f"session: {session_id or (session and session.session_id) or 'none'}",
        f"active run: prompt {run.prompt_number or 1}, trace {run.trace.id:032x}"
        if run
        else "active run: none",
        f"capture: {_policy(pipeline.settings.capture)}",
    ]
    states = pipeline.status()
    for each in pipeline.settings.destinations:
        own = "" if each.capture == pipeline.settings.capture else f"; capture: {_policy(each.capture)}"
        lines.append(f"{each.name}: {_state(states.get(each.name, Delivery()))}{own}")
    return lines


def _policy(kinds: frozenset[str]) -> str:
    return ", ".join(kind for kind in CONTENT_KINDS if kind in kinds) or "metadata only"


def _state(delivery: Delivery) -> str:
    rest = {"waiting": delivery.pending, "spooled": delivery.spooled, "dropped": delivery.dropped}
    counts = [f"{delivery.sent} spans sent", *(f"{count} {name}" for name, count in rest.items() if count)]
    return ", ".join(counts) + (f"; failing: {delivery.error}" if delivery.error else "")
