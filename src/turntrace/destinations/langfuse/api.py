"""What the uploaders for Langfuse's JSON routes share."""

from typing import Any

import msgspec

from turntrace.destinations.delivery.client import Response
from turntrace.destinations.delivery.outcomes import Accepted, Failure, Uploader, failure_of
from turntrace.settings.model import Endpoint

MAX_INGESTION_BYTES = 3_500_000


class ApiUploader(Uploader):
    def __init__(self, endpoint: Endpoint, base_url: str) -> None:
        super().__init__(endpoint)
        self._api = f"{base_url}/api/public"

    def call(self, method: str, route: str, body: Any = None) -> Response:
        if body is None:
            return self.client.request(method, self._api + route)
        headers = {"Content-Type": "application/json"}
        return self.client.request(method, self._api + route, msgspec.json.encode(body), headers)

    def ingest(self, events: list[dict[str, Any]]) -> Accepted | Failure:
        """Send events to the batch route. A rejected trace event is not counted, as it is no item of ours."""
        if len(msgspec.json.encode(events)) > MAX_INGESTION_BYTES:
            return Failure("it is too large for Langfuse's ingestion route", "size")
        response = self.call("POST", "/ingestion", {"batch": events})
        if failure := failure_of(response, self.client.endpoint):
            return failure
        errors = [error for error in response.json().get("errors") or () if isinstance(error, dict)]
        if any(error.get("status") in (429, 500, 502, 503, 504) for error in errors):
            return Failure("Langfuse could not store part of a batch", "unknown")
        return Accepted(sum(not str(error.get("id")).endswith("-trace") for error in errors))
