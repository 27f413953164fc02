"""A TCP connection that keeps to a deadline, and never touches its descriptor once the app has closed it.

A daemon closes every descriptor, and the next file or socket that it opens gets our number.
"""

import _socket
import errno
import os
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from turntrace.util import clock, threads

if TYPE_CHECKING:
    import ssl

_READ_BYTES = 64 << 10
MAX_WAIT_SECONDS = 86_400
_POLL_SECONDS, _CONNECT_AGAIN_SECONDS = 0.25, 2.5
# Set on a thread that many share. It is asked during each wait, and True ends the request as timed out.
GIVE_WAY: ContextVar[Callable[[], bool] | None] = ContextVar("turntrace.give_way", default=None)


class _Socket(_socket.socket):
    """Closes its descriptor only while that is still the socket it began with, in garbage collection too."""

    def __init__(self, *arguments: int) -> None:
        super().__init__(*arguments)
        self._opened = os.fstat(self.fileno()) if os.name == "posix" else None

    def is_ours(self, fstat: Any = os.fstat, samestat: Any = os.path.samestat) -> bool:
        # The functions are bound early, as `os` may be gone when Python shuts down.
        try:
            return self._opened is None or bool(samestat(fstat(self.fileno()), self._opened))
        except (OSError, AttributeError):
            return False

    def close(self) -> None:
        if self.is_ours():
            super().close()
        else:
            self.detach()

    __del__ = close


class Channel:
    """A stream of bytes, encrypted or not. Every wait, from the name lookup on, ends at `deadline`."""

    def __init__(self, address: tuple[str, int], deadline: float) -> None:
        self.deadline = deadline
        self._tls: ssl.SSLObject | None = None
        *others, last = _look_up(address, deadline)
        for index, found in enumerate(others):
            # An address that stays silent must leave time for the next.
            with suppress(OSError):
                self._socket = _connect(found, seconds_left(deadline) / (len(others) + 1 - index))
                return
        while GIVE_WAY.get() and seconds_left(deadline) > _CONNECT_AGAIN_SECONDS:
            with suppress(TimeoutError):  # Nothing else can cut connecting short.
                self._socket = _connect(last, _CONNECT_AGAIN_SECONDS)
                return
        self._socket = _connect(last, seconds_left(deadline))

    def start_tls(self, context: "ssl.SSLContext", host: str) -> None:
        """Encrypt in memory, as an `SSLSocket` would use the descriptor unchecked."""
        import ssl

        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._needs_input, self._cut_off = ssl.SSLWantReadError, (ssl.SSLEOFError, ssl.SSLZeroReturnError)
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._through_tls(self._tls.do_handshake)

    def send(self, data: bytes | memoryview) -> None:
        if self._tls is None:
            self._send(data)
            return
        try:
            while data:
                data = data[self._through_tls(self._tls.write, data) :]
        except self._cut_off:
            raise BrokenPipeError from None

    def receive(self) -> bytes:
        """Wait for the next bytes. Return none once the other side has hung up."""
        if self._tls is None:
            return self._receive()
        data = b""
        with suppress(*self._cut_off):  # Many servers hang up without TLS's closing message.
            data = self._through_tls(self._tls.read, _READ_BYTES)
        return data

    def close(self) -> None:
        with suppress(OSError):
            self._socket.close()

    def _through_tls(self, operation: Callable[..., Any], *arguments: Any) -> Any:
        while True:
            try:
                result = operation(*arguments)
            except self._needs_input:
                self._send(self._outgoing.read())
                if data := self._receive():
                    self._incoming.write(data)
                else:
                    self._incoming.write_eof()
            else:
                self._send(self._outgoing.read())
                return result

    def _send(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest and seconds_left(self.deadline):
            try:
                rest = rest[self._checked_socket().send(rest) :]
            except BlockingIOError:
                self._wait(writes=True)

    def _receive(self) -> bytes:
        while True:
            self._wait(writes=False)
            try:
                return self._checked_socket().recv(_READ_BYTES)
            except BlockingIOError:
                pass

    def _checked_socket(self) -> _Socket:
        """Return the socket if it is still ours. It never blocks, so each wait ends in this check."""
        if not self._socket.is_ours():
            raise ConnectionAbortedError(errno.ECONNABORTED, "the app closed it")
        return self._socket

    def _wait(self, writes: bool) -> None:
        descriptor, seconds = self._socket.fileno(), min(seconds_left(self.deadline), _POLL_SECONDS)
        if hasattr(select, "poll"):  # `select` refuses numbers from 1024 up.
            poll = select.poll()
            poll.register(descriptor, select.POLLOUT if writes else select.POLLIN)
            poll.poll(seconds * 1000)
        else:
            select.select([] if writes else [descriptor], [descriptor] if writes else [], [], seconds)


def seconds_left(deadline: float) -> float:
    """Return the time until `deadline`, or raise `TimeoutError` if it has passed."""
    left = deadline - clock.now()
    if left <= 0 or ((must_give_way := GIVE_WAY.get()) and must_give_way()):
        raise TimeoutError
    return min(left, MAX_WAIT_SECONDS)


def _look_up(address: tuple[str, int], deadline: float) -> list[Any]:
    """Resolve `address` on a thread of its own where there is one, as the resolver takes no time limit."""
    answer: list[Any] = []

    def ask() -> None:
        try:
            answer.append(_resolve(address))
        except Exception as error:
            answer.append(error)

    if not (thread := threads.start_thread(ask, "turntrace-lookup")):
        ask()
    while thread and not thread.join(min(seconds_left(deadline), _POLL_SECONDS)):
        pass
    if isinstance(answer[0], Exception):
        raise answer[0]
    return list(answer[0])


def _resolve(address: tuple[str, int]) -> list[Any]:
    try:
        return socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
    except RuntimeError:
        if threads.threads_are_real():
            raise
    # gevent's resolver needs a thread, and Python 3.12 starts none at exit.
    return _socket.getaddrinfo(*address, type=socket.SOCK_STREAM)


def _connect(found: Any, seconds: float) -> _Socket:
    family, kind, protocol, _, address = found
    # Through `socket.socket`, which gevent makes cooperative and a test suite may forbid.
    connecting = socket.socket(family, kind, protocol)
    own = _Socket(family, kind, protocol, connecting.fileno())
    try:
        connecting.settimeout(seconds)
        connecting.connect(address)
    except BaseException:
        connecting.detach()
        own.close()
        raise
    connecting.detach()
    if own.is_ours():
        own.setblocking(False)
        own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return own
