"""Judges how surely a name holds a secret, and whether a value under it is one."""

import json
from enum import IntEnum
from functools import lru_cache

from turntrace.privacy.patterns import compiled
from turntrace.privacy.secrets.tokens import looks_random


class Secrecy(IntEnum):
    NONE = 0
    POSSIBLE = 1  # `MODEL_KEY`: only a value that looks random is a secret.
    LIKELY = 2  # `token`: anything but a word or a number.
    CERTAIN = 3  # `password`: any value.


_CERTAIN = (
    rb"(?:pass_?(?:words?|wd|phrase|code)|secrets?|authorization|cookies?|mnemonic"  # dbPassword
    rb"|(?:api|secret|access|private|account|subscription|signing|encryption|master|auth|admin)_?keys?"
    rb"|(?:access|auth|refresh|session|api|bearer|bot|security|private|id)_?token)$"  # x-auth-token
)
# HF_TOKEN and DBPASS, but not EOS_TOKEN, BYPASS or OLDPWD
_CERTAIN_VARIABLE = rb"\w(?<!EOS|BOS|PAD)(?<!MASK)_(?:TOKEN|PW|PIN)$|[A-Z]_?(?<!BY|OM|LD)(?:PASS|PWD)$"
_LIKELY = (
    rb"(?:(?<!page)(?<!page_)(?<!next)(?<!next_)(?<!put_)(?<!request)(?<!change)token"
    rb"|credentials?|(?<![a-z])(?:auth|pass|pwd?|creds|psk)"
    rb"|(?:require|store|key|bind|root|admin|user|db)(?:pass|pw)|masterauth"  # bindpw
    rb"|(?:recovery|backup|access)_code"
    rb"|(?:api|access|secret|private) key|[?&](?:key|sig|signature)|(?:amz|goog)_signature)$"  # ?sig
)
_POSSIBLE = (  # app_key, key1
    rb"(?:[_.]key|_pat|salt|pepper|_seed|_iv|key_data|sess(?:ion)?id|(?<![a-z])sid|^key\d"
    rb"|secret_id|community)$"
)
_KEY_OF_A_THING = (  # cache_key
    rb"publi|(?:cache|idempotency|partition|sort|primary|foreign|row|object|s3|dedupe?|routing|hash|lookup"
    rb"|index|group|order|issue|project|file|storage|redis|request|unique|item|record|thread|task|run"
    rb"|result)_?key$"
)
_SUFFIX = rb"(?:_?\d{1,2}|_[A-Za-z0-9]{1,12}|String|Value)$"  # API_KEY_2, SecretString
_SAME_SECRET = rb"_?(?:\d+|prod|production|dev|test|staging|local|live|base|old|new|b64|base64|string|value)$"
_ABOUT_A_SECRET = (  # PASSWORD_FILE
    rb"_(?:ur[il]|file|path|dir|name|ids?|arn|ref|env|var|header|field|param|prefix|type|kind|mode|length|len"
    rb"|size|count|limit|hash|ttl|expiry|expires|timeout|region|version|endpoint|host|domain|policy|provider"
    rb"|backend|method|source|helper|command|enabled|required)$"
)
_PLACEHOLDER = (  # ${KEY}, <key>, sk-..., your_key
    rb"(?:\$?\{.*\}|\$[A-Z_]+|\$\d|\$\(.*|<.*>|%\(?\w*\)?s|[*.\s]*|[xX]{3,}|[\w-]{0,8}\.\.\."
    rb"|(?i:your[_-][a-z_-]+)"
    rb"|\.\.\.\W+|\w*[_-]\*+|REDACTED|[a-z]+_[a-z_]+(?:\.[a-z_]+){2,}|\[(?:REDACTED|PATH_HASH).*"
    rb"|.{1,2}|\\x\w\w|os\.environ/\w+|[A-Z_]+_(?:KEY|TOKEN|HERE)`?|EMPTY"  # The name of a variable
    rb"|(?i:(?:my|your) [a-z ]*(?:key|token)|(?:fake|dummy|some|test)[_-](?:api[_-])?key"
    rb"|(?:[a-z]+[_-])*(?:not[_-][a-z]+|placeholder|unused)))$"  # not-set
)
_NAME_IN_CODE = (  # nextPageToken, List.NextMarker, CREDENTIAL_TYPES
    rb"(?:[a-z]*+(?:\.?[A-Z][a-z]{2,}+){2,}+|(?:[A-Z][a-z]{2,}+|V\d){3,}+|[A-Z]++(?:_[A-Z]++)++)$"
)
_ENGLISH_ENDINGS = (
    b"password passwd passphrase passcode secret token authorization cookie credential cred auth pass pwd pw "
    b"psk _pat _pin _seed _iv salt pepper mnemonic key key-data sid sessionid ?sig &sig signature "
    b"_code community"
).split()
_PASSWORD_IN_OTHER_LANGUAGES = (
    "passwort,kennwort,wachtwoord,mot de passe,contraseña,contrasena,senha,palavra-passe,hasło,haslo,heslo,"
    "lösenord,passord,adgangskode,salasana,jelszó,şifre,kata sandi,mật khẩu,пароль,סיסמה,كلمة المرور,"
    "كلمة السر,पासवर्ड,รหัสผ่าน,密码,密碼,口令,密钥,パスワード,暗証番号,비밀번호"
)
_FOREIGN_ENDINGS = tuple(  # Plain and JSON-escaped, in each case, as lowering bytes changes only ASCII
    {
        spelling.encode().lower()
        for word in _PASSWORD_IN_OTHER_LANGUAGES.split(",")
        for form in (word, word.capitalize(), word.upper())
        for gap in ((" ", "_", "-", "") if word.isascii() else " ")
        for spelling in (form.replace(" ", gap), json.dumps(form)[1:-1])
    }
)
ENDINGS = sorted((*_ENGLISH_ENDINGS, *_FOREIGN_ENDINGS))
ASCII_ENDINGS = [ending for ending in ENDINGS if ending.isascii() and b"\\" not in ending]


