"""Secrets that follow their name without a plain `:` or `=`, and passphrases of several words."""

import re
from itertools import repeat, takewhile

from turntrace.privacy.patterns import REDACTED, Findings, compiled
from turntrace.privacy.secrets import tables
from turntrace.privacy.secrets.names import Secrecy, is_secret, secrecy_of
from turntrace.privacy.secrets.tokens import looks_random

# `key`, `token`, `password`, `secret`… Each begins with a literal, which `re` skips to quickly.
_ENDINGS = (
    rb"k(?:ey|(?<=tok)en)",
    rb"p(?:ass(?! to |(?<=  pass)\s*\n)(?:word|wd|phrase|wort|e)?+|wd?+)",
    rb"cre(?:t|dential|d)",
)
_REVERSED_NAME = rb"(?i:yek (?=ipa|ssecca|terces|etavirp))?[\w.-]*+"
_SURE_LINK = (  # What stands between a name and a value that is surely its own
    rb"{quote}?,?{space}?(?:{quote}?(?!name|key)\w{1,20}+{quote}?: ?[^\s,{}]{1,80}+,?{space}){0,3}?"
    rb"{quote}?(?<!\w\w)(?:parameter)?value{quote}? ?[:=] ?"  # "API_KEY", "type": "text", "value": …
    rb"|(?:{quote}[\])])? (?:\|\||\?\?|or) (?={quote})"  # env.API_KEY || "…"
    rb"|{quote} \{(?:{space}type *+= \w++)?{space}default *+= (?={quote})"  # variable "password" { default =
    rb"|(?<=password) (?=\\{0,7}+'[^\s']++')"  # CREATE USER app PASSWORD '…'
    rb"| \?= ?|><!\[cdata\[|: [|>][+-]?{space}"  # Make, XML, and a block in YAML
    rb"|{quote}:\\{0,8}+[\r\nnr]{space}(?={quote})"  # JSON with the value on the next line
)
_WEAK_LINK = (  # After these, the value must look like a credential.
    rb"(?:{quote}, {0,20}+b?| == (?={quote})|[`*]{0,2}+ *+(?:\||\xe2\x94\x82) *+|=\{"  # "key", …  | key | …
    rb"|s?: [\w@.-]{1,40}+ ?/ ?"  # credentials: ann / …
    rb"|(?: [\w@. -]{1,48}+:(?= )"  # key for the replica: …
    rb"| (?:is|was|to|(?:for|of|to) (?:the )?[\w@.-]{1,40}+(?: is)?))?(?: now)?:?{space})"  # key is …
    rb"(?={quote}?(?![a-z_.]++[(\[=]|\w++:/)(?:[^\s\"'\\]{0,11}?\d|[^\s\"'\\(.]{12})"
    rb"|{quote}[^\s\"'\\.]{12})"
)
_AFTER_A_NAME = (
    rb"(?P<said>(?<=word|rase|wort|asse)(?= (?:is|was|ist|lautet|est)\b))?"
    rb"(?P<heading>(?= *+(?:[|\t]|\"?,\"?\w|\"?\r?\n)))?"
    rb"(?:(?=[\s\"'`*\\:>=|s])(?P<link>(?P<sure>%s)|%s){value})?" % (_SURE_LINK, _WEAK_LINK)
)
_NAMES = [ending + _AFTER_A_NAME for ending in _ENDINGS]
_CHOSEN_PASSWORD = (
    rb"(?=.*[A-Za-z]{3})(?=.*\d\d|.*\d.*[!@#$%]|(?:.*[a-z]\d){2})[\w!@#$%^&*+?]{8,}$"  # Summer24!
)
# A value in quotes, or with a digit or a sign in it
_SAID = (
    rb"(?:[\"'`]([^\"'`\n]{1,200}+)[\"'`]|(?=[a-z]{0,40}+[\d!@#$_])((?:[^\s\"\\%s]|\\(?![nrt\"\\])){4,}+))"
)
_SAID_IN_LATIN = rb"\w++ \w++:? +(?:%s|(?<=s )(?![a-z]{2,20}+(?<=ed|ly|ng) ))" % (
    _SAID % b""
)  # password is …
_SAID_IN_OTHER_SCRIPTS = (
    *(f"{words}:? +".encode() + _SAID % b"" for words in ("ña(?<=aseña) es", "ароль(?: —| -)?")),
    "(?:密(?:码|碼)(?:是|为|為)|パスワードは|비밀번호는) *+".encode() + _SAID % rb"\x80-\xff",
)
HINTS = ("aseña".encode(), "ароль".encode())  # The other rules have a secret's whole name.
_WORD = rb"(?![-$])(?:[^\s\"'`\\,;:=<>(){}\[\]#|&.]|'(?=[a-z]{1,2}\b)){1,40}+(?![:=(\[]|\.\w)"
# What may stand before a name that opens a line: a file's name, a line number, a diff or comment mark
_LINE_START = rb"(?:^|[\r\n\"\t]|\\[nrt]|[:-]\d+[:-])[ \d|:+<>#*\x80-\xff-]*+(?:export )?\Z"
_LINE_END = rb" *+(?:$|[\r\n\"#]|\\++[nr\"])"
_ABOUT_A_PASSWORD = (  # password: must be long
    r"(?:^| )(?:must|should|shall|will|can|cannot|could|requires?|required|optional|defaults?|please|enter"
    r"|use[sd]?|using|users?|user's|your|if|else|when|which|pass\w*(?:word|phrase|wort)s?|strings?|str"
    r"|characters?|auth\w+|login|credentials?|keys?|invalid|incorrect|expired|denied|failed|missing"
    r"|muss|zeichen|debe|deve|doit|caract[^ ]+|должен|символ[^ ]+)(?= |$)"
).encode()
_JOINING_WORDS = frozenset(
    b"a an the and or but so then as at by for from in into of on to with is are was be been has have do "
    b"does did it it's its i i'm you we they he she my our their this that these there here not no too very "
    b"also only just still never always now what how".split()
)


