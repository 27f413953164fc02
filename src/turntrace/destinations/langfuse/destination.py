"""The Langfuse destination: spans, scores and images, each on its own route."""

from msgspec.structs import replace

from turntrace.destinations.delivery.remote import RemoteDestination
from turntrace.destinations.delivery.sender import Sender
from turntrace.destinations.langfuse import events, media, scores, spans
from turntrace.model import keys
from turntrace.model.finished import FinishedLog, FinishedSpan, Score
from turntrace.settings.model import DestinationSettings, Endpoint, Settings
from turntrace.util.runtime import runtime

# Langfuse keeps our attributes under the first, and we write the other two.
_RESERVED_METADATA = frozenset(keys.METADATA_PREFIX + name for name in ("attributes", "content", "events"))


class LangfuseDestination(RemoteDestination):
    def __init__(self, destination: DestinationSettings, settings: Settings) -> None:
        super().__init__(destination, settings)
        self._idle_events = events.IdleEvents()

    def _open_senders(self, traces: Endpoint) -> list[Sender]:
        base, folder = self.settings.base_url or "", self._folders["spans"]
        route = runtime.shared(("route", folder.path), lambda: spans.Route(base, folder))
        copies = self._sender(spans.CopyUploader(traces, base, route))
        return [
            self._sender(spans.RoutedSpanUploader(traces, base, route, copies.put)),
            self._sender(scores.ApiScoreUploader(traces, base)),
            self._sender(media.MediaUploader(traces, base)),
            copies,
        ]

    def add(self, span: FinishedSpan) -> None:
        for observation in events.observations_of(_without_clashes(span), self._idle_events.take(span)):
            super().add(observation)
        for upload in span.media:
            self.senders["media"].put(media.encode_media(span, upload), 1)

    def _encode_open(self, span: FinishedSpan) -> bytes:
        return super()._encode_open(_without_clashes(span))

    def add_log(self, log: FinishedLog) -> None:
        self._idle_events.keep(log)

    def add_score(self, score: Score) -> None:
        environment = score.environment or self._all_settings.environment
        self._add_encoded_score(scores.encode_score(score, environment))


def _without_clashes(span: FinishedSpan) -> FinishedSpan:
    """Put `app_` before each of the app's metadata keys that would replace other metadata."""
    if span.attributes.keys().isdisjoint(_RESERVED_METADATA):
        return span
    attributes = span.attributes.copy()
    for key in _RESERVED_METADATA & attributes.keys():
        attributes[key.replace(keys.METADATA_PREFIX, f"{keys.METADATA_PREFIX}app_")] = attributes.pop(key)
    return replace(span, attributes=attributes)
