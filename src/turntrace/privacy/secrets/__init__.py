"""Finds secrets in UTF-8 text. Each module knows one kind, and no rule reads a long stretch twice.

- `known`: destinations' credentials and secret environment variables, also JSON-escaped or URL-encoded.
- `tokens`: 20 or more random characters, 32 or more hex digits after a prefix or label, and base64.
- `nearby`: on a line with a word such as `password` or `login`, a random word of 14 or more characters,
  a word such as `Summer24!`, and long hex.
- `formats`: private keys, passwords in URLs, and lines of `.netrc`, `.pgpass` and `.htpasswd`.
- `assignments` and `tables`: what stands under a secret's name. Under a vague one such as `token`, only a
  value that looks like a credential.
- `sentences`: a value after its name in English, German, French, Spanish, Russian, Chinese, Japanese or
  Korean. A passphrase is the rest of the line, or three or more words with no joining word such as `and`.
- `commands`: options, piped input and login calls.
"""

import re
from functools import cache

from turntrace.privacy.patterns import Findings, any_of, compiled
from turntrace.privacy.secrets import assignments, commands, formats, names, nearby, sentences, tokens
from turntrace.privacy.secrets.known import KnownSecrets, environment_secrets
from turntrace.privacy.secrets.names import Secrecy, is_secret, key_secrecy

__all__ = ["KnownSecrets", "Secrecy", "environment_secrets", "find", "is_secret", "key_secrecy", "may_hold"]

MAX_FILTERED_BYTES = 120  # In a longer text, the rules that need a word are quicker than a search for one.
_WORDS = (b"\\", *nearby.HINTS, *commands.HINTS, *sentences.HINTS)
_SIGNS = (b"/", b"\x1b", *formats.HINTS)


def find(data: bytes, is_id: bool = False) -> Findings:
    """Yield the secrets in `data`. In an id, looking random does not make a token secret."""
    lowered = data.lower()
    yield from formats.find(data, lowered)
    if len(data) > MAX_FILTERED_BYTES or _hints(data.isascii(), with_signs=False).search(lowered):
        for rules in (assignments, sentences, commands, nearby):
            yield from rules.find(data, lowered)
    yield from tokens.find(data, is_id, find)


def may_hold(data: bytes, is_id: bool = False) -> bool:
    """Return False if a short text can hold no secret and no path. Quicker than `find`."""
    if is_id and compiled(rb"[\w-]++").fullmatch(data):  # As every reply's and tool call's is.
        lowered = data.lower()  # The other rules need a blank or a sign.
        return (
            b"sk-" in lowered
            or tokens.may_be_key(data)
            or (data.isalnum() and any(nearby.find(data, lowered)))
        )
    return _hints(data.isascii(), True).search(data.lower()) is not None or tokens.has_candidate(data)


@cache
def _hints(ascii_only: bool, with_signs: bool) -> re.Pattern[bytes]:
    endings = names.ASCII_ENDINGS if ascii_only else [each for each in names.ENDINGS if b"\\" not in each]
    return compiled(any_of((*_WORDS, *endings, *_SIGNS * with_signs)))
