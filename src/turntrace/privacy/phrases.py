"""Secrets that follow their name without a plain `:` or `=`: in sentences, commands, SQL and pairs."""

import string
from itertools import repeat

from turntrace.privacy.assignments import RANDOM, Name, is_secret, kind_of
from turntrace.privacy.patterns import REDACTED, Findings, compiled

_WORDS = (b"key", b"token", b"secret", b"password", b"pwd")
_TRIES_A_CANDIDATE = 8  # A pattern that fails is that much less work than judging a value.
_NAME_CHARACTERS = (string.ascii_letters + string.digits + "_.-").encode()

# These allow for text that was escaped, perhaps several times over.
_QUOTE = rb"(?:\\{0,7}+[\"'`])"
_BREAK = rb"(?:\s|\\{1,8}+[nrt]){1,60}+"
_WORD = rb"(?:[^\s\"'`\\<,]|\\(?![nrt\"'\\]))++"
_VALUE = rb"(?:%s([^\"'`\\\r\n]++)|(%s))" % (_QUOTE, _WORD)

# What stands between a name and its value. After the first kind, anything is that value.
_SURE = rb"|".join(
    (
        rb"%s?,?%s%s?(?:parameter)?value%s? ?[:=] ?" % (_QUOTE, _BREAK, _QUOTE, _QUOTE),
        rb"%s,%s(?:parameter)?value%s:" % (_QUOTE, _QUOTE, _QUOTE),
        rb"(?:%s[\])])? (?:\|\||\?\?|or) (?=%s)" % (_QUOTE, _QUOTE),
        rb"(?:(?<=with password)|(?<=login password)|(?<=crypted password)|(?<=-password)) (?=%s)" % _QUOTE,
        rb" \?= ?|><!\[cdata\[|: [|>][+-]?%s" % _BREAK,
        rb"%s:\\{0,8}+[\r\nnr]%s(?=%s)" % (_QUOTE, _BREAK, _QUOTE),
    )
)
_UNSURE = rb"(?:%s, ?|(?: (?:is|was|for [\w@.-]{1,40}+))?:?%s|=\{)(?=%s?[\w+/.!@#$%%-]{0,40}?\d)" % (
    (_QUOTE, _BREAK, _QUOTE)
)
_AFTER_A_NAME = rb"(?=[ \"'\\:>=\r\n])(?:(%s)|%s)%s" % (_SURE, _UNSURE, _VALUE)

_STATEMENTS = (
    (b"identified ", rb"identified (?:with \w{1,40}+ )?by \\{0,7}+'([^'\\\r\n]++)"),
    (b"auth", rb"auth(?: ?= ?)?\(%s[^\"'\\\s]{0,80}+%s, ?(?=%s)%s" % (_QUOTE, _QUOTE, _QUOTE, _VALUE)),
)

# A short option holds a secret only in some commands. Each group is a flag, in the order of `_COMMANDS`.
_OPTION = (
    rb" -(?=[pabuksSLviIf-])(?:(p)(?! )|(p )|(a )|((?:b|-cookie) (?=%s?[\w.-]{1,80}+=)"
    rb"|(?:[sSkLviIf]{1,3}+u ?|u(?! )|u (?=%s?:))%s?[\w.@-]{0,128}+:"
    rb"|u (?=%s?[\w-]{16,80}+:(?!\w))))(?![-$<{])"
) % ((_QUOTE,) * 4)
_COMMANDS = (rb"mysql|mariadb|sshpass$", rb" login\b|sshpass$", rb"redis-cli", rb"curl\b")
_COMMAND_LENGTH = 400

SIGNS = (*_WORDS, *(needle for needle, _ in _STATEMENTS), b" -")


def find(data: bytes, lowered: bytes) -> Findings:
    for word in _WORDS:
        if word[0] in lowered and lowered.rfind(word) >= 0:
            yield from repeat(None, lowered.count(word) // _TRIES_A_CANDIDATE)
            yield from _named(word, data, lowered)
    for needle, pattern in _STATEMENTS:
        if lowered.rfind(needle) >= 0:
            for match in compiled(pattern).finditer(lowered):
                yield *match.span(match.lastindex or 0), REDACTED
    if ord("-") in data and data.rfind(b" -") >= 0:
        yield from _options(data)


def _named(word: bytes, data: bytes, lowered: bytes) -> Findings:
    for match in compiled(word + _AFTER_A_NAME).finditer(lowered):
        start, end = match.span(match.lastindex or 0)
        kind = _kind_before(data, match.start() + len(word))
        value = data[start : min(end, start + 96)]
        if match[1] is None:
            found = kind >= Name.UNLIKELY and bool(compiled(RANDOM).match(value.rstrip(b".;:)}")))
        else:
            found = is_secret(kind, value)
        yield (start, end, REDACTED) if found else None


def _options(data: bytes) -> Findings:
    done = 0
    for flag in compiled(_OPTION).finditer(data):
        before = data[max(0, flag.start() - _COMMAND_LENGTH) : flag.start()]
        command = before.replace(b"\\\n", b" ").rpartition(b"\n")[2].rpartition(b"&&")[2]
        value = None
        if flag.start() >= done and compiled(_COMMANDS[(flag.lastindex or 0) - 1]).search(command):
            value = compiled(_VALUE).match(data, flag.end())
            done = value.end() if value else done
        yield value and (*value.span(value.lastindex or 0), REDACTED)


def _kind_before(data: bytes, end: int) -> Name:
    before = data[max(0, end - 64) : end]
    name = before[len(before.rstrip(_NAME_CHARACTERS)) :]
    return kind_of(before[-12:] if name.lower() == b"key" else name)
