"""Absolute file paths, told apart from URLs and API routes."""

import os
from functools import cache

from turntrace.privacy.patterns import Findings, compiled, digest
from turntrace.util.diagnostics import suppress

_USUAL_ROOTS = (
    b"Applications Library System Users Volumes app bin builds code data etc home lib media mnt nix opt "
    b"private proc project repo root run sbin scratch snap src srv sys tmp usr var work workspace workspaces"
)
_CHARACTER = rb"[^\x00-\x20/\\\"'`<>|*?:;,=(){}\[\]]"
# A folder's name may go on after a space, as in `Jane Doe` and `Program Files (x86)`.
_SEGMENT = rb"%s++(?:(?: (?:[A-Z0-9]%s{0,40}+|\(x86\))){1,3}+(?=[/\\]))?" % (_CHARACTER, _CHARACTER)
_STARTS_A_WORD = rb"(?:(?<![\w.~/<)}\]$%\x80-\xbf-]/)|(?<=\\[nrt]/)|(?<= -[A-Za-z]/)|(?<=\xef\xbc\x9a/))"
_POSIX = (
    rb"/(?=[\w.]|/(?<=://))(?:(?<=:/)/(?:(?<=file://)(?:localhost)?(?=/)|[^\s\"'<>\\,]*+(?P<url>))"
    rb"|%s(?=[\w.]))(?:(?(url)(?!)|/?(?:[A-Za-z]:/)?%s(?:/{1,2}%s)*+))?"
) % (_STARTS_A_WORD, _SEGMENT, _SEGMENT)
_WINDOWS_REST = rb"%s(?:(?:\\++|/)%s)*+" % (_SEGMENT, _SEGMENT)
_DRIVE = rb":(?=[\\/][^/])(?<=[A-Za-z]:)(?:(?<!\w.:)|(?<=\\[nrt].:))(?:\\++|/)" + _WINDOWS_REST
_SHARE = (
    rb"\\\\(?:(?<![\w:\\.]\\\\)|(?<=\\[nrt]\\\\))\\{0,6}+(?:\?\\++UNC\\++)?"
    rb"(?!u[0-9a-f]{4})[A-Za-z0-9][\w.-]{2,60}+\\++" + _WINDOWS_REST
)
_ROUTE = rb"/(?:api|v\d\w*|static|assets|docs|\.well-known|openapi|dev)[/.]"
_FILE_NAME = rb"\.(?!html?$|php$)[A-Za-z]\w{0,11}$"
_URLS_A_CANDIDATE = 8  # Skipping a URL is that much less work than judging a path.
_METHODS = (b"GET ", b"POST ", b"PUT ", b"PATCH ", b"DELETE ", b"HEAD ", b"OPTIONS ")
_DECORATORS = tuple(
    b".%s(%s" % (call, quote)
    for call in (b"route", b"get", b"post", b"put", b"patch", b"delete")
    for quote in (b'"', b"'")
)


def hashed(path: bytes) -> bytes:
    """The same for a Windows path whether or not the text around it was escaped."""
    if b"\\" in path:
        path = b"\\".join(filter(None, path.split(b"\\")))
    return f"[PATH_HASH:{digest(path)}]".encode()


def hashed_text(path: str) -> str:
    return hashed(path.encode(errors="replace")).decode()


def find(data: bytes) -> Findings:
    if ord("/") in data:
        for count, match in enumerate(compiled(_POSIX).finditer(data)):
            if match.lastgroup == "url":
                if count % _URLS_A_CANDIDATE == 0:
                    yield None
                continue
            start, path = match.start(), match[0].rstrip(b".!")
            if len(path) <= 3:
                yield None
            elif path.startswith(b"//"):
                yield start + 2, start + len(path), hashed(path[2:])
            elif _is_file_path(path) and not data.endswith(_METHODS + _DECORATORS, 0, start):
                yield start, start + len(path), hashed(path)
            else:
                yield None
    has_backslash = ord("\\") in data
    if ord(":") in data and (has_backslash or data.rfind(b":/") >= 0):
        for match in compiled(_DRIVE).finditer(data):
            # In escaped text, `Plan A:\nfirst` is no path.
            is_line_break = compiled(rb":(?:\\n[^\\]*+)++$").match(match[0])
            yield None if is_line_break else _windows(data, match.start() - 1, match.end())
    if has_backslash:
        for match in compiled(_SHARE).finditer(data):
            yield _windows(data, *match.span())


def _windows(data: bytes, start: int, end: int) -> tuple[int, int, bytes]:
    path = data[start:end].rstrip(b".!")
    return start, start + len(path), hashed(path)


def _is_file_path(path: bytes) -> bool:
    root, slash, _ = path[1:].partition(b"/")
    if not slash:
        return False
    if root in _roots():
        return True
    return not compiled(_ROUTE).match(path) and compiled(_FILE_NAME).search(path[-16:]) is not None


@cache
def _roots() -> frozenset[bytes]:
    """The usual top folders of any machine, and those of this one."""
    found = set(_USUAL_ROOTS.split())
    with suppress(OSError):
        found.update(os.listdir(b"/"))
    return frozenset(found - {b"dev", b"api"})
