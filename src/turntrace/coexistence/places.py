"""Where the app's tracer provider sends its spans. OpenTelemetry tells nobody, so private fields are read."""

from base64 import b64decode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from turntrace.settings.model import DestinationSettings
from turntrace.util.urls import place


def senders(processor: Any) -> Iterator[Any]:
    """Yield the innermost span processors, without those that do nothing as a span ends."""
    inner = getattr(processor, "_span_processors", None)
    if inner is None and (wrapped := getattr(processor, "processor", None)) is not None:
        inner = (wrapped,)
    if inner is not None:
        for each in inner:
            yield from senders(each)
    elif (code := getattr(processor.on_end, "__code__", None)) is None or code.co_names or code.co_freevars:
        yield processor


def sends_to(processor: Any, to: DestinationSettings) -> bool:
    exporter = getattr(processor, "span_exporter", None)
    if exporter is not None and exporter is to.target:
        return True
    if to.public_key:
        return to.public_key in (getattr(processor, "public_key", None), basic_user(_headers(exporter)))
    return to.traces is not None and place(str(getattr(exporter, "_endpoint", ""))) == place(to.traces.url)


def has_other_headers(processor: Any, to: DestinationSettings) -> bool:
    """Return whether a header that both send differs, as the keys of two projects at one URL do."""
    theirs = _headers(getattr(processor, "span_exporter", None))
    ours = to.traces.headers if to.traces else {}
    return any(theirs.get(name.lower(), value) != value for name, value in ours.items())


def _headers(exporter: Any) -> dict[str, str]:
    headers = getattr(getattr(exporter, "_client", exporter), "_headers", None)
    return {name.lower(): value for name, value in headers.items()} if isinstance(headers, Mapping) else {}


def basic_user(headers: Mapping[str, str]) -> str | None:
    """Return the user in a Basic `authorization` header, which for Langfuse is the public key."""
    with suppress(ValueError):
        login = b64decode(headers.get("authorization", "").rpartition(" ")[2] + "==").decode()
        return login.partition(":")[0]
    return None
