"""The word for a password in other languages, and the ways that a text may spell it."""

import json
import re
from functools import cache

_WORDS = (
    "passwort,kennwort,wachtwoord,mot de passe,contraseña,contrasena,senha,palavra-passe,hasło,haslo,heslo,"
    "lösenord,passord,adgangskode,salasana,jelszó,şifre,kata sandi,mật khẩu,пароль,סיסמה,كلمة المرور,"
    "كلمة السر,पासवर्ड,รหัสผ่าน,密码,密碼,口令,密钥,パスワード,暗証番号,비밀번호"
)
_OTHER_WORDS = (b"resenha", b"desenha")


@cache
def _spellings() -> tuple[bytes, ...]:
    """Plain and JSON-escaped, in each case, as lowering bytes changes ASCII letters only."""
    words = {
        form.replace(" ", gap)
        for word in _WORDS.split(",")
        for form in ((word,) if word.isascii() else {word, word.capitalize(), word.upper()})
        for gap in ((" ", "_", "-", "") if word.isascii() else " ")
    }
    escaped = {json.dumps(word)[1:-1] for word in words}
    return tuple(sorted({word.encode().lower() for word in words | escaped}))


def ends(name: bytes) -> bool:
    """Whether a name, in lower case, ends in one of the words."""
    while b"\\\\" in name:
        name = name.replace(b"\\\\", b"\\")
    return name.endswith(_spellings()) and not name.endswith(_OTHER_WORDS)


def spellings(wide: bool) -> list[bytes]:
    """Without `wide`, only those that can stand in ASCII text that has no escapes."""
    return [each for each in _spellings() if wide or (each.isascii() and b"\\" not in each)]


def in_reverse(words: list[bytes]) -> bytes:
    """A pattern for any of `words` read backwards. Grouped by their last byte, most are ruled out at once."""
    groups: dict[bytes, list[bytes]] = {}
    for word in words:
        groups.setdefault(word[-1:], []).append(re.escape(word[-2::-1]).replace(b"\\\\", rb"\\++"))
    return b"|".join(b"%s(?:%s)" % (last, b"|".join(rests)) for last, rests in groups.items())
