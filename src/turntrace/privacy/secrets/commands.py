"""Secrets that are handed to a command or a function: options, piped input and login arguments."""

from turntrace.privacy.patterns import REDACTED, Findings, compiled
from turntrace.privacy.secrets.names import Secrecy, is_secret, secrecy_of

MAX_COMMAND_BYTES = 400
_GAP = rb"(?: ++|{quote}, ?(?={quote}))"  # In a shell line, or between the items of a list
_LONG_OPTION = rb"(-?[a-z][a-z-]{1,40}+(?<=pass|word|sswd|rase|-pwd|.key|oken|cret|auth))" + _GAP
_SHORT_OPTIONS = {  # An option, and the commands in which it takes a secret
    rb"p(?![ \"'\\])|p(?={quote}[^,\]])": rb"mysql|mariadb|sshpass|\b7z|rar ",  # mysql -p…
    rb"[pP]" + _GAP: rb"\blogin\b|sshpass\W*$|mongo|sqlcmd|zip | -[uU]\W+[a-zA-Z][\w.@-]*\W*$",  # -u ann -p …
    rb"(?<=htpasswd -)[a-zA-Z]{0,3}b[a-zA-Z]{0,3} \S++ \S++ ": rb"htpasswd $",  # -b file ann …
    rb"[aw]" + _GAP: rb"(?:redis|valkey)-cli|ldap[a-z]+ |security add",  # redis-cli -a …
    rb"(?:b|-cookie) (?={quote}?[\w.-]{1,80}+=)|u (?={quote}?[\w-]{16,80}+:(?!\w))": rb"curl\b",  # -b sid=…
    rb"(?:[sSkLviIf]{0,3}+[uU]|-user)(?:%s|=)?{quote}?[\w.@-]{0,128}+[:%%]" % _GAP: rb"curl\b|smb",  # -u a:…
}
_OPTION = rb"-(?<=[ \"']-)(?:%s|(%s))(?![-$<{]){value}" % (_LONG_OPTION, b")|(".join(_SHORT_OPTIONS))
_SECOND_ARGUMENT = rb"\w{0,20}+(?: ?= ?)?\((?:{quote}[^\"'\\\s]{0,80}+{quote}|[\w.]{1,40}+), ?(?={quote})"
_STATEMENTS = (  # A byte that must be present, and a pattern
    # auth=("ann", "…")
    (
        b"(",
        rb"u(?<=au)th" + _SECOND_ARGUMENT + rb"(?:(?<=[\"'], )|(?<=[\"'],)|(?=.[a-z]{4,40}+[\d!@])){value}",
    ),
    # smtp.login("ann", "…")
    (b"(", rb"in(?:(?<=login)|(?<=bin)d(?:_s)?(?=\())" + _SECOND_ARGUMENT + rb"{value}"),
    # echo … | sudo -S
    (b"|", rb"ho (?<=echo )(?:-n )?{value}{quote}? ?\|[^|\n]{0,120}?(?:-stdin|passwd|sudo -s|token|secret )"),
)
HINTS = (b"echo ", b"bind", b" -", b"--", b"'-", b'"-')  # The other rules have a secret's name, or `login`.


def find(data: bytes, lowered: bytes) -> Findings:
    for needle, pattern in _STATEMENTS:
        for match in compiled(pattern).finditer(lowered) if needle[0] in data else ():
            start, end = match.span(match.lastindex or 0)
            yield (start, end, REDACTED) if is_secret(Secrecy.CERTAIN, data[start:end][:96]) else None
    for match in compiled(_OPTION).finditer(data) if ord("-") in data else ():
        start, end = match.span(match.lastindex or 0)
        if match[1]:  # Unquoted, the next word may be prose: `pass --password to log in`.
            most = Secrecy.CERTAIN if data[start - 1] in b"\"'" else Secrecy.LIKELY
            secrecy = min(secrecy_of(match[1]), most)
        else:
            before = data[max(0, match.start() - MAX_COMMAND_BYTES) : match.start()]
            command = before.replace(b"\\\n", b" ").rpartition(b"\n")[2].rpartition(b"&&")[2]
            commands = next(each for at, each in enumerate(_SHORT_OPTIONS.values(), 2) if match[at])
            is_port = compiled(rb"[\d.]+:\d|\d{1,5}$").match(data, start, min(end, start + 24))
            secrecy = Secrecy.CERTAIN if not is_port and compiled(commands).search(command) else Secrecy.NONE
            yield from (None, None)
        yield (start, end, REDACTED) if is_secret(secrecy, data[start:end][:96]) else None
