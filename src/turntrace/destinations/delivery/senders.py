"""The senders of a destination, one for each kind of data, so that none holds up another."""

from collections.abc import Callable
from pathlib import Path

from turntrace.destinations import otlp
from turntrace.destinations.delivery import spool
from turntrace.destinations.delivery.connections import origin_of, prepare
from turntrace.destinations.delivery.outcomes import Carrier
from turntrace.destinations.delivery.sender import Sender
from turntrace.settings.model import DestinationSettings, Endpoint
from turntrace.util.threads import pool


def folders_of(destination: DestinationSettings, directory: Path) -> dict[str, spool.Folder]:
    """A destination's folders in the spool, by the kind of data."""
    endpoints = {"spans": destination.traces, "logs": destination.logs, "scores": destination.logs}
    if destination.kind == "langfuse":
        endpoints = dict.fromkeys(("spans", "scores", "media", "unconfirmed"), destination.traces)
    root = spool.root_of(directory.absolute())
    return {
        signal: spool.Folder(
            root / f"{spool.address_of(destination.kind, endpoint)}.{signal}", origin_of(endpoint.url)
        )
        for signal, endpoint in endpoints.items()
        if endpoint is not None
    }


def senders_of(destination: DestinationSettings, directory: Path) -> dict[str, Sender]:
    """Spans first. A later `instrument()` call with the same URL and credentials gets the same senders."""
    assert destination.traces is not None
    prepare(destination.traces)
    folders = folders_of(destination, directory)
    senders: dict[str, Sender] = {}

    def add(signal: str, endpoint: Endpoint, build: Callable[[Endpoint], Carrier]) -> None:
        folder = folders[signal]
        senders[signal] = pool.shared(folder.path, lambda: Sender(destination.name, build(endpoint), folder))
        senders[signal].carrier.client.endpoint = endpoint

    if destination.kind != "langfuse":
        add("spans", destination.traces, otlp.SpanCarrier)
        if destination.logs is not None:
            add("logs", destination.logs, otlp.LogCarrier)
            add("scores", destination.logs, otlp.ScoreCarrier)
        return senders

    from turntrace.destinations.langfuse import media, scores, spans

    base = destination.base_url or ""
    route = pool.shared(("route", folders["spans"].path), lambda: spans.Route(base, folders["spans"]))
    endpoint = spans.compressed(destination.traces)
    add("unconfirmed", endpoint, lambda each: spans.CopyCarrier(each, base, route))
    copies = senders.pop("unconfirmed")
    add("spans", endpoint, lambda each: spans.SpanCarrier(each, base, route, copies.put))
    add("scores", endpoint, lambda each: scores.ScoreCarrier(each, base))
    add("media", endpoint, lambda each: media.MediaCarrier(each, base))
    return senders | {"unconfirmed": copies}