def key_secrecy(key: str) -> Secrecy:
    """Judge the key of a mapping, or the name of a variable."""
    return secrecy_of(key[-64:].strip().encode(errors="replace"))


@lru_cache(maxsize=1024)
def secrecy_of(name: bytes) -> Secrecy:
    secrecy, suffix = _secrecy_by_ending(name), compiled(_SUFFIX).search(name)
    if secrecy or suffix is None or _secrecy_by_ending(name[: suffix.start()]) < Secrecy.LIKELY:
        return secrecy
    if compiled(_SAME_SECRET).match(suffix[0].lower()):
        return Secrecy.CERTAIN if name.isupper() else Secrecy.LIKELY
    return Secrecy.NONE if compiled(_ABOUT_A_SECRET).match(suffix[0].lower()) else Secrecy.POSSIBLE


def _secrecy_by_ending(name: bytes) -> Secrecy:
    snake = compiled(rb"-|(?<=[a-z])(?=Key$|Pass$|Pwd$)").sub(b"_", name).lower()
    if compiled(_CERTAIN).search(snake) or compiled(_CERTAIN_VARIABLE).search(name) or is_foreign(name):
        return Secrecy.CERTAIN
    if compiled(_LIKELY).search(snake):
        return Secrecy.LIKELY
    is_possible = compiled(_POSSIBLE).search(snake) or (name.endswith(b"KEY") and len(name) > 6)  # SESSIONKEY
    return Secrecy.POSSIBLE if is_possible and not compiled(_KEY_OF_A_THING).search(snake) else Secrecy.NONE


def is_secret(secrecy: Secrecy, value: bytes) -> bool:
    """Return whether a value, or the start of a long one, is a secret under a name of this secrecy."""
    if not secrecy or compiled(_PLACEHOLDER).match(value):
        return False
    if secrecy is Secrecy.CERTAIN:
        return True
    if len(value) < 6 or compiled(rb".* |[\d.]+(?:e-?\d+)?[,}]*$|https?:|[(#]?[\[#]|\xe2").match(value):
        return False
    if compiled(_NAME_IN_CODE).match(value) and not looks_random(value):
        return False
    if secrecy is Secrecy.POSSIBLE or value.startswith(b"/"):
        return looks_random(value) or (value.isalnum() and not value.isalpha() and len(value) >= 12)
    return len(value) >= 12 or compiled(rb"\d").search(value) is not None or looks_random(value)


def is_foreign(name: bytes) -> bool:
    """Return whether a name ends in another language's word for a password."""
    name = compiled(rb"\\+").sub(rb"\\", name.lower())
    return name.endswith(_FOREIGN_ENDINGS) and not name.endswith((b"resenha", b"desenha"))
