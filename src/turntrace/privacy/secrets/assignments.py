"""Values that are assigned to a secret's name: in JSON, headers, config files, URLs and code."""

import re
from functools import cache

from turntrace.privacy.patterns import REDACTED, Findings, any_of, compiled
from turntrace.privacy.secrets import names, sentences
from turntrace.privacy.secrets.names import is_secret
from turntrace.privacy.secrets.tokens import looks_random

MAX_JUDGED_BYTES = 96  # Only a value that is masked is read to its end.
# A pattern cannot look back for a name of any length. So we search the reversed text, from each separator.
_REVERSED_NAME = (
    rb":(?=[^:])%s[ \t\"'`\\\]*]{0,40}+((?:s?(?:%s)"  # "db_password":
    rb"|(?:[a-z0-9]{1,12}+_|\d\d?+|gnirts|eulav)(?:yek|nekot|terces|drowssap|ssap))"  # API_KEY_2=
    rb"(?:(?<=yek) (?=ipa|ssecca|terces|etavirp))?[\w.-]{0,60}+[?&<]?)"  # API key:
)
_SEPARATOR = (  # := => : = > and a wide colon, but not == or ://
    rb"(?::=|=>|:[ \t]*[\w.\[\]| ]{1,40}? = |=(?!=[ =\"']|=\d+\.)|:(?![:/])"
    rb"|>(?![\"'\\@])|\xef\xbc\x9a|\\uff1[aA])"
)
_PADDING = rb"(?:\*\*(?= ))?[ \t]{0,40}+"  # **Password:** …
_OPENING_QUOTE = rb"(?:\[\s{0,20}+|(?:Secret(?:Str)?\())?[bfru]?(\\*+)(\"\"\"|[\"'`])"  # ", [\", SecretStr('
_FURTHER_ITEMS = rb"(?:\\*+[\"'], ?\\*+[\"'][^\"'\\\r\n]++)*+"  # ", "second
_UNQUOTED = rb"(?:[^\s\"'`,;&\\<]++|[,;&](?![\w.-]{1,40}+=|[\s\"']|$)|\\(?![nrt\"'\\])|<(?!/))++"  # Up to &a=
_ENV_VALUE = rb"[a-z]{4}(?: [a-z]{4}){3}\b|(?:[^\s\"'\\]++|['\"](?=\w)|\\(?![nrt\"'\\]))++"  # a(b&c=d
_COOKIES = rb"(?:[^\r\n\"'\\]++|(?<==)\"[^\"\s]*+\")++"  # a=1; b="2"
_SCHEME = rb"(?i:bearer|basic|token|bot|apikey|api-key|key|negotiate|ntlm) +"
_OTHER_SCHEME = rb"|[A-Za-z][A-Za-z-]{1,30}+ (?=[\w+/=:.~-]{12})(?![a-z]++\b(?!:))"  # Authorization: SSWS …
_BRACKET_IN_PASSWORD = rb"(?=.*[\d!@#%]|.*\([^\W_]{8,}$)[^\W_]*+[(\[][^.'\"]*+(?<![)\],:(\[])$"  # Tr0u(b4
_CODE = (  # load(), settings.key, Optional<T>, None
    rb"\$[{(]|[({\[]|[&*!]?[A-Za-z_][\w.:?]*[(\[]|<[a-zA-Z_-]+(?:$|>)|#$|\*\(|[A-Z]\w*<[A-Za-z]+[>,<]"
    rb"|[&*]?[a-zA-Z_]+(?:\??\.[a-zA-Z_]\w*)+[)}\]!:,]*$|(?i:none|null|nil|undefined|true|false|yes|no|bearer"
    rb"|basic|await|pass|pwd|new|lambda|not|str|string|bytes|bool|boolean|int|number|any|text|required"
    rb"|optional|object|oauth2[a-z]*|expired|incorrect|invalid|[|>-]+)(?:[)}\]:.,]*$|[=)])|[A-Z][a-z]+Str\b"
)
_MINIFIED = (  # {token:e,user:t}, {token:e}=load()
    rb"(?:[a-zA-Z_$]{1,2}|null|this|!\d)(?:\??\.[a-zA-Z_]{2,}+)*+(?:,[a-zA-Z_]++[:}]|\?\?|\}++[=),;]|\),)"
)
_UNSPACED_NAME = rb"[\xe3-\xed]..$|\\u[3-9a-d]...$"  # Chinese, Japanese and Korean go on without a space.


