"""Passwords that only the words around them give away: several unquoted words, or one in a sentence."""

from itertools import takewhile

from turntrace.privacy.patterns import REDACTED, Findings, compiled

_WORD = rb"(?![-$])(?:[^\s\"'`\\,;:=<>(){}\[\]#|&.]|'(?=[a-z]{1,2}\b)){1,40}+(?![:=(\[]|\.\w)"
_WORDS = rb"%s(?: %s){1,23}+" % (_WORD, _WORD)
_LINE_START = rb"(?:^|[\r\n\"]|\\[nr]) *+(?:export |- |\*\*)?\Z"
_LINE_END = rb" *+(?:$|[\r\n\"#]|\\++[nr\"])"
# Words with one of these speak of a password, or compute one.
_DESCRIBING = (
    "(?:^| )(?:must|should|shall|will|can|cannot|could|requires?|required|optional|defaults?|please|enter"
    r"|use[sd]?|using|users?|user's|your|if|else|when|which|pass\w*(?:word|phrase|wort)s?|strings?|str"
    r"|characters?|auth\w+|login|credentials?|keys?|invalid|incorrect|expired|denied|failed|missing"
    "|muss|zeichen|debe|deve|doit|caract[^ ]+|должен|символ[^ ]+)(?= |$)"
).encode()
_JOINING = frozenset(
    b"a an the and or but so then as at by for from in into of on to with is are was be been has have do "
    b"does did it it's its i i'm you we they he she my our their this that these there here not no too very "
    b"also only just still never always now what how".split()
)

_SAID = (
    rb"(?:[\"'`]([^\"'`\n]{1,200}+)[\"'`]|(?=[a-z]{0,40}+[\d!@#$_])((?:[^\s\"\\%s]|\\(?![nrt\"\\])){4,}+))"
)
_SPACED, _UNSPACED = rb":? +" + _SAID % b"", rb" *+" + _SAID % rb"\x80-\xff"
# A byte that most languages lack, a text that must be present, and what a sentence says before the password.
_SENTENCES = (
    (b"p", b"pass", rb"pass(?:(?:word|phrase) (?:is|was)|wort (?:ist|lautet)|e(?<=de passe) est)" + _SPACED),
    (b"\xb1", "aseña".encode(), "aseña es".encode() + _SPACED),
    (b"\xd1", "ароль".encode(), "ароль(?: —| -)?".encode() + _SPACED),
    (b"\xe5", "密".encode(), "密(?:码|碼)(?:是|为|為)".encode() + _UNSPACED),
    (b"\xe3", "ワードは".encode(), "パスワードは".encode() + _UNSPACED),
    (b"\xeb", "번호는".encode(), "비밀번호는".encode() + _UNSPACED),
)
_SAID_IN_WORDS = rb"pass(?:word|(phrase)) (?:is|was):? (?![a-z]{2,20}+(?<=ed|ly|ng) )"


def find(lowered: bytes) -> Findings:
    for byte, needle, pattern in _SENTENCES[: 1 if lowered.isascii() else None]:
        if byte[0] in lowered and lowered.rfind(needle) >= 0:
            for match in compiled(pattern).finditer(lowered):
                yield *match.span(match.lastindex or 0), REDACTED
            if needle == b"pass":
                for match in compiled(_SAID_IN_WORDS).finditer(lowered):
                    end = _unjoined(_words(lowered, match.end()), match.end(), 3 if match[1] else 4)
                    yield (match.end(), end, REDACTED) if end else None


def end_of(data: bytes, name_start: int, name: bytes, start: int) -> int | None:
    """Where the unquoted value at `start` ends, if it is several words. `name` is a password's."""
    words = _words(data, start)
    if not words:
        return None
    end = start + len(b" ".join(words))
    ends_line = compiled(_LINE_END).match(data, end, end + 24)
    starts_line = compiled(_LINE_START).search(data, max(0, name_start - 24), name_start)
    if ends_line and (starts_line or name.endswith(b"phrase")):
        # In `PGPASSWORD=s3cret psql shop`, a command follows.
        return None if data[start - 1] == ord("=") and not words[0].isalpha() else end
    is_english = name.endswith((b"password", b"phrase"))
    return _unjoined(words, start, 3) if is_english and words[0].isalpha() else None


def _words(data: bytes, start: int) -> list[bytes]:
    match = compiled(_WORDS).match(data, start)
    text = match[0].lower() if match else b""
    describing = compiled(_DESCRIBING).search(text)
    if describing is None:
        return text.split()
    before = text[: describing.start()].split()
    # What stands before such a word may still be a passphrase, and the rest a remark on it.
    return before if len(before) > 3 else []


def _unjoined(words: list[bytes], start: int, fewest: int) -> int | None:
    """Prose seldom goes for several words without a joining one."""
    run = list(takewhile(lambda word: word not in _JOINING, words))
    return start + len(b" ".join(run)) if len(run) >= fewest else None
