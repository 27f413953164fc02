"""The Langfuse destination: spans, scores and images, each on its own route."""

from turntrace.destinations.delivery.remote import RemoteDestination
from turntrace.destinations.delivery.sender import Sender
from turntrace.destinations.langfuse import media, scores, spans
from turntrace.model.finished import FinishedSpan, Score
from turntrace.settings.model import Endpoint
from turntrace.util.threads import pool


class LangfuseDestination(RemoteDestination):
    def _open_senders(self, traces: Endpoint) -> list[Sender]:
        base, folder = self.settings.base_url or "", self._folders["spans"]
        endpoint = spans.compressed(traces)
        route = pool.shared(("route", folder.path), lambda: spans.Route(base, folder))
        copies = self._sender(spans.CopyUploader(endpoint, base, route))
        return [
            self._sender(spans.RoutedSpanUploader(endpoint, base, route, copies.put)),
            self._sender(scores.ApiScoreUploader(endpoint, base)),
            self._sender(media.MediaUploader(endpoint, base)),
            copies,
        ]

    def add(self, span: FinishedSpan) -> None:
        super().add(span)
        for upload in span.media:
            self._senders["media"].put(media.encode_media(span, upload), 1)

    def add_score(self, score: Score) -> None:
        self._add_encoded_score(scores.encode_score(score, self._all_settings.environment))