def find(data: bytes, lowered: bytes) -> Findings:
    is_plain = data.isascii() and not (ord("\\") in data and data.rfind(b"\\u") >= 0)
    if not is_plain:
        lowered = lowered.replace(b"\\uff1a", b":     ").replace("\uff1a".encode(), b":  ")
    backwards = bytearray(lowered.replace(b"=", b":").replace(b">", b":"))
    backwards.reverse()
    matches = []
    for match in _reversed_name(is_plain).finditer(backwards):
        matches.append(match)
        yield None
    size, done = len(data), 0
    for match in reversed(matches):
        separator, name_start = size - match.start() - 1, size - match.end(1)
        name = data[name_start : size - match.start(1)]
        if data[name_start - 1 : name_start + 1] in (b"\\n", b"\\r", b"\\t"):
            name, name_start = name[1:], name_start + 1
        if separator < done or not names.secrecy_of(name) or data.endswith(b"/etc/passwd", 0, separator):
            continue
        between = compiled(_SEPARATOR + _PADDING).match(data, separator)
        if between and (data[separator] != ord(">") or name.startswith(b"<")):
            yield from (None, None)
            if span := _passphrase(data, name, name_start, between.end()) or _value(data, name, between):
                done = span[1]
                yield *span, REDACTED


@cache
def _reversed_name(ascii_only: bool) -> re.Pattern[bytes]:
    endings = names.ASCII_ENDINGS if ascii_only else names.ENDINGS
    fixed_space = b"" if ascii_only else rb"(?:\xa0\xc2|\xaf\x80\xe2|)"  # French has one before a colon.
    return compiled(_REVERSED_NAME % (fixed_space, any_of(ending[::-1] for ending in endings)))


def _passphrase(data: bytes, name: bytes, name_start: int, start: int) -> tuple[int, int] | None:
    name = name.lower()
    if not (name.endswith((b"password", b"phrase", b"_pass", b"mnemonic")) or names.is_foreign(name)):
        return None
    end = sentences.end_of_passphrase(data, name_start, name, start)
    if end is None or compiled(_CODE).match(data[start:end].partition(b" ")[0]):
        return None
    return None if compiled(_UNSPACED_NAME).search(name) and not data[start:end].isascii() else (start, end)


