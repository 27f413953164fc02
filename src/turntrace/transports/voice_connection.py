"""Joins a WebSocket's frames to the reader of its voice protocol, and that to the session's records."""

import threading
from collections.abc import Callable
from importlib import import_module

from turntrace.adapter import recording
from turntrace.model.exchange import Exchange
from turntrace.model.voice import Frame, FrameReader
from turntrace.recording.voice import VoiceSession


class VoiceConnection:
    def __init__(self, adapter: str, protocol: str, address: Callable[[], Exchange], query: str) -> None:
        module = import_module(f"turntrace.wire.voice.{protocol}")
        self._adapter = adapter
        self._session = VoiceSession(module.API, address)
        self._reader: FrameReader = module.Reader(self._session, query)
        self._lock = threading.RLock()  # Apps send on one thread and receive on another.

    def sent(self, frame: Frame) -> None:
        if recording(self._adapter):
            with self._lock:
                self._reader.sent(frame)

    def received(self, frame: Frame) -> None:
        if recording(self._adapter):
            with self._lock:
                self._reader.received(frame)

    def close(self, error: BaseException | None = None) -> None:
        with self._lock:
            self._reader.close()
            self._session.close(error)
