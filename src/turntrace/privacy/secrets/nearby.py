"""Words that look like a credential, anywhere on a line that speaks of one or of logging in."""

from itertools import repeat

from turntrace.privacy.patterns import REDACTED, Findings, compiled
from turntrace.privacy.secrets.tokens import is_id_label, looks_random

MAX_BYTES_BEFORE, MAX_BYTES_AFTER = 48, 160
_CUES = (  # Each begins with a literal, which `re` skips to quickly.
    rb"p(?:ass(?![ei][dns])|wd?\b|(?<=[fm]tp)\w*\()",  # set_password, rootpw, FTP(, but not passed
    rb"c(?:re(?:t|d[es])|onnect|rypt|lient\()",  # secret, credential, getConnection, decrypt
    rb"u(?:th(?<=auth)(?!ors?\b)|ser\b)",  # masterauth, add_user
    rb"g(?<=log)[ -]?in",  # log in
    rb"jwt",
)
HINTS = (b"crypt", b"nnect", b"user", b"log", b"client(", b"tp", b"jwt")
# Digits as 0, capitals as A, other letters as a, and the signs that passwords have as !
_SHAPES = bytes(
    ord("0" if c.isdigit() else "A" if c.isupper() else "a" if c.islower() else "!" if c in b"!@#$%*" else c)
    for c in (bytes([byte]) for byte in range(256))
)
_WORD = (  # A word of its own, "quoted", >tagged< or after a user's name, that is not in camelCase
    rb"[ \t\"'`>:/=](?=[aA0!]{8})(?!a*+(?:A{1,5}+aa++)*+[^aA0!])([aA0!]{8,64}+)(?=[ \t\r\"'`<,;)\\]|\.?$|\. )"
)
_CHOSEN = rb"[A-Za-z][A-Za-z\d@$]{3,}(?:\d[!@#$%*]+|[!@$%*]\d+)$"  # Summer24!, Welcome@123


def find(data: bytes, lowered: bytes) -> Findings:
    windows: dict[int, int] = {}  # Cues near the start of one line share a window.
    for cue in _CUES:
        for match in compiled(cue + rb"[^\n]{0,%d}+" % MAX_BYTES_AFTER).finditer(lowered):
            earliest = max(0, match.start() - MAX_BYTES_BEFORE)
            start = max(earliest, data.rfind(b"\n", earliest, match.start()))
            yield None
            if windows.get(start, 0) >= match.end():
                continue
            windows[start] = match.end()
            for word in compiled(_WORD).finditer(data[start : match.end()].translate(_SHAPES)):
                first, end = start + word.start(1), start + word.end(1)
                yield from repeat(None, 3)
                if _is_credential(data[first:end], follows_cue=first > match.start()):
                    yield None if is_id_label(data[max(0, first - 24) : first]) else (first, end, REDACTED)


def _is_credential(word: bytes, follows_cue: bool) -> bool:
    if compiled(rb"(?:0x)?[0-9a-fA-F]++$").match(word):  # A digest more often opens a line.
        return follows_cue and len(word) >= 32 and looks_random(word)
    is_random = len(word) >= 14 and not word.islower() and not word.isupper() and looks_random(word, 0.33)
    return is_random or compiled(_CHOSEN).match(word) is not None
