"""A destination that is reached over HTTP."""

from contextlib import suppress
from urllib.request import Request, urlopen

from turntrace.export.encoding import encode_spans
from turntrace.export.memory import ImmediateDestination
from turntrace.finished import FinishedSpan
from turntrace.settings.model import DestinationSettings, Settings


class RemoteDestination(ImmediateDestination):
    def __init__(self, destination: DestinationSettings, settings: Settings) -> None:
        super().__init__(destination)
        self._all = settings
        self._spans: list[FinishedSpan] = []

    def add(self, span: FinishedSpan) -> None:
        self._spans.append(span)

    def seal(self, hurry: bool) -> None:
        spans, self._spans, endpoint = self._spans, [], self.settings.traces
        if spans and endpoint:
            headers = {**endpoint.headers, "Content-Type": "application/x-protobuf"}
            with (
                suppress(OSError),
                urlopen(Request(endpoint.url, encode_spans(spans, self._all), headers), timeout=5),
            ):
                self._sent += len(spans)