def _value(data: bytes, name: bytes, between: re.Match[bytes]) -> tuple[int, int] | None:
    def peek(pattern: bytes) -> re.Match[bytes] | None:
        return compiled(pattern).match(data, start, start + MAX_JUDGED_BYTES)

    start, secrecy, lowered = between.end(), names.secrecy_of(name), name.lower()
    if quote := peek(_OPENING_QUOTE):
        start, pattern = quote.end(), _quoted(min(len(quote[1]), 15), quote[2])
        if peek(rb"[)\r\n]|, | [+%] | [a-z]+ ") and data[between.start() - 1] not in b"\"'":
            return None  # The quote closes a prompt: input("Password: ")
        value = peek(pattern)
        text = compiled(_SCHEME + rb"(?:\w{1,5}$)?").sub(b"", value[0], 1) if value else b""
        if not is_secret(secrecy, text) or (lowered.endswith(text.lower()) and _is_no_password(text)):
            return None  # Also when the value only repeats the name: AUTHORIZATION = "authorization"
        pattern += _FURTHER_ITEMS if quote[0].startswith(b"[") else b""
    elif lowered.endswith(b"cookie") and peek(rb"[\w.-]{1,80}+="):
        pattern = _COOKIES
    elif peek(rb"(?:Digest|OAuth|AWS4-[\w-]+) +"):
        pattern = rb"[^\r\n]++"
    else:
        if scheme := peek(_SCHEME + _OTHER_SCHEME * lowered.endswith(b"authorization")):
            start = scheme.end()
        is_env = between[0] == b"=" and name.isupper() and data[between.start() - len(name) - 1] not in b";("
        pattern = rb"[^\s\"'`\\\x80-\xff]++" if compiled(_UNSPACED_NAME).search(name) else _UNQUOTED
        pattern = _ENV_VALUE if is_env else pattern
        if not (value := peek(pattern)) or not is_secret(secrecy, value[0]):
            return None
        if value[0].rstrip(b",)") == name.lstrip(b"-") and b"_" in name:
            return None  # use_auth_v2=use_auth_v2
        if between[0] in (b":", b"=") and not is_env and compiled(_MINIFIED).match(value[0]):
            return None
        after = data[value.end() : value.end() + 2]
        is_call = b"(" in value[0] and after == b", "  # cast(OAuth2Token, x)
        is_password = not is_call and (
            looks_random(value[0]) or compiled(_BRACKET_IN_PASSWORD).match(value[0])
        )
        if (compiled(_CODE).match(value[0]) and not is_password) or (scheme and len(value[0]) < 6):
            return None
        if not (scheme or is_password) and _is_word(value[0], name, between[0], after):
            return None
    whole = compiled(pattern).match(data, start)
    return whole and (start, start + len(whole[0].rstrip(b")}]") if pattern is _UNQUOTED else whole[0]))


def _is_no_password(word: bytes) -> bool:
    return len(word) > 8 or word.lower().endswith((b"key", b"cookie", b"token"))


def _quoted(escapes: int, quote: bytes) -> bytes:
    """Return a pattern for what stands before a closing quote that has `escapes` backslashes."""
    if quote == b'"""':
        return rb'(?:[^"]++|"(?!""))++'
    backslash = escapes + 1  # Each round of escaping turns n backslashes before a quote into 2n + 1.
    parts = (quote, 2 * backslash, backslash + escapes, quote, quote)
    return rb"(?:[^\\%s\r\n]++|\\{%d}|\\{%d}%s|\\++(?!%s))++" % parts


def _is_word(value: bytes, name: bytes, between: bytes, after: bytes) -> bool:
    """Tell `password=password)` and `The secret: be kind` from `password: swordfish`."""
    word = value.rstrip(b")}].:?!,")
    letters = word.decode(errors="ignore")
    if not (
        letters.replace("_", "").replace("-", "", between.endswith(b": ")).isalpha()
        and (word.isascii() or names.is_foreign(name))
    ):
        return False
    ending = name.lower().rpartition(b".")[2].lstrip(b"_?&-")
    if between == b"=" and name.isupper():
        return value.endswith((b")", b","))
    if word.lower().lstrip(b"_") == ending and not name.isupper():
        return True
    if word.islower() and compiled(rb"(?:^|_)(?:key|token)(?:_|$)").search(word):
        return True  # {"x-api-key": resolved_key}
    if between == b"=":
        return value.endswith(b")") or after.startswith(b",") or (b"_" in word and ending in word.lower())
    if b"=" in between:
        goes_on = after.startswith((b";", b",")) or bool(after[1:].strip() and after.startswith(b" "))
        is_a_variable = b"." in name or b"_" in word or ending in word.lower()
        return goes_on or is_a_variable or (len(word) < 6 and word.islower())
    is_type = compiled(rb"_?(?:[A-Z]+[a-z]+){2,}T?$").match(word) is not None
    if is_type and (b"pass" not in ending or value.endswith((b")", b":")) or after == b" |"):
        return True
    if after.startswith(b" ") and (
        after[1:].isalpha() or after[1:] in (b"[", b"`") or not (after + word).isascii()
    ):
        return len(letters) < 8 or (b"pass" not in ending and not names.is_foreign(ending))
    return after.startswith((b",", b";")) and (b"_" in word or not word.islower())
