"""What the readers of one Pi session's model calls, tools and summaries share."""

from typing import Literal

from turntrace.adapter import capturing, end, log_event, new_trace, start
from turntrace.model.calls import AttributeValue
from turntrace.pi.content import Json, Transcript
from turntrace.records import Generation, Identity, Run, Span

Cause = Literal["shutdown", "superseded"]
MAX_REMEMBERED = 64  # Of the ids and inputs that are kept to recognise a later event.
MAX_RUN_EVENTS = 512
_FACTS = {
    **{name: name for name in ("reason", "action", "attempt", "success", "aborted", "skipped")},
    "maxAttempts": "max_attempts",
    "delayMs": "delay_ms",
    "willRetry": "will_retry",
    "tokensBefore": "tokens_before",
}


class SessionState:
    def __init__(self, agent: str, tapped: bool) -> None:
        self.agent = agent
        self.tapped = tapped  # The host runs in this process, so a transport records its model calls.
        self.session_id: str | None = None
        self.file: str | None = None  # Where the host stores the session.
        self.model: Json = {}
        self.transcript = Transcript()
        self.now = 0  # The time of the event that is being read.
        # The parent and labels of the next root span.
        self.parent: Span | None = None
        self.context: Identity | None = None
        self.aborted = self._closing = False
        self._run: Run | None = None

    @property
    def run(self) -> Run | None:
        return None if self._run is None or self._run.ended else self._run

    def record(self, generation: Generation, parent: Span | None = None) -> None:
        """Record a call that is already over, in the running trace or else in one of its own."""
        parent, trace = parent or self.run or self.parent, None
        if parent is None:
            trace, own = new_trace(), Identity(session_id=self.session_id)
            above = trace.inherited
            trace.inherited = above.over(own) if above and trace.parent_is_ours else own.over(above)
            generation.context = self.context
        generation.end_ns = self.now
        end(start(generation, parent, trace))

    def mark_aborted(self, span: Span) -> None:
        """Mark `span` as cancelled, or as incomplete if Pi aborted it only to shut down."""
        span.outcome, span.terminated_by = (
            ("incomplete", "shutdown") if self._closing else ("cancelled", None)
        )

    def mark_unfinished(self, span: Span, cause: Cause | None) -> None:
        """Give an outcome and an end time to a span whose last event never came."""
        span.outcome = "cancelled" if cause is None and self.aborted else "incomplete"
        span.terminated_by, span.end_ns = cause, self.now

    def log(self, name: str, event: Json | None = None, *, said: str = "", **more: AttributeValue) -> None:
        """Log an event on the running prompt, or else on the session. `said` is the user's text."""
        event = event or {}
        facts = {
            ours: event[key] for key, ours in _FACTS.items() if isinstance(event.get(key), str | int | float)
        }
        error = event.get("errorMessage") or event.get("finalError")
        content = {"inputs": {"input": said}} if said else {}
        if error:
            content["errors"] = {"error.message": error}
        if event.get("cwd"):
            content["cwd"] = {"cwd": event["cwd"]}
        run = self.run
        full = run is not None and len(run.events or ()) >= MAX_RUN_EVENTS
        log_event(
            name,
            facts | more,
            span=None if full else run,
            session_id=self.session_id,
            severity="warn" if name == "retry" else "error" if error else "info",
            content=content if content and capturing() else None,
        )
        if run is not None and run.events and not full:
            run.events[-1].time_ns = self.now

    def use_model(self, model: Json | None) -> None:
        if not model:
            return
        before, self.model = self.model, model
        if before and _model_name(before) != _model_name(model):
            self.log("model_switch", previous_model=_model_name(before), model=_model_name(model))


def _model_name(model: Json) -> str:
    return "/".join(filter(None, (model.get("provider"), model.get("id"))))
