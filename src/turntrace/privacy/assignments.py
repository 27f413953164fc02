"""Secrets that are known by the name they are given: in JSON, headers, config files, URLs and code."""

import re
from enum import IntEnum
from functools import cache, lru_cache
from itertools import islice

from turntrace.privacy import labels, passphrases
from turntrace.privacy.patterns import REDACTED, Findings, compiled


class Name(IntEnum):
    ORDINARY = 0
    FAINT = 1  # Such as `app_key`: only a value that looks random is a secret.
    UNLIKELY = 2  # Such as `STRIPE_KEY`: so is a shorter one with a digit.
    DOUBTFUL = 3  # Such as `token`: anything but a word or a number.
    SECRET = 4


_SECRET_NAME = (
    rb"(?:pass(?:words?|wd|phrase|code)|secrets?|authorization|cookies?"
    rb"|(?:api|secret|access|private|account|subscription|signing|encryption|master|auth|admin)_?keys?"
    rb"|(?:access|auth|refresh|session|api|bearer|bot|security|private|id)_?token)$"
)
_DOUBTFUL_NAME = (
    rb"(?:(?<!page)(?<!page_)(?<!next)(?<!next_)token|credentials?|(?<![a-z])(?:auth|pass|pwd)"
    rb"|(?:api|access|secret|private) key|[?&](?:key|sig)|amz_signature|goog_signature)$"
)
_SECRET_VARIABLE = rb"[A-Z0-9](?<!EOS)(?<!BOS)(?<!PAD)(?<!MASK)_(?:TOKEN|PASS|PWD|PW)$"
_UNLIKELY_VARIABLE = rb"_(?:KEY|PAT|SALT)$"
_FAINT_NAME = rb"[_-]key$|[a-z]Key$|-Key$|-KEY$|key-data$"
# Keys that name a thing, and open nothing.
_IDENTIFIER = (
    rb"publi|(?:cache|idempotency|partition|sort|primary|foreign|row|object|s3|dedupe?|routing|hash|lookup"
    rb"|index|group|issue|project|file|storage|redis|request|unique|item|record|thread|task|run)_?key$"
)
# A name may go on, as `API_KEY_2` and `DB_PASSWORD_PROD` do. Some endings make it say something else.
_ENDING = rb"(?:_?\d{1,2}|_[A-Za-z0-9]{1,12}|String|Value)$"
_SAME_SECRET = rb"_?(?:\d+|prod|production|dev|test|staging|local|live|base|old|new|b64|base64|string|value)$"
_ABOUT_A_SECRET = (
    rb"_(?:ur[il]|file|path|dir|name|ids?|arn|ref|env|var|header|field|param|prefix|type|kind|mode|length|len"
    rb"|size|count|limit|hash|ttl|expiry|expires|timeout|region|version|endpoint|host|domain|policy|provider"
    rb"|backend|method|source|helper|command|enabled|required)$"
)
# Letters and digits well mixed, unlike in words, versions and UUIDs.
RANDOM = (
    rb"(?![0-9a-f-]{36}$)(?![a-z]*+[(\[/])(?=[^ ]{12,}+$)(?=.*?[a-zA-Z0-9]{10})"
    rb"(?:(?>.*?\d[a-zA-Z]){2}|(?>.*?[a-z][A-Z][a-z]?[A-Z0-9]){2})"
)

# A name can stand at any distance before its separator, which a pattern cannot look back for. So
# the text is searched in reverse, from each separator, with `=` and `>` folded into `:`.
_ENDINGS = (
    b"password passwd passphrase passcode secret token authorization cookie credential auth pass pwd"
    b" _pat _pw _salt"
)
_NAME_IN_REVERSE = (
    rb":(?=[^:])%s[ \t\"'\\\]*]{0,24}+((?:s?(?:%s|yek(?:(?=[\w?&-])| (?=ipa|ssecca|terces|etavirp)))"
    rb"|gis(?=[?&])|erutangis-|atad-yek"
    rb"|(?:[a-z0-9]{1,12}+_|\d\d?+|gnirts|eulav)(?:yek|nekot|terces|drowssap))[\w.-]{0,60}+[?&<]?)"
)
_FIXED_SPACE_IN_REVERSE = rb"(?:\xa0\xc2|\xaf\x80\xe2|)"  # French has one before a colon.
_WIDE_COLON = b"\xef\xbc\x9a"

