"""Secrets with a syntax of their own: private keys, logins in URLs and lines of credential files."""

from itertools import repeat

from turntrace.privacy.patterns import REDACTED, Findings, compiled

# A text that must be present, and a pattern whose last matched group is the secret. All in lower case.
_RULES = {
    # sk-proj-…, but not the end of task-list
    b"sk-": rb"sk-(?<![aeiou]sk-)(?:(?:lf|ant)-\w|(?=[\w-]{16})(?:[a-z]{1,8}+-)?"
    rb"(?:[a-z]{20}|[a-z]*+\d))[\w-]*+",
    b"@tcp(": rb":(?![${<%])([^\s:\"'@]{1,128}+)@tcp\(",  # app:…@tcp(db)
    b"jdbc:o": rb"jdbc:oracle:\w{1,8}+:\w{1,128}+/([^\s@\"']{1,128}+)@",  # jdbc:oracle:thin:app/…@db
    # https://chat.example/webhooks/17/…
    b"hook": rb"hook(?<!_hook)s?\b[\w.]{0,24}+/(?:[\w@.-]{1,80}+/){0,4}?(?![a-z]++_[a-z]++_)"
    rb"([\w@-]{20}(?<![a-z]{4}-[a-z]{4})[\w@/-]*+)",
    b"@": rb"://(?:(?<!ttp://|tps://)[\w.-]{0,64}+:(\d{1,5}+[/?][^\s@:\"=]{0,128}+)@"  # redis://:12/ab@db
    rb"|[^\s/:\"']{0,256}+:(?!\d{1,5}+[/?\"',]|\$?[{<]|(?:pass(?:word)?|pwd|token)?@)"
    rb"(?:([^\s/\"]+)@|([^\s@:\"]{1,128}+)@)|([\w-]{20,256}+)@)",  # https://ann:…@host, https://…@host
    # .pgpass: db:5432:shop:ann:…
    b":": rb":(?=[356*])(?:\d{4}|\*):[a-z*][\w-]{0,63}+:[a-z*][\w.@-]{0,63}+:([^\s\"\\]{4,}+)",
    b"$": rb"\$(?:[156y]|2[aby]|apr1|argon2\w+|scrypt)\$([\w./$=,+]{20,}+)",  # .htpasswd: ann:$2y$…
    b"bearer": rb"bearer(?:[ \t]{1,8}+|%20)(?![a-z_-]{1,19}+\.{0,3}+(?![\w.~+/=-]))"
    rb"([\w~+/=-][\w.~+/=-]{5,}+)",
    b"basic": rb"basic (?=[a-z]*+[\d=])((?:[a-z0-9+/]{4}){2,}+(?:[a-z0-9+/]{2,3}=+)?)(?![\w-])",  # Basic …
    b"password": rb"login [\w.@-]{1,128}+{space}password ([^\s\"\\]++)",  # .netrc: login ann password …
    # admin / …
    b"/": rb"/ (?:(?<=admin / )|(?<=root / )|(?<=user / ))([a-z@]{2,20}+\d[^\s\"\\,.]{2,}+)",
    b"identified": rb"identified (?:with \w{1,40}+ )?by \\{0,7}+'([^'\\\r\n]++)",  # IDENTIFIED BY '…'
}
HINTS = (*(_RULES.keys() - {b":"}), b":3", b":5", b":6", b":*")
_KEY_START = rb"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"


def find(data: bytes, lowered: bytes) -> Findings:
    for needle, pattern in _RULES.items():
        if needle[0] in lowered and (len(needle) == 1 or lowered.rfind(needle) >= 0):
            yield from repeat(None, 0 if needle in b":/" else lowered.count(needle) // 8)
            for match in compiled(pattern).finditer(lowered):
                yield *match.span(match.lastindex or 0), REDACTED
    for start in compiled(_KEY_START).finditer(data) if ord("V") in data and b"E KEY" in data else ():
        # A key whose end is missing is masked up to the next line of dashes, or to the end of the text.
        stop = len(data) if (dashes := data.find(b"-----", start.end())) < 0 else dashes
        end = compiled(rb"-++END [A-Z0-9 ]{0,40}+-----").match(data, stop, stop + 80)
        has_body = end or compiled(rb"[a-zA-Z0-9+/=]{20}").search(data, start.end(), start.end() + 200)
        yield (start.start(), end.end() if end else stop, REDACTED) if has_body else None
