"""Refuses every connection and name lookup that would leave this machine.

An audit hook imports neither `socket` nor `ssl`, so a test can still see who imports them first.
"""

import sys

REFUSED = "refused to leave loopback"
refusals = []
_installed = []
# Where each event has its address among its arguments.
_EVENTS = {
    "socket.connect": 1,
    "socket.sendto": 1,
    "socket.sendmsg": 1,
    "socket.getaddrinfo": 0,
    "socket.gethostbyname": 0,
    "socket.gethostbyaddr": 0,
    "socket.getnameinfo": 0,
}


def install():
    if not _installed:
        _installed.append(True)
        sys.addaudithook(_check)


def _check(event, arguments):
    if event not in _EVENTS:
        return
    address = arguments[_EVENTS[event]]
    if _EVENTS[event] and not isinstance(address, tuple):
        return  # A Unix socket.
    host = address[0] if isinstance(address, tuple) else address
    host = host.decode() if isinstance(host, bytes) else host
    if host in (None, "localhost", "::1") or (
        str(host).startswith("127.") and host.replace(".", "").isdigit()
    ):
        return
    refusals.append(f"{REFUSED}: {event} {host}")
    print(refusals[-1], file=sys.stderr)
    raise PermissionError(refusals[-1])
