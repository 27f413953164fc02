"""Long random tokens, whatever their prefix, and base64 that hides a secret. Ids and digests stay."""

import binascii
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import chain, pairwise, product, repeat

from turntrace.privacy.patterns import REDACTED, Findings, compiled

_LOWER, _UPPER, _DIGITS = bytes(range(97, 123)), bytes(range(65, 91)), b"0123456789"
_SHORTEST_RUN = b"x" * 20
_TOKEN_BYTES_AS_X = bytes(b" x"[bytes([byte]).isalnum() or byte in b"+/_~-"] for byte in range(256))
# Neighbours that words seldom have: a letter and a digit, a change of case, or a rare pair of letters.
_RARE_AFTER = (
    "a:aehjoq b:cdfghkmnpqtvwxz c:bdfgjmnpqvwxz d:cfhjkmnpqtvwxz e:hjkoz f:bcdghjkmnpqvwxz g:bcdfjkmpqvwxyz "
    "h:bcdfghjklmnpqsvwxz i:hijkquwy j:bcdfghijklmnpqrtvwxyz k:bcdfghjklmopqrtuvxyz l:bcghjkmnqrvwxz "
    "m:cdfghjknqrtvwxz n:bhjmqrwxz o:hjqyz p:bcfgjkmnqvwxz q:abcdefghijkmnopqrstvwxyz r:bhjqwxz "
    "s:bdfgjnqrvxz t:bdfgjkmnqvxz u:hjkoquvwxyz v:bcdfghjklmnpqrstuvwxyz w:bcdfgjklmpqtuvwxyz "
    "x:bdfghjklmnoqrsuvwxyz y:abcdfghjklqruvwxyz z:bcdfghjklmnpqrstuvwxyz"
)
_UNLIKE_A_NAME = rb"\d[A-Za-z]|[a-z][A-Z]{2}|[A-Z][a-z][A-Z][a-z]?[A-Z]|[a-z]{20}|[A-Z\d]{16}"  # 4x, aBC
_SIGN_IN_A_WORD = rb"[!@#$%^*)\]}](?<=[^\W_].)[^\W_]++(?!\.\w)"  # x!y, but not ann@example.com
_LEAD_IN = (  # com/v1/, \n, %3D
    rb"(?!sha\d+-)(?<!base64,)(?:[a-z\d_-]*+/|[A-Z][a-z]++/)++"
    rb"|(?<=\\)[nrt]|(?<=%)[0-9A-F]{2}|(?<=\[)\d+m"
)
_FIRST_PARTS = rb"(?:(?<=\\[nrt])|(?<=%..)|(?<![\w\\%]))(?:[\w~-]{2,24}+\.){1,2}\Z"  # hvs.
_NEXT_LINE = rb"(?<=[\w+/]{60})(?:\r?\n|\\n)(?=[\w+/]++=*+(?:$|[\r\n\\\"]))"  # Of wrapped base64
_FURTHER_PARTS = rb"(?:(?:[.:]|%%2[BF]|%s)[\w+/~-]{6,}+)*+=*+" % _NEXT_LINE  # .second.third=
_HEX_OR_UUID = rb"(?i)(?<![0-9a-f])(?:[0-9a-f]{20,}+|[0-9a-f]{8}-[0-9a-f-]{27})"
_LONE_UUID = (
    rb"(?i)(?<![.%])[0-9a-f]{8}(?:-[0-9a-f]{4}){4}[0-9a-f]{8}(?![.:%=])"  # Not part of a longer token
)
_HEX_KEY = (  # acme_0f3a…, ACME-0f3a…-9c1d…, 0f3a…-us4, and a UUID after a word such as `key`
    rb"[A-Za-z][\w.-]{0,24}?(?:(?<=[_.g-z-])|(?<=^[A-Z]{2}))(?:[0-9a-f]{20,}+-)?[0-9a-f]{32,}+(?:-\w++)?$"
    rb"|[0-9a-f]{32}-[a-z]{2}\d\d?$|(?:pat|key|token|secret)[_-](?:\w{1,8}+-)?[0-9a-f]{8}-[0-9a-f-]{27}$"
)
_KEY_PREFIX = (  # These keys are masked even as an id, and when they happen to look like words.
    rb"(?:gh[pousr]_|github_pat_|npm_|hf_|g?sk_|r8_|[rs]k_(?:live|test)_|ntn_|shpat_|whsec_|lsv2_.._|dapi|ABSK"
    rb"|(?:nvapi|tvly|tvly-dev|xai|pplx|api-key)-)(?<![aeiou]sk_)[^\W_]{20}|A[KS]IA[A-Z0-9]{16}|SG\.[\w-]{22}"
    rb"|(?:glpat-|pypi-A|AIza|ya29\.|GOCSPX-|xox.-|xapp-|[sp]k-(?:lf|ant|proj|or)-|\d{8}:AA)[\w-]{18}"
)
_ID_PREFIX = (  # call_…, sha512-…, an alphabet, and the start of an image, a public SSH key or a ULID
    rb"(?:chatcmpl|call|toolu|sha\d+)[_-]|^fc_|abcdefg|ABCDEFG|^(?:cmpl|tooluse|proj|msg|resp|req|request|rs"
    rb"|run|step|thread|asst|file|vs|batch|gen|conv|item|event|evt|trace|span|task|job|user|usr|org|cus|acct"
    rb"|sub|ch|pi|in|price|order|doc|id|session|container|pod|build|cache|commit|tmp|md5|sha|docker|ws)[_-]"
    rb"|^(?:iVBORw0K|R0lGOD|UklGR|AAAA[BCE]|Qm\w{44}$|0x[0-9a-fA-F]++$|0[0-7][0-9A-HJKMNP-TV-Z]{24}$)"
    rb"|^[a-z]{2,12}_01[^\W_]{22,24}$|^xn--"  # An id that sorts by time, and an international host name
)
_ID_LABEL = (  # "request_id": "…, sha256=…
    rb"(?:(?:\b|_)(?:u?u?ids?|sha\d*|md5|h1|etag|nonce|rev|ref|tag)|hash|digest|sum|cursor|fingerprint|base64,|/d/"
    rb"|commit|revision|version|release|build|trace|/drive/|:\d{12}:[\w-]+|_id: str"
    rb"|(?:page|next)_?token|(?:publi\w+|cache|idempotency)[ _-]?key|certificate-)(?:[\W_]|\\n){0,8}\Z"
)
_HEX_KEY_LABEL = (  # Plain hex is a key after WEATHER_API=, "primaryKey":, X-Team:, ?appid= or /v3/
    rb"(?:(?:[A-Z]{3}=|[kK]ey\\*+[\"']?: ?|\b[xX]-[\w-]+: )[\\\"']*+|[?&](?:appid|code)=|/v\d/)\Z"
)
_FILE_EXTENSION = rb"\.[a-z][a-z0-9]{1,4}\b(?!\.)"


