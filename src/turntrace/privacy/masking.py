"""Masks secrets and paths in a text, and then cuts it."""

import json
import os
import re
from collections.abc import Iterable
from functools import cache
from itertools import chain, islice
from urllib.parse import quote

from turntrace.privacy import assignments, formats, labels, paths
from turntrace.privacy.patterns import REDACTED, Findings, compiled
from turntrace.privacy.snapshot import MARGIN, UNLIMITED, Head

# Only a text far past the default limits can hold more. It is then cut to DENSE_LENGTH.
MOST_CANDIDATES = 50_000
DENSE_LENGTH = 100_000
_SHORT = 500  # Bytes. In a longer text, each rule's own search is quicker than one for all their signs.
_BY_FREQUENCY = b"zqjxkvbywgpfmcudlhrsnioate ."
# Lowers ASCII, and makes a sign of any letter outside it, but not of punctuation or an emoji.
_FOLDED = bytes(ord("/") if 0xC3 <= byte < 0xF0 and byte != 0xE2 else byte for byte in range(256)).lower()
_ESCAPE = rb"\\(?:/|u00(?:[2-7][0-9a-fA-F]))"


class Masker:
    def __init__(self, credentials: Iterable[str]) -> None:
        self._literals: set[tuple[bytes, int]] = set()
        self.learn(credentials)

    def learn(self, credentials: Iterable[str]) -> bool:
        """Mask these wherever they stand, whatever they look like. True if any is new."""
        known = len(self._literals)
        spellings = (each for secret in credentials if len(secret) >= 4 for each in _spellings(secret))
        self._literals.update((each[: MARGIN // 4], len(each)) for each in spellings)
        return len(self._literals) > known

    def mask(self, text: str, limit: int | None = None, keep_paths: bool = False) -> str:
        """`text` as valid UTF-8 with no secret in it, visibly cut after `limit` of its own characters.

        Secrets are looked for in a margin past the cut, so one that straddles it is masked whole.
        """
        length = kept = len(text)
        if length <= _SHORT and (limit is None or length <= limit) and type(text) is str:
            data = text.encode(errors="replace")
            if not self._shows_a_sign(data):
                return data.decode()
        if isinstance(text, Head):
            length, kept = text.length, kept - MARGIN
        kept = kept if limit is None else min(kept, limit)
        head = text[:kept].encode(errors="replace")
        data = head + text[kept : kept + MARGIN].encode(errors="replace") if kept < length else head
        most = MOST_CANDIDATES if kept > DENSE_LENGTH else UNLIMITED - 1
        found = self._find(data, keep_paths, most)
        if found is not None and ord("\\") in data and (b"\\u00" in data or b"\\/" in data):
            # Some JSON writers escape plain characters, which would hide a secret's shape.
            plain, escapes = _unescaped(data, most)
            hidden = self._find(plain, keep_paths, most) if escapes < most else None
            if hidden is None or hidden:
                found, data, head = hidden, plain, _unescaped(head, most)[0]
        if found is None:
            return self.mask(text, DENSE_LENGTH, keep_paths)
        masked = (_replace(head, found) if found else head).decode(errors="replace")
        return masked if kept == length else f"{masked}… [truncated: {length - kept} more characters]"

    def _shows_a_sign(self, data: bytes) -> bool:
        for literal, _ in self._literals:
            if data.find(literal) >= 0:
                return True
        return _signs().search(data.translate(_FOLDED)) is not None

    def _find(self, data: bytes, keep_paths: bool, most: int) -> list[tuple[int, int, bytes]] | None:
        lowered = data.lower()
        findings = chain(
            self._find_literals(data),
            formats.find(data, lowered),
            assignments.find(data, lowered, most + 1),
            () if keep_paths else paths.find(data),
        )
        found = list(islice(findings, most + 1))
        return None if len(found) > most else [each for each in found if each]

    def _find_literals(self, data: bytes) -> Findings:
        for literal, length in self._literals:
            start = data.find(literal)
            while start >= 0:
                end = start + length
                # A very short credential is often part of an ordinary word.
                inside = length < 8 and (data[start - 1 : start].isalnum() or data[end : end + 1].isalnum())
                yield None if inside else (start, end, REDACTED)
                start = data.find(literal, end)


@cache
def _signs() -> re.Pattern[bytes]:
    """Finds, in folded text, something that every secret or path has. Each is sought by its rarest byte."""
    signs = {b"/", b"\\", *formats.SIGNS, *assignments.SIGNS, *labels.spellings(wide=False)}
    signs = {b"pass" if b"pass" in sign else sign for sign in signs}
    groups: dict[int, list[bytes]] = {}
    for sign in sorted(signs):
        at = sign.index(min(sign, key=_BY_FREQUENCY.find))
        before, after = (re.escape(half).replace(b"\\.", b".") for half in (sign[: at + 1], sign[at + 1 :]))
        groups.setdefault(sign[at], []).append(b"(?<=%s)%s" % (before, after) if at else after)
    branches = [rb"\x%02x(?:%s)" % (byte, b"|".join(group)) for byte, group in groups.items()]
    return re.compile(b"|".join(branches), re.DOTALL)


def environment_secrets() -> frozenset[str]:
    """The values of variables such as `OPENAI_API_KEY`, but not stand-ins such as `not-needed`."""
    return frozenset(
        value
        for name in list(os.environ)
        if assignments.kind_of_key(name)
        and len(value := os.environ.get(name, "").strip().strip("\"'")) >= 8
        and (len(value) >= 16 or not value.replace("-", "").replace("_", "").isalpha())
        and not (value.isdigit() or (os.path.isabs(value) and os.path.exists(value)))
    )


def _spellings(secret: str) -> set[bytes]:
    plain = secret.encode(errors="replace")
    found = {plain, quote(plain, safe="").encode()}
    for ascii_only in (True, False):
        once = json.dumps(plain.decode(), ensure_ascii=ascii_only)[1:-1]
        found |= {once.encode(), json.dumps(once, ensure_ascii=ascii_only)[1:-1].encode()}
    return found


def _unescaped(data: bytes, most: int) -> tuple[bytes, int]:
    def plain(escape: bytes) -> bytes:
        character = b"/" if escape == b"\\/" else bytes([int(escape[2:], 16)])
        return b"\\" + character if character in b'"\\' else character

    return compiled(_ESCAPE).subn(lambda match: plain(match[0]), data, most)


def _replace(data: bytes, found: list[tuple[int, int, bytes]]) -> bytes:
    """Findings that overlap are masked as one."""
    pieces: list[bytes] = []
    done = 0
    for start, end, replacement in sorted(found):
        if start >= len(data):
            break
        if start >= done:
            pieces += (data[done:start], replacement)
        done = max(done, end)
    pieces.append(data[done:])
    return b"".join(pieces)