_SEPARATOR = (
    rb"(?::=|=>|:[ \t]*[\w.\[\]| ]{1,40}? = |=(?!=)|:(?![:/])|>|\xef\xbc\x9a|\\uff1[aA])"
    rb"(?:\*\*(?= ))?[ \t]{0,40}+"
)
_OPENING_QUOTE = rb"(?:\[\s{0,20}+|(?:Secret(?:Str)?\())?[bfru]?(\\*+)(\"\"\"|[\"'`])"
_BARE = rb"(?:[^\s\"'`,;&\\<]++|[,;&](?![\w.-]{1,40}+=|[\s\"']|$)|\\(?![nrt\"'\\])|<(?!/))++"
# Chinese, Japanese and Korean go on after a value without a space.
_UNSPACED_NAME = rb"[\xe3-\xed]..$|\\u[3-9a-d]...$"
_BARE_ASCII = rb"[^\s\"'`\\\x80-\xff]++"
# A line of an env file has no syntax, so a generated password keeps its brackets and separators.
_LINE_START = rb"(?:^|[\r\n\"]|\\[nr])(?:export | *- )?\Z"
_VARIABLE = rb"[a-z]{4}(?: [a-z]{4}){3}\b|(?:[^\s\"'\\]++|['\"](?=\w)|\\(?![nrt\"'\\]))++"
_CALL = rb"\$[{(]|[\w.]++[(\[](?:[\"'\\]|$|[\w.]*+[)\],]++$)|[\w.]++[,)]$"
_FURTHER_ITEMS = rb"(?:\\*+[\"'], ?\\*+[\"'][^\"'\\\r\n]++)*+"
_REST_OF_LINE = rb"(?:[^\r\n\"'\\]++|(?<==)\"[^\"\s]*+\")++"
_SCHEME = rb"(?i:bearer|basic|token|bot|apikey|api-key|key|negotiate|ntlm) +"
_ANY_SCHEME = rb"[A-Za-z][A-Za-z-]{1,30}+ (?=[\w+/=:.~-]{12})(?![a-z]++\b(?!:))"
_LISTED_SCHEME = rb"(?:Digest|OAuth|AWS4-[\w-]+) +"
_PLACEHOLDER = rb"(?:\$?\{.*\}|\$[A-Z_]+|\$\(.*|<.*>|%\(?\w*\)?s|[*.\s]*|\[(?:REDACTED|PATH_HASH).*)$"
_CODE = (
    rb"[({\[]|<[a-zA-Z_-]+(?:$|>)|#$|\$[{(]|[&*!]?[A-Za-z_][\w.:?]*[(\[]|[A-Z]\w*<|[&*]?[a-zA-Z_]+(?:\??\.[a-zA-Z_]+)+[)}\]!]*$"
    rb"|(?i:none|null|nil|undefined|true|false|yes|no|bearer|basic|await|pass|pwd|new|lambda|not|str|string|bytes|bool|boolean"
    rb"|int|number|any|text|required|optional|incorrect|invalid|[|>-]+)[)}\]:.]*$|[A-Z][a-z]+Str\b"
)
_OPTION = rb"--(?:[a-z]{1,20}+-)?(?:password|token|secret|api-key) +[\"']?(?![-$<{])([^\s\"'\\]{4,}+)"
SIGNS = (*_ENDINGS.split(), b"key", b"?sig", b"&sig", b"-signature")
_LOOK_AHEAD = 96
_BACKSLASH, _COLON, _EQUALS, _ANGLE, _DASH = b"\\:=>-"


@lru_cache(maxsize=1024)
def kind_of(name: bytes) -> Name:
    kind, ending = _kind_of_whole(name), compiled(_ENDING).search(name)
    if kind or ending is None or _kind_of_whole(name[: ending.start()]) is not Name.SECRET:
        return kind
    if compiled(_SAME_SECRET).match(ending[0].lower()):
        return Name.SECRET if name.isupper() else Name.DOUBTFUL
    return Name.ORDINARY if compiled(_ABOUT_A_SECRET).match(ending[0].lower()) else Name.FAINT


def _kind_of_whole(name: bytes) -> Name:
    lowered = name.lower().replace(b"-", b"_")
    if compiled(_SECRET_NAME).search(lowered) or compiled(_SECRET_VARIABLE).search(name):
        return Name.SECRET
    if labels.ends(name.lower()):
        return Name.SECRET
    if compiled(_DOUBTFUL_NAME).search(lowered):
        return Name.DOUBTFUL
    is_variable = compiled(_UNLIKELY_VARIABLE).search(name)
    if not (is_variable or compiled(_FAINT_NAME).search(name)) or compiled(_IDENTIFIER).search(lowered):
        return Name.ORDINARY
    return Name.UNLIKELY if is_variable else Name.FAINT