def find(data: bytes, lowered: bytes) -> Findings:
    for name in _NAMES:
        table_end = 0  # A row that reads like headings must not start the table again.
        for count, match in enumerate(compiled(name).finditer(lowered)):
            if match["heading"] is not None and match.start() >= table_end:
                table_end = yield from tables.find_columns(data, match.start())
            yield from _after_name(data, match) if match.lastindex else repeat(None, count % 2)
    for pattern in () if lowered.isascii() else _SAID_IN_OTHER_SCRIPTS:
        for match in compiled(pattern).finditer(lowered):
            yield *match.span(match.lastindex or 0), REDACTED


def _after_name(data: bytes, match: re.Match[bytes]) -> Findings:
    yield from repeat(None, 3)
    if match["said"] is not None and (said := compiled(_SAID_IN_LATIN).match(match.string, match.start())):
        if said.lastindex:
            yield *said.span(said.lastindex), REDACTED
        elif end := _end_of_unjoined(_words(data, said.end()), said.end(), 3 if b"phrase" in said[0] else 4):
            yield said.end(), end, REDACTED
    if match["link"] is None:
        return
    name = compiled(_REVERSED_NAME).search(data[max(0, match.start("link") - 32) : match.start("link")][::-1])
    secrecy = secrecy_of(name[0][::-1] if name else b"")
    start, end = match.span(match.lastindex or 0)
    value = data[start:end][:96].rstrip(b".;:)}")
    is_chosen = secrecy >= Secrecy.LIKELY and compiled(_CHOSEN_PASSWORD).match(value)
    if is_secret(secrecy, value) and (match["sure"] or is_chosen or looks_random(value, 0.36)):
        yield start, end, REDACTED


def end_of_passphrase(data: bytes, name_start: int, name: bytes, start: int) -> int | None:
    """Return where the unquoted value of a password ends, if it is several words."""
    if not (words := _words(data, start)):
        return None
    end = start + len(b" ".join(words))
    starts_line = compiled(_LINE_START).search(data, max(0, name_start - 24), name_start)
    if compiled(_LINE_END).match(data, end, end + 24) and (starts_line or name.endswith(b"phrase")):
        # In `PGPASSWORD=s3cret psql shop`, a command follows.
        return None if data[start - 1] == ord("=") and not words[0].isalpha() else end
    is_english = name.endswith((b"password", b"phrase"))
    return _end_of_unjoined(words, start, 3) if is_english and words[0].isalpha() else None


def _words(data: bytes, start: int) -> list[bytes]:
    """Return the words at `start`, up to any remark about a password."""
    match = compiled(rb"%s(?: %s){1,23}+" % (_WORD, _WORD)).match(data, start)
    before, *remark = compiled(_ABOUT_A_PASSWORD).split(match[0].lower() if match else b"", 1)
    return [] if remark and before.count(b" ") < 3 else before.split()


def _end_of_unjoined(words: list[bytes], start: int, fewest: int) -> int | None:
    """Prose seldom goes for several words without a joining one."""
    run = list(takewhile(lambda word: word not in _JOINING_WORDS, words))
    return start + len(b" ".join(run)) if len(run) >= fewest else None