@cache
def _odd_pairs() -> frozenset[tuple[int, ...]]:
    rare = [row[0] + second for row in _RARE_AFTER.split() for second in row[2:]]
    return frozenset(
        [tuple(case(pair).encode()) for pair in rare for case in (str.lower, str.upper, str.title)]
        + [*product(_LOWER, _UPPER + _DIGITS), *product(_UPPER, _DIGITS), *product(_DIGITS, _LOWER + _UPPER)]
    )


@lru_cache(maxsize=1024)
def looks_random(value: bytes, share: float = 0.42) -> bool:
    """Return whether many of a value's neighbouring characters are odd for words, names and versions."""
    if len(set(value[-64:])) < 3:  # Filler, such as xxxx
        return False
    odd = sum(map(_odd_pairs().__contains__, pairwise(value[:64])))
    odd += 2 * len(compiled(_SIGN_IN_A_WORD).findall(value[:64]))
    pairs = sum(len(part) - 1 for part in compiled(rb"[^\W_]++").findall(value[:64]))
    return odd >= max(4, share * pairs) or compiled(_HEX_OR_UUID).search(value[:64]) is not None


def is_pronounceable(word: bytes) -> bool:
    return _odd_pairs().isdisjoint(pairwise(word))


def has_candidate(data: bytes) -> bool:
    return _SHORTEST_RUN in data.translate(_TOKEN_BYTES_AS_X) and not compiled(_LONE_UUID).fullmatch(data)


def may_be_key(token: bytes) -> bool:
    """Return whether `find` may mask an id that is one word."""
    return has_candidate(token) and bool(compiled(_KEY_PREFIX).search(token, 0, 64) or _decoded_text(token))