def kind_of_key(key: str) -> Name:
    return kind_of(key[-64:].strip().encode(errors="replace"))


def is_secret(kind: Name, value: bytes) -> bool:
    """Whether a whole value, or the start of a long one, is a secret under a name of this kind."""
    if not kind or compiled(_PLACEHOLDER).match(value):
        return False
    if kind is Name.SECRET:
        return True
    if len(value) < 6 or b" " in value or value.replace(b".", b"").isdigit() or value.startswith(b"/"):
        return False
    if kind is Name.FAINT:
        return compiled(RANDOM).match(value) is not None
    if kind is Name.UNLIKELY:
        return compiled(rb"(?=[\w+/=.:-]{8,}$).*(?:\d|[a-zA-Z]{24})").match(value) is not None
    return len(value) >= 12 or compiled(rb"\d").search(value) is not None


def find(data: bytes, lowered: bytes, most: int) -> Findings:
    yield from passphrases.find(lowered)
    if _DASH in data and data.rfind(b"--") >= 0:
        for match in compiled(_OPTION).finditer(data):
            yield (*match.span(1), REDACTED) if is_secret(Name.DOUBTFUL, match[1][:_LOOK_AHEAD]) else None
    is_escaped = _BACKSLASH in data and data.rfind(b"\\u") >= 0
    if is_escaped:
        lowered = lowered.replace(b"\\uff1a", b":     ")
    if _WIDE_COLON[0] in data:
        lowered = lowered.replace(_WIDE_COLON, b":  ")
    if not (_COLON in lowered or _EQUALS in data or _ANGLE in data):
        return
    size, done = len(data), 0
    backwards = bytearray(lowered.replace(b"=", b":").replace(b">", b":"))
    backwards.reverse()
    names = list(islice(_name_in_reverse(is_escaped or not data.isascii()).finditer(backwards), most))
    for match in reversed(names):
        separator, span = size - match.start() - 1, None
        if separator >= done:
            name = data[size - match.end(1) : size - match.start(1)]
            if (kind := kind_of(name)) and (data[separator] != ord(">") or name.startswith(b"<")):
                span = _phrase_after(data, separator, name, size - match.end(1))
                span = span or _value_after(data, separator, name, kind)
                done = span[1] if span else done
        yield span and (*span, REDACTED)


@cache
def _name_in_reverse(wide: bool) -> re.Pattern[bytes]:
    endings = labels.in_reverse([*_ENDINGS.split(), *labels.spellings(wide)])
    return re.compile(_NAME_IN_REVERSE % (_FIXED_SPACE_IN_REVERSE if wide else b"", endings))


def _is_password(name: bytes) -> bool:
    return name.endswith((b"password", b"passphrase", b"_passwd", b"_pass")) or labels.ends(name)


def _phrase_after(data: bytes, separator: int, name: bytes, name_start: int) -> tuple[int, int] | None:
    name = name.lower()
    between = compiled(_SEPARATOR).match(data, separator)
    if between is None or not _is_password(name) or data.endswith(b"/etc/passwd", 0, separator):
        return None
    start = between.end()
    if data[name_start - 1 : name_start] == b"\\":  # The name has taken in an escaped line break's letter.
        name_start += 1
    end = passphrases.end_of(data, name_start, name, start)
    if end is None or compiled(_CODE).match(data[start:end].partition(b" ")[0]):
        return None
    return None if compiled(_UNSPACED_NAME).search(name) and not data[start:end].isascii() else (start, end)


