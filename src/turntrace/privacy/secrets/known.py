"""Secrets whose value we know: the configured credentials, and keys in the environment."""

import json
import os
from collections.abc import Iterable
from urllib.parse import quote

from turntrace.privacy.patterns import REDACTED, Findings
from turntrace.privacy.secrets.names import is_secret, key_secrecy

MAX_COMPARED_BYTES = 1024  # The end of a longer secret may lie past the text that is searched.


class KnownSecrets:
    def __init__(self) -> None:
        self._spellings: frozenset[tuple[bytes, int]] = frozenset()

    def learn(self, secrets: Iterable[str]) -> bool:
        """Add secrets, forgetting none. Return whether any is new."""
        spellings = (each for secret in secrets if len(secret) >= 4 for each in _spellings(secret))
        before = self._spellings
        self._spellings = before | {(each[:MAX_COMPARED_BYTES], len(each)) for each in spellings}
        return self._spellings != before

    def any_in(self, data: bytes) -> bool:
        return any(opening in data for opening, _ in self._spellings)

    def find(self, data: bytes) -> Findings:
        for opening, length in self._spellings:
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
