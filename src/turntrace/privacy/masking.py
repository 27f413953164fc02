"""Masks secrets and paths in a text, and then cuts it."""

from collections.abc import Iterable
from itertools import chain, islice

from turntrace.privacy import paths, secrets
from turntrace.privacy.cutting import cut
from turntrace.privacy.patterns import compiled
from turntrace.privacy.snapshot import UNLIMITED

# Only a text far past the default limits can hold more. It is then cut to MAX_DENSE_CHARS.
MAX_CANDIDATES = 100_000
MAX_DENSE_CHARS = 100_000
MAX_SHORT_CHARS = 500  # In a longer text, the rules are quicker than a search for all their hints.
# A colour code, perhaps escaped, or a plain character that a JSON writer escaped. Either hides a shape.
_DISGUISE = rb"(?:\x1b|\\{1,4}+(?:u001[bB]|x1b|033))\[[\d;]{0,20}+[mK]|\\(/|u00[2-7][0-9a-fA-F])"
_DISGUISE_HINT = rb"\\(?:/|u00|x1b|033)"
_Found = list[tuple[int, int, bytes]]


class Masker:
    def __init__(self, credentials: Iterable[str]) -> None:
        self._known = secrets.KnownSecrets()
        self.learn = self._known.learn
        self.learn(credentials)

    def mask(self, text: str, limit: int | None = None, keep_paths: bool = False, is_id: bool = False) -> str:
        """Return `text` as valid UTF-8 with no secret in it, visibly cut to `limit` characters.

        Secrets are looked for in a margin past each cut, so one that straddles it is masked whole.
        """
        length = len(text)
        if length <= MAX_SHORT_CHARS and (limit is None or length <= limit) and type(text) is str:
            data = text.encode(errors="replace")
            if not (secrets.may_hold(data, is_id) or self._known.any_in(data)):
                return data.decode()
        pieces = cut(text, limit)
        head, margins, tail = [each.encode(errors="replace") for each in pieces[:3]]
        data = head + margins + tail
        max_found = MAX_CANDIDATES if len(pieces.head) + len(pieces.tail) > MAX_DENSE_CHARS else UNLIMITED - 1
        found = self._find(data, keep_paths, is_id, max_found)
        if found is not None and (0x1B in data or compiled(_DISGUISE_HINT).search(data)):
            plain, escapes = _undisguised(data, max_found)
            hidden = self._find(plain, keep_paths, is_id, max_found) if escapes < max_found else None
            if hidden is None or {plain[a:b] for a, b, _ in hidden} - {data[a:b] for a, b, _ in found}:
                found, data = hidden, plain
                head, tail = _undisguised(head, max_found)[0], _undisguised(tail, max_found)[0]
        if found is None:
            return self.mask(text, MAX_DENSE_CHARS, keep_paths, is_id)
        if not (found or pieces.left_out):
            return data.decode()
        tail_start = max(0, len(data) - len(tail))
        return pieces.marked(_replace(data[: len(head)], found), _replace(data, found, tail_start))

    def _find(self, data: bytes, keep_paths: bool, is_id: bool, max_found: int) -> _Found | None:
        findings = chain(self._known.find(data), secrets.find(data, is_id))
        found = list(islice(chain(findings, () if keep_paths else paths.find(data)), max_found + 1))
        return None if len(found) > max_found else [each for each in found if each]


def _undisguised(data: bytes, max_found: int) -> tuple[bytes, int]:
    """Return the text without colour codes and needless escapes, and how many there were."""

    def plain(escape: bytes | None) -> bytes:
        character = bytes([int(escape[1:], 16)]) if escape and escape != b"/" else escape or b""
        return b"\\" + character if character in (b'"', b"\\") else character

    return compiled(_DISGUISE).subn(lambda match: plain(match[1]), data, max_found)


def _replace(data: bytes, found: _Found, first: int = 0) -> str:
    """Return the text from byte `first` on, masked. Findings that overlap are masked as one."""
    if first == len(data):
        return ""
    pieces: list[bytes] = []
    done = first
    for start, end, replacement in sorted(found):
        if start >= len(data):
            break
        if start >= done or (end > first and not pieces):
            pieces += (data[done:start], replacement)
        done = max(done, end)
    pieces.append(data[done:])
    return b"".join(pieces).decode(errors="replace")