def _value_after(data: bytes, separator: int, name: bytes, kind: Name) -> tuple[int, int] | None:
    """Only a value that is masked is read to its end, so no stretch is read again and again."""
    between = compiled(_SEPARATOR).match(data, separator)
    if between is None or data.endswith(b"/etc/passwd", 0, separator):
        return None
    start = between.end()
    if quote := compiled(_OPENING_QUOTE).match(data, start, start + _LOOK_AHEAD):
        # In `"Password: "` the quote closes a prompt.
        closes = compiled(rb"[)\r\n]|, | [+%] ").match(data, quote.end())
        if closes and data[separator - 1] not in b"\"'":
            return None
        start, pattern = quote.end(), _quoted(min(len(quote[1]), 15), quote[2])
        value = compiled(pattern).match(data, start, start + _LOOK_AHEAD)
        if value is None or not is_secret(kind, compiled(_SCHEME).sub(b"", value[0], 1)):
            return None
        if quote[0].startswith(b"[") and (first := compiled(pattern).match(data, start)):
            items = compiled(_FURTHER_ITEMS).match(data, first.end())
            return start, (items or first).end()
    elif kind is Name.SECRET and between[0] == b"=" and _is_variable(data, separator, name):
        pattern = _VARIABLE
    elif name.lower().endswith(b"cookie") and compiled(rb"[\w.-]{1,80}+=").match(data, start):
        pattern = _REST_OF_LINE
    elif compiled(_LISTED_SCHEME).match(data, start, start + _LOOK_AHEAD):
        pattern = rb"[^\r\n]++"
    else:
        schemes = _SCHEME + b"|" + _ANY_SCHEME if name.lower().endswith(b"authorization") else _SCHEME
        if scheme := compiled(schemes).match(data, start, start + _LOOK_AHEAD):
            start = scheme.end()
        pattern = _BARE_ASCII if compiled(_UNSPACED_NAME).search(name) else _BARE
        value = compiled(pattern).match(data, start, start + _LOOK_AHEAD)
        if value is None or not is_secret(kind, value[0]) or compiled(_CODE).match(value[0]):
            return None
        if not scheme and _is_word_or_variable(value[0], name, between[0], data, value.end()):
            return None
    whole = compiled(pattern).match(data, start)
    return whole and (start, start + len(whole[0].rstrip(b")}]") if pattern is _BARE else whole[0]))


def _is_variable(data: bytes, separator: int, name: bytes) -> bool:
    """Whether this is `NAME=value` on a line of its own, and not code."""
    if name[1:].isupper() and name[:1] in b"nr":  # After an escaped line break.
        name = name[1:]
    start = separator - len(name)
    if not (name.isupper() and compiled(_LINE_START).search(data, max(0, start - 24), start)):
        return False
    value = compiled(_VARIABLE).match(data, separator + 1, separator + _LOOK_AHEAD)
    if value is None or compiled(_CALL).match(value[0]) or not is_secret(Name.SECRET, value[0]):
        return False
    return b"(" in value[0] or b"[" in value[0] or not compiled(_CODE).match(value[0])


def _quoted(escapes: int, quote: bytes) -> bytes:
    """What stands before the closing quote, in text that was escaped so that it has these backslashes."""
    if quote == b'"""':
        return rb'(?:[^"]++|"(?!""))++'
    # Each round of escaping turns n backslashes before a quote into 2n + 1.
    backslash = escapes + 1
    return rb"(?:[^\\%s\r\n]++|\\{%d}|\\{%d}%s|\\++(?!%s))++" % (
        (quote, 2 * backslash, backslash + escapes, quote, quote)
    )


def _is_word_or_variable(value: bytes, name: bytes, between: bytes, data: bytes, end: int) -> bool:
    """Tells `password=password)` and `The secret: be kind` from `password: swordfish`."""
    word = value.rstrip(b")}].:?!")
    letters = word.decode(errors="ignore")
    if not (letters.replace("_", "").isalpha() and (word.isascii() or labels.ends(name.lower()))):
        return False
    ending = name.lower().rpartition(b".")[2].lstrip(b"_?&-")
    after = data[end : end + 2]
    if word.lower().lstrip(b"_") == ending and not name.isupper():
        return True
    if between == b"=":
        return not name.isupper() and (value.endswith(b")") or after.startswith(b","))
    if b"=" in between:
        goes_on = after.startswith((b";", b",")) or bool(after[1:].strip() and after.startswith(b" "))
        return goes_on or b"." in name or b"_" in word or ending in word.lower()
    is_type = compiled(rb"(?:[A-Z][a-z]+){2,}T?$").match(word) is not None
    if is_type and (b"pass" not in ending or value.endswith((b")", b":")) or after == b" |"):
        return True
    if after.startswith(b" ") and (after[1:].isalpha() or not (after + word).isascii()):
        return len(letters) < 8 or (b"pass" not in ending and word.islower() and not labels.ends(ending))
    return after.startswith((b",", b";")) and (b"_" in word or word[:1].isupper() or not word.islower())
