"""Words that look like a credential, anywhere on a line that speaks of one or of logging in."""

from itertools import repeat
from string import ascii_lowercase, ascii_uppercase, digits

from turntrace.privacy.patterns import REDACTED, Findings, compiled
from turntrace.privacy.secrets.tokens import is_id_label, looks_random

MAX_BYTES_BEFORE, MAX_BYTES_AFTER = 48, 160
_CUES = (  # Each begins with a literal, which `re` skips to quickly.
    rb"p(?:ass(?![ei][dns])|wd?\b|(?<=[fm]tp)\w{0,4}+\()",  # set_password, rootpw, FTP(, but not passed
    rb"c(?:re(?:t|d[es])|onnect|rypt|ure|lient\()",  # secret, credential, getConnection, decrypt
    rb"u(?:th(?<=auth)(?!ors?\b)|ser\b)",  # masterauth, add_user
    rb"g(?:(?<=log)|(?<=sig)n)[ -]?in(?!g)",  # log in, sign-in
    rb"admin",
    rb"jwt",
)
_CUED_LINES = [rb"%s.{0,%d}+" % (cue, MAX_BYTES_AFTER) for cue in _CUES]
HINTS = (
    b"cret",
    b"crypt",
    b"nnect",
    b"user",
    b"log",
    b"sign",
    b"client(",
    b"ftp",
    b"mtp",
    b"jwt",
    b"admin",
    b"cure",
)
# Each character as its class: a small letter, a capital, a digit, a sign, or what may come before a word
_CLASSES = {"a": ascii_lowercase, "A": ascii_uppercase, "0": digits, "!": "!@#$%*", " ": "\t\r\n\"'`>:/="}
_SHAPES = bytes.maketrans(
    "".join(_CLASSES.values()).encode(), "".join(name * len(each) for name, each in _CLASSES.items()).encode()
)
_WORD = (  # A word of its own, "quoted", >tagged< or after a user's name, that is not in camelCase
    rb" (?=[aA0!]{8})(?!a*+(?:A{1,5}+aa++)*+(?![aA0!]))([aA0!]{8,64}+)(?=[ ,;)<\\]|\.?$|\. )"
)
_CHOSEN = rb"[A-Za-z][A-Za-z\d@$]{3,}(?:\d[!@#$%*]+|[!@$%*]\d+)$"  # Summer24!, Welcome@123


def find(data: bytes, lowered: bytes) -> Findings:
    for line in _CUED_LINES:
        for match in compiled(line).finditer(lowered):
            position, stop = match.span()
            earliest = max(0, position - MAX_BYTES_BEFORE)
            start = max(earliest, data.rfind(b"\n", earliest, position) + 1)
            yield None
            shapes = ((data[start - 1 : start] or b" ") + data[start:stop]).translate(_SHAPES)
            for word in compiled(_WORD).finditer(shapes):
                first, end = start + word.start(), start + word.end() - 1
                yield from repeat(None, 3)
                if _is_credential(data[first:end], follows_cue=first > position):
                    yield None if is_id_label(data[max(0, first - 24) : first]) else (first, end, REDACTED)


def _is_credential(word: bytes, follows_cue: bool) -> bool:
    if compiled(rb"(?:0x)?[0-9a-fA-F]++$").match(word):  # A digest more often opens a line.
        return follows_cue and len(word) >= 32 and looks_random(word)
    is_random = len(word) >= 14 and not word.islower() and not word.isupper() and looks_random(word, 0.33)
    return is_random or compiled(_CHOSEN).match(word) is not None
