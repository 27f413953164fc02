"""What is recorded of a WebSocket, whichever library carries it: Responses calls, or a voice session."""

import re
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

from turntrace.adapter import end, recording, start
from turntrace.model.exchange import Exchange
from turntrace.recording.ending import abandon
from turntrace.recording.spans import receive
from turntrace.records import Generation
from turntrace.util.clock import now_ns
from turntrace.util.diagnostics import guard
from turntrace.wire.decoding import Shape

_LAST_EVENTS = frozenset(
    ("error", *(f"response.{how}" for how in ("completed", "incomplete", "failed", "cancelled", "done")))
)
# How a Live session begins, for a gateway that serves it at a path of its own.
_LIVE_SETUP = re.compile(r'\s*\{\s*"setup"\s*:\s*\{\s*"model"')
_READING = "reading a WebSocket message"


class Address(NamedTuple):
    scheme: str
    host: str
    port: int | None
    path: str
    query: str

    def exchange(self) -> Exchange:
        scheme, host, port, path, _ = self
        return Exchange(
            scheme=scheme, host=host, port=port, path=path, status_code=101, idle=True, last_read_ns=now_ns()
        )


class _Recorder(Protocol):
    def sent(self, frame: str | bytes) -> None: ...

    def received(self, frame: str | bytes) -> None: ...

    def close(self, error: BaseException | None = None) -> None: ...


class _Envelope(Shape):
    type: str | None = None
    stream_id: str | None = None


class _ResponsesCalls:
    """One connection's open calls. Those with the same `stream_id` are answered in order."""

    def __init__(self, adapter: str, address: Address) -> None:
        self._adapter, self._address = adapter, address
        self._calls: dict[str | None, deque[Generation]] = {}

    def sent(self, frame: str | bytes) -> None:
        data, envelope = _decode(frame)
        if envelope.type == "response.create" and recording(self._adapter):
            exchange = self._address.exchange()
            exchange.request_body = data
            generation = start(Generation(api="openai.responses", exchange=exchange))
            self._calls.setdefault(envelope.stream_id, deque()).append(generation)

    def received(self, frame: str | bytes) -> None:
        data, envelope = _decode(frame)
        if queue := self._calls.get(envelope.stream_id):
            receive(queue[0], b"data:%b\n\n" % data.replace(b"\n", b" "))
            if envelope.type in _LAST_EVENTS:
                end(queue.popleft())
                if not queue:
                    del self._calls[envelope.stream_id]

    def waited(self) -> None:
        for generation in self._open():
            generation.exchange.last_read_ns = now_ns()

    def close(self, error: BaseException | None = None) -> None:
        for generation in self._open():
            abandon(generation, error)
        self._calls.clear()

    def _open(self) -> list[Generation]:
        return [generation for queue in list(self._calls.values()) for generation in queue]


def _decode(frame: str | bytes) -> tuple[bytes, _Envelope]:
    data = frame.encode(errors="replace") if isinstance(frame, str) else frame
    return data, _Envelope.from_json(data) or _Envelope()


class Connections:
    """One library's connections. Each is judged at its first frame, and most are then left alone."""

    def __init__(self, adapter: str, address_of: Callable[[Any], Address | None]) -> None:
        self._adapter, self._address_of = adapter, address_of
        self._recorders: weakref.WeakKeyDictionary[Any, _Recorder | None] = weakref.WeakKeyDictionary()

    def sent(self, connection: Any, frame: object) -> None:
        with guard(_READING):
            if isinstance(frame, str | bytes) and (recorder := self._recorder(connection, frame)):
                recorder.sent(frame)

    def received(self, connection: Any, frame: object) -> None:
        with guard(_READING):
            if isinstance(frame, str | bytes) and (recorder := self._recorder(connection, frame)):
                recorder.received(frame)

    def waited(self, connection: Any) -> None:
        """Note that a read was cancelled or timed out, which leaves the connection open."""
        if isinstance(recorder := self._recorders.get(connection), _ResponsesCalls):
            recorder.waited()

    def closed(self, connection: Any, error: BaseException | None = None) -> None:
        if recorder := self._recorders.get(connection):
            _close(recorder, error)

    def _recorder(self, connection: Any, frame: str | bytes) -> _Recorder | None:
        try:
            return self._recorders[connection]
        except KeyError:
            address = self._address_of(connection)
            made = self._new_recorder(address, frame) if address else None
            recorder = self._recorders.setdefault(connection, made)
            if recorder is not None and recorder is made:
                weakref.finalize(connection, partial(_close, recorder)).atexit = False
            return recorder

    def _new_recorder(self, address: Address, frame: str | bytes) -> _Recorder | None:
        if address.path.endswith("/responses"):
            return _ResponsesCalls(self._adapter, address)
        is_live = "BidiGenerateContent" in address.path or (
            isinstance(frame, str) and _LIVE_SETUP.match(frame)
        )
        if not (is_live or address.path.endswith("/realtime")) or not recording(self._adapter):
            return None
        from turntrace.transports.voice_connection import VoiceConnection

        protocol = "gemini_live" if is_live else "openai_realtime"
        return VoiceConnection(self._adapter, protocol, address.exchange, address.query)


def _close(recorder: _Recorder, error: BaseException | None = None) -> None:
    with guard("closing a WebSocket"):
        recorder.close(error)
