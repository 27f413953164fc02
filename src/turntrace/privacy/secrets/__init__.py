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

from turntrace.privacy.patterns import Findings, any_of, compiled
from turntrace.privacy.secrets import assignments, commands, formats, names, nearby, sentences, tokens
from turntrace.privacy.secrets.known import KnownSecrets, environment_secrets
from turntrace.privacy.secrets.names import Secrecy, is_secret, key_secrecy

__all__ = ["KnownSecrets", "Secrecy", "environment_secrets", "find", "is_secret", "key_secrecy", "may_hold"]

_HINTS = any_of((b"/", b"\\", b"\x1b", *nearby.HINTS, *formats.HINTS, *names.ASCII_ENDINGS))
# Lowers ASCII, and turns any other letter, but not punctuation or an emoji, into a slash.
_FOLDED = bytes(ord("/") if 0xC3 <= byte < 0xF0 and byte != 0xE2 else byte for byte in range(256)).lower()


def find(data: bytes, is_id: bool = False) -> Findings:
    """Yield the secrets in `data`. In an id, looking random does not make a token secret."""
    lowered = data.lower()
    for rules in (formats, assignments, sentences, commands, nearby):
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
    return compiled(_HINTS).search(data.translate(_FOLDED)) is not None or tokens.has_candidate(data)
