"""Secrets whose value we know: the configured credentials, and keys in the environment."""

import json
import os
import sys
from collections.abc import Iterable
from typing import Literal
from urllib.parse import quote

from turntrace.privacy.patterns import REDACTED, Findings
from turntrace.privacy.secrets.names import is_secret, key_secrecy

MAX_COMPARED_BYTES = 1024  # The end of a longer secret may lie past the text that is searched.
MAX_UNINDEXED = 32
_WORD_FORMATS: dict[int, Literal["Q", "I"]] = {8: "Q", 4: "I"}  # By size in bytes, largest first.
_Spelling = tuple[bytes, int]  # Its first bytes, and its whole length.


class KnownSecrets:
    """The first few are searched for one by one. Thousands, as tenants bring, are found through an index.

    Wherever a secret lies in a text, one of the text's aligned words lies within the secret's last two.
    """

    def __init__(self) -> None:
        self._spellings: set[_Spelling] = set()
        self._unindexed: list[_Spelling] = []
        self._by_word: dict[int, dict[int, list[_Spelling]]] = {}  # For each size of word.

    def learn(self, secrets: Iterable[str]) -> bool:
        """Add secrets, forgetting none. Return whether any is new."""
        spellings = (each for secret in secrets if len(secret) >= 4 for each in _spellings(secret))
        new = {(each[:MAX_COMPARED_BYTES], len(each)) for each in spellings} - self._spellings
        for spelling in new:
            self._add(spelling)
        return bool(new)

    def any_in(self, data: bytes) -> bool:
        return any(opening in data for opening, _ in self._candidates(data))

    def _add(self, spelling: _Spelling) -> None:
        self._spellings.add(spelling)
        opening = spelling[0]
        size = next((size for size in _WORD_FORMATS if len(opening) >= 2 * size - 1), None)
        if size is None or len(self._unindexed) < MAX_UNINDEXED:
            self._unindexed.append(spelling)
            return
        index, tail = self._by_word.setdefault(size, {}), opening[1 - 2 * size :]
        for start in range(size):
            index.setdefault(int.from_bytes(tail[start : start + size], sys.byteorder), []).append(spelling)

    def _candidates(self, data: bytes) -> Iterable[_Spelling]:
        if not self._by_word:
            return self._unindexed
        found = set(self._unindexed)
        for size, index in self._by_word.items():
            words = memoryview(data)[: len(data) // size * size].cast(_WORD_FORMATS[size])
            for word in index.keys() & words:
                found.update(index[word])
        return found

    def find(self, data: bytes) -> Findings:
        for opening, length in self._candidates(data):
            end = 0
            while (start := data.find(opening, end)) >= 0:
                end = start + length
                in_a_word = data[start - 1 : start].isalnum() or data[end : end + 1].isalnum()
                yield None if length < 8 and in_a_word else (start, end, REDACTED)


def environment_secrets() -> frozenset[str]:
    """Return the values of variables such as `OPENAI_API_KEY`, but not stand-ins such as `not-needed`."""
    return frozenset(
        value
        for name in list(os.environ)
        if (secrecy := key_secrecy(name))
        and len(value := os.environ.get(name, "").strip().strip("\"'")) >= 8
        and (len(value) >= 16 or not value.replace("-", "").replace("_", "").isalpha())
        and is_secret(secrecy, value[:200].encode(errors="replace"))
        and not (value.isdigit() or (os.path.isabs(value) and os.path.exists(value)))
    )


def _spellings(secret: str) -> set[bytes]:
    """Return a secret as it is, URL-encoded, and JSON-escaped once and twice."""
    plain = secret.encode(errors="replace").decode()
    once = {json.dumps(plain, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
    twice = {json.dumps(each, ensure_ascii=False)[1:-1] for each in once}
    return {each.encode() for each in (plain, quote(plain, safe=""), *once, *twice)}
