"""Scores, for both generations of Langfuse's API."""

from typing import Any

import msgspec

from turntrace.destinations.delivery.outcomes import Accepted, Failure, Outcome
from turntrace.destinations.langfuse.api import ApiUploader
from turntrace.model.finished import Score
from turntrace.otlp.encoding import well_formed
from turntrace.util.clock import iso_time

_ARRAYS_SINCE = (4, 59)


def encode_score(score: Score, environment: str | None) -> bytes:
    """Return one line of JSON, as `POST /api/public/scores` takes it."""
    value = score.value
    kind = "CATEGORICAL" if isinstance(value, str) else "BOOLEAN" if isinstance(value, bool) else "NUMERIC"
    texts = {
        "id": score.id,
        "name": score.name,
        "dataType": kind,
        "timestamp": iso_time(score.time_ns),
        "traceId": score.trace_id and f"{score.trace_id:032x}",
        "observationId": score.trace_id and score.span_id and f"{score.span_id:016x}",
        "sessionId": not score.trace_id and score.session_id,
        "comment": score.comment,
        "environment": environment,
    }
    body: dict[str, Any] = {key: well_formed(str(text)) for key, text in texts.items() if text}
    body["value"] = well_formed(value) if isinstance(value, str) else float(value)
    return msgspec.json.encode(body) + b"\n"


class ApiScoreUploader(ApiUploader):
    signal = noun = "scores"
    _takes_arrays = True

    def send(self, data: bytes, count: int) -> Outcome:
        # Of two with one id, Langfuse may keep either when they come together.
        scores = [*{score["id"]: score for score in msgspec.json.Decoder().decode_lines(data)}.values()]
        version = self.version()
        # Older servers take one score at a time there, and a batch only as ingestion events.
        is_older = not isinstance(version, Failure) and () < version < _ARRAYS_SINCE
        if self._takes_arrays and not is_older:
            response = self.call("POST", "/scores", scores)
            # This route may share its rate limit with reads. Ingestion has a far higher one of its own.
            if response.status not in (400, 404, 405, 429):
                rejected = response.json().get("rejected") if response.status == 207 else 0
                return self.failure(response) or Accepted(rejected if isinstance(rejected, int) else 0)
        outcome = self.ingest([_event(score) for score in scores])
        self._takes_arrays = self._takes_arrays and outcome != Accepted(0)
        return outcome


def _event(score: dict[str, Any]) -> dict[str, Any]:
    moment = score.pop("timestamp")
    return {"id": f"{score['id']}-{moment}", "type": "score-create", "timestamp": moment, "body": score}