def find(data: bytes, is_id: bool, find_decoded: Callable[[bytes, bool], Findings]) -> Findings:
    """Judge each run of 20 or more token characters. `find_decoded` searches what base64 hides."""
    yield from _kubernetes_values(data)
    runs, end, skipped = data.translate(_TOKEN_BYTES_AS_X) + b" ", 0, 0
    while (start := runs.find(_SHORTEST_RUN, end)) >= 0:
        done, end = end, runs.find(b" ", start)
        is_uuid = end - start == 36 and compiled(_LONE_UUID).match(data, start)
        if is_uuid or _is_name(data[start : end if end - start < 200 else start + 200]):
            if (skipped := skipped + 1) % 4 == 0:
                yield None
            continue
        start = lead_in.end() if (lead_in := compiled(_LEAD_IN).match(data, start, end)) else start
        end = further.end() if (further := compiled(_FURTHER_PARTS).match(data, end)) else end
        before = data[max(done, start - 60) : start]
        if before.endswith(b".") and (first := compiled(_FIRST_PARTS).search(before)):
            start -= len(first[0])
        token, before, is_key = data[start:end], data[max(0, start - 32) : start], False
        yield from repeat(None, 5)
        if compiled(_KEY_PREFIX).search(token, 0, 64) or (b"eyJ" in token[:8] and b"." in token):  # Or a JWT
            is_key = not before.endswith(b"sha256=")
        elif len(token) >= 20 and (text := _decoded_text(token)):
            is_key = not (is_id or b" " in text or b'"' in text or is_id_label(before))  # ann:s3cret
            for finding in chain(repeat(None, 4), find_decoded(text, is_id)):
                is_key |= finding is not None
                yield None
        elif not is_id and (_is_random_key(token[:200]) or _is_labelled_hex(token, before)):
            is_key = not (is_id_label(before) or compiled(_FILE_EXTENSION).match(data, end))
        yield (start, end, REDACTED) if is_key else None


@lru_cache(maxsize=1024)
def _is_name(run: bytes) -> bool:
    words = run.translate(None, b"_-/~+") or b"a"
    is_snake_case = words.isalpha() and (words.islower() or words.isupper()) and len(words) < len(run) - 1
    return is_snake_case or not compiled(_UNLIKE_A_NAME).search(run)


def _kubernetes_values(data: bytes) -> Findings:
    """Yield the base64 values of a Kubernetes Secret, which may be short and have any name."""
    if ord("S") in data and compiled(rb"Secret(?<=kind: Secret|nd\": \"Secret)\b").search(data):
        for match in compiled(rb": \"?([A-Za-z0-9+/]{6,}+=*+)(?=[\"\r\n\\]|$)").finditer(data):
            yield (*match.span(1), REDACTED) if len(match[1]) % 4 == 0 and _decoded_text(match[1]) else None


def _is_random_key(token: bytes) -> bool:
    if len(token) < 20 or len(set(token)) < 8 or compiled(_ID_PREFIX).search(token, 0, 32):
        return False
    rest = compiled(_HEX_OR_UUID).sub(b"", token)
    longest = max(compiled(rb"[^\W_]++").findall(rest), key=len, default=b"")
    is_long = len(rest) >= 20 and len(longest) >= (10 if rest.isupper() or rest.islower() else 6)
    is_mixed = not (longest.isupper() or compiled(rb"[a-z\d]*+(?:[A-Z][a-z]++)*+$").match(longest))
    is_random = is_long and (
        looks_random(longest if len(longest) >= 20 else rest)
        or (len(longest) >= 14 and is_mixed and looks_random(longest, 0.36))
    )
    return is_random or compiled(_HEX_KEY).match(token) is not None


def _is_labelled_hex(token: bytes, before: bytes) -> bool:
    is_hex = compiled(rb"(?:0x)?[0-9a-f]{32,128}+$").match(token) and looks_random(token)
    return bool(is_hex and compiled(_HEX_KEY_LABEL).search(before))


def is_id_label(before: bytes) -> bool:
    return compiled(_ID_LABEL).search(before[-24:].replace(b"Id", b"_id").lower()) is not None


def _decoded_text(token: bytes) -> bytes:
    """Return the text that a token encodes in base64, if it does."""
    try:
        text = binascii.a2b_base64(token.replace(b"\\n", b"") + b"==")
        return text if "".join(text.decode().split()).isprintable() else b""
    except ValueError:
        return b""
