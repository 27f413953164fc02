"""Secrets that are known by their shape.

Each pattern opens with a literal, which `re` skips to quickly, and no pattern reads the same long
stretch twice.
"""

import binascii

from turntrace.privacy import phrases
from turntrace.privacy.patterns import REDACTED, Findings, compiled
from turntrace.privacy.snapshot import MARGIN


class _Prefixes:
    """Formats whose prefixes end in the same rare character, so that one pass finds them all."""

    def __init__(self, anchor: bytes, guard: bytes, *formats: tuple[bytes, bytes]) -> None:
        self.anchor = anchor
        self.prefixes = [prefix for prefix, _ in formats]
        self._guard = anchor + guard
        self._pattern = b"|".join(b"(?<=%s)(%s)" % each for each in formats)

    def find(self, data: bytes) -> Findings:
        search, position = compiled(self._guard).search, 0
        while candidate := search(data, position):
            match = compiled(self._pattern).match(data, candidate.end())
            position = (match or candidate).end()
            length = len(self.prefixes[(match.lastindex or 0) - 1]) if match else 0
            yield match and (match.start() - length, position, REDACTED)


_PREFIXES = (
    _Prefixes(
        b"-",
        rb"(?<=[spxaleP][abeikoprstxyX]-)(?=[\w-]{10})",
        # After a vowel, `sk-` is the end of a word such as `task`, so more proof is needed.
        (
            b"sk-",
            rb"(?:(?<![aeiou]sk-)(?:lf-|ant-|(?=[\w-]{16})(?:[a-z]{1,8}+-)?(?:[a-z]{20}|[a-z]*+[A-Z0-9]))"
            rb"|ant-[a-z]{3,5}\d|lf-[0-9a-f]{8}-|(?:proj|svcacct|admin|or-v1)-(?:\w{20}|[\w-]{40})"
            rb"|(?=[a-z0-9]{0,31}+[A-Z])[a-zA-Z0-9]{32})[\w-]*+",
        ),
        (b"pk-", rb"lf-[\w-]++"),
        (b"xox.-", rb"[\w-]++"),
        (b"xapp-", rb"\d-[\w-]++"),
        (b"glpat-", rb"[\w-]{16,}+"),
        (b"GOCSPX-", rb"[\w-]++"),
        (b"pypi-", rb"AgE[\w-]++"),
        (b"nvapi-", rb"[\w-]{32,}+"),
        (b"tvly-", rb"(?:dev-|prod-)?\w{24,}+"),
        (b"xai-", rb"[a-zA-Z0-9]{32,}+"),
        (b"bedrock-api-key-", rb"[a-zA-Z0-9+/=]{32,}+"),
        (b"pplx-", rb"[a-zA-Z0-9]{32,}+"),
    ),
    _Prefixes(
        b"_",
        rb"(?<=[hpasvret][pousrtmfkecn8]_)(?=[a-zA-Z0-9]{16}|[A-Z0-9])",
        (b"gh._", rb"[a-zA-Z0-9]{20,}+"),
        (b"github_pat_", rb"\w{20,}+"),
        (b"npm_", rb"[a-zA-Z0-9]{24,}+"),
        (b"hf_", rb"[a-zA-Z0-9]{24,}+"),
        (b"gsk_", rb"[a-zA-Z0-9]{32,}+"),
        (b"r8_", rb"[a-zA-Z0-9]{32,}+"),
        (b".k_live_", rb"[a-zA-Z0-9]{16,}+"),
        (b".k_test_", rb"[a-zA-Z0-9]{16,}+"),
        (b"sk_", rb"(?=[a-zA-Z]*+\d)(?<![aeiou]sk_)[a-zA-Z0-9]{32,}+"),
        (b"ntn_", rb"[a-zA-Z0-9]{32,}+"),
        (b"shpat_", rb"[a-zA-Z0-9]{32,}+"),
        (b"whsec_", rb"[a-zA-Z0-9+/=]{24,}+"),
        (b"lsv2_.._", rb"\w{24,}+"),
    ),
    _Prefixes(
        b"I",
        rb"(?<=[AKS]I)(?=[Az])",
        (b"AKI", rb"A[A-Z0-9]{16,}+"),
        (b"ASI", rb"A[A-Z0-9]{16}(?![A-Z0-9])"),
        (b"AI", rb"za[\w-]{30,}+"),
    ),
)

_DATABASES = b"sql postgres psycopg psycopg2 asyncpg redis rediss mongodb srv amqp amqps"
_AFTER_A_DATABASE = b"|".join(b"(?<=%s://)" % ending for ending in _DATABASES.split())

