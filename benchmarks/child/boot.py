"""Imported by a `.pth` file in every venv: keeps the process on loopback, and starts a peer if asked."""

import os
import socket


def _refuse_unless_loopback(host):
    if host not in ("127.0.0.1", b"127.0.0.1", "::1", "localhost", b"localhost", None):
        raise ConnectionRefusedError(f"the benchmark allows only loopback, not {host!r}")


def _guarded(connect):
    def guarded(self, address):
        if self.family in (socket.AF_INET, socket.AF_INET6):
            _refuse_unless_loopback(address[0])
        return connect(self, address)

    return guarded


def _getaddrinfo(host, *args, _resolve=socket.getaddrinfo, **kwargs):
    _refuse_unless_loopback(host)
    return _resolve(host, *args, **kwargs)


# Not an audit hook, which would tax every audited call and so skew the figures.
socket.socket.connect = _guarded(socket.socket.connect)
socket.socket.connect_ex = _guarded(socket.socket.connect_ex)
socket.getaddrinfo = _getaddrinfo

if starter := os.environ.get("BENCHMARK_START"):
    from benchmarks.child import starters

    getattr(starters, starter)(os.environ["BENCHMARK_PARTS"].split(), os.environ["BENCHMARK_CONTENT"] == "on")