# A rare character or text that must be present, and a pattern whose last matched group is the secret.
_GROUPS = (
    (b"9", rb"(ya29\.[\w.-]{20,}+)"),
    (b"/", rb"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{16,}+)"),
    (b"/api/webhooks/", rb"/api/webhooks/\d{16,20}+/([\w-]{32,}+)"),  # Discord
    (b":AA", rb":(?<=\d{8}:)(AA[\w-]{30,}+)"),  # Telegram
    (b"G", rb"(SG\.[\w-]{20,24}+\.[\w-]{40,}+)"),
    (b"dapi", rb"(dapi[0-9a-f]{32,}+)"),
    (b"Q", rb"(ABSKQmVkcm9ja0FQSUtleS[a-zA-Z0-9+/=]++)"),
    (b"@tcp(", rb":(?![${<%])([^\s:\"'@]{1,128}+)@tcp\("),
    (b"@", rb"jdbc:oracle:\w{1,8}+:\w{1,128}+/([^\s@\"']{1,128}+)@"),
    (
        b"@",
        rb"://(?:[^\s/:\"']{0,256}+:(?!\d{1,5}+[/?\"',]|\$?[{<])(?:([^\s/\"]+)@|([^\s@:\"]{1,128}+)@)"
        rb"|([\w-]{20,256}+)@)",
    ),
    # A database's or a broker's address has no `@` in its path, so there `1234/abc` is no port.
    (b"@", rb"://(?:%s)[\w.-]{0,64}+:(\d{1,5}+[/?][^\s@:\"=]{0,128}+)@" % _AFTER_A_DATABASE),
    (b"-", rb"-u(?:(?<= -u)|(?<=--u)ser)[ =]['\"]?([\w.@-]{1,128}+):(?![${</]|(?:\d+|\1)\s)([^\s'\"\\]++)"),
)

# In lower case, with `.` for any character. A text that has none of these has no finding here.
SIGNS = (
    *(prefix.lower() for each in _PREFIXES[:2] for prefix in each.prefixes),
    *b"akia|asia|aiza|ya29|/|:aa|sg.|dapi|absk|@| -u|--u|eyj|key|bearer|basic ".split(b"|"),
    *phrases.SIGNS,
)

_JWT = rb"J(?<=eyJ)[\w-]{8,}+(\.[\w-]*+(?:\.[\w-]++){0,3})?"
_KEY_START = rb"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_KEY_END = rb"-----END [A-Z0-9 ]{0,40}+-----"
_KEY_TEXT = rb"[a-zA-Z0-9+/=]{20}"
_BEARER = rb"bearer(?:[ \t]{1,8}+|%20)(?![a-z-]{1,19}+\.?(?![\w.~+/=-]))([\w~+/=-][\w.~+/=-]{5,}+)"
_BASIC = rb"basic (?![a-z]{1,11}+[ .,])([a-z0-9+/]{4,}+={0,2})"


def find(data: bytes, lowered: bytes) -> Findings:
    yield from phrases.find(data, lowered)
    for prefixes in _PREFIXES:
        if prefixes.anchor[0] in data:
            yield from prefixes.find(data)
    for needle, pattern in _GROUPS:
        if needle[0] in data and data.rfind(needle) >= 0:
            for match in compiled(pattern).finditer(data):
                yield *match.span(match.lastindex or 0), REDACTED
    if ord("J") in data and data.rfind(b"eyJ") >= 0:
        for match in compiled(_JWT).finditer(data):
            # The dot after a very long header may lie beyond the text that is looked at.
            is_token = len(match[1] or b"") > 1 or match.end() - match.start() >= MARGIN - 2
            yield (match.start() - 2, match.end(), REDACTED) if is_token else None
    if ord("V") in data and data.rfind(b"PRIVATE KEY") >= 0:
        yield from _private_keys(data)
    if ord("b") not in lowered:
        return
    if lowered.rfind(b"bearer") >= 0:
        for match in compiled(_BEARER).finditer(lowered):
            yield *match.span(1), REDACTED
    if lowered.rfind(b"basic ") >= 0:
        for match in compiled(_BASIC).finditer(lowered):
            yield (*match.span(1), REDACTED) if _is_login(data[match.start(1) : match.end()]) else None


def _private_keys(data: bytes) -> Findings:
    """A key whose end is missing is masked up to the next armour line, or to the end of the text."""
    for start in compiled(_KEY_START).finditer(data):
        stop = data.find(b"-----", start.end())
        stop = len(data) if stop < 0 else stop
        if end := compiled(_KEY_END).match(data, stop):
            yield start.start(), end.end(), REDACTED
        elif compiled(_KEY_TEXT).search(data, start.end(), start.end() + 200):
            yield start.start(), stop, REDACTED
        else:
            yield None


def _is_login(encoded: bytes) -> bool:
    try:
        decoded = binascii.a2b_base64(encoded[:1024].rstrip(b"=") + b"==").decode()
    except ValueError:
        return False
    return ":" in decoded and decoded.isprintable()
