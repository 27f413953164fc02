import base64
import hashlib
import json
import random
import re
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.privacy.samples import HARMLESS, SETTINGS, TOKENS, noise
from turntrace.privacy.masking import MAX_CANDIDATES, MAX_DENSE_CHARS, Masker
from turntrace.privacy.secrets import environment_secrets, find, may_hold, names

CREDENTIAL = 'odd "shape" é/' + noise(12)
mask = Masker([CREDENTIAL, "abcd"]).mask
VALUE = noise(18)
PLANTED = [
    *((token, token[12:] if "\n" not in token else token.split("\n")[2]) for token in TOKENS.values()),
    *((setting % VALUE, VALUE) for setting in SETTINGS),
    (CREDENTIAL, CREDENTIAL[-12:]),
]
seeded = settings(max_examples=400, derandomize=True, deadline=None, database=None)


def survives(secret, text):
    return any(secret[start : start + 6] in text for start in range(len(secret) - 5))


@pytest.mark.parametrize("name", TOKENS)
@pytest.mark.parametrize("is_id", [False, True])
def test_a_token_is_masked_whole_and_its_surroundings_stay(name, is_id):
    assert mask(f"use {TOKENS[name]} now", is_id=is_id) == "use [REDACTED] now"


@pytest.mark.parametrize("name", TOKENS)
@pytest.mark.parametrize("before", ["x", "a", "\\n", "%3D", "\x1b[32m", "é"])
def test_a_token_is_masked_when_glued_to_other_text(name, before):
    assert mask(before + TOKENS[name]) in (before + "[REDACTED]", "[REDACTED]")


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_named_secret_is_masked_however_often_it_was_escaped(setting):
    text = f"before\n{setting % VALUE}\nafter"
    for _ in range(3):
        masked = mask(text)
        assert not survives(VALUE, masked)
        assert "before" in masked and "after" in masked
        text = json.dumps(text)


@pytest.mark.parametrize(
    "text",
    ["password=swordfish", "password: swordfish", "password = swordfish", "my password: swordfish and more"],
)
def test_a_password_may_be_a_plain_word(text):
    assert mask(text) == text.replace("swordfish", "[REDACTED]")


@pytest.mark.parametrize(
    "frame",
    [
        "password: %s",
        "user: ann\n  Passphrase: %s\nport: 22",
        "DB_PASSWORD=%s\nPORT=25",
        "passphrase = %s  # old",
        "Log in with password: %s and tell me",
        "ssh, password: %s, port: 22",
        "my passphrase is %s.",
        "The password is %s but it fails",
        "Passwort: %s",
        "Mot de passe\xa0: %s",
    ],
)
def test_an_unquoted_passphrase_is_masked_whole(frame):
    text, masked = frame % "correct horse battery staple", frame % "[REDACTED]"
    assert mask(text) == masked
    assert mask(json.dumps(text, ensure_ascii=False)) == json.dumps(masked, ensure_ascii=False)


@pytest.mark.parametrize("phrase", ["my dog has 9 fleas", "blue moon", "Tr0ub4dor and 3 more", "ёж ест лук"])
def test_a_password_on_a_line_of_its_own_may_be_any_words(phrase):
    assert mask(f"user: ann\npassword: {phrase}\nport: 22") == "user: ann\npassword: [REDACTED]\nport: 22"


@pytest.mark.parametrize(
    "frame",
    [
        "PGPASSWORD=%s psql shop",
        "密码\uff1a%s。请保存",
        "我的密码是%s。请保存",
        "パスワードは%sです",
        "비밀번호는 %s입니다",
        "мой пароль %s и логин",
        "mi contraseña es %s y nada más",
    ],
)
def test_the_words_after_a_password_stay(frame):
    assert mask(frame % VALUE) == frame % "[REDACTED]"


@pytest.mark.parametrize("secret", ["Autumn2031!", "Welcome@482", "qZ7xKv2RmW9bTj4n"])
@pytest.mark.parametrize(
    "line",
    [
        "%s is the password",
        "sign in as ann with %s",
        'SMTP("mail", "ann", "%s")',
        "jwt.decode(body, '%s')",
        "ctl add_user ann %s",
        '<entry name="db.secret">%s</entry>',
    ],
)
def test_a_word_like_a_password_is_masked_on_a_line_about_logging_in(line, secret):
    assert mask(f"{line % secret}\nthen {secret}") == f"{line % '[REDACTED]'}\nthen {secret}"


@pytest.mark.parametrize("label", ["MAPS_API=", '"primaryKey": "', "X-Team: ", "?appid=", "rpc.example/v2/"])
def test_plain_hex_is_a_key_after_a_label_that_is_no_ids(label):
    assert mask(label + hashlib.sha256(label.encode()).hexdigest()[:32]) == label + "[REDACTED]"


def test_an_app_password_is_masked_with_its_spaces():
    assert mask("SMTP_PASS=abcd efgh ijkl mnop\nPORT=25") == "SMTP_PASS=[REDACTED]\nPORT=25"


@pytest.mark.parametrize("address", ["discord.com/api/webhooks/123456789012345678/", "t.org/bot123456789:"])
def test_a_token_inside_an_address_is_masked(address):
    assert mask(f"https://{address}AA{noise(40)}") == f"https://{address}[REDACTED]"


@pytest.mark.parametrize("prefix", ["", "acme_", "acme-live-", "v2."])
def test_a_random_token_is_masked_whatever_its_prefix_unless_it_is_an_id(prefix):
    for token in (prefix + noise(length) for length in range(28, 128)):
        assert mask(f"try {token} next") == "try [REDACTED] next"
        assert mask(token, is_id=True) == token


def test_hex_is_a_key_only_after_a_prefix_that_is_no_ids():
    digits = hashlib.sha256(b"a").hexdigest()
    assert mask(f"acme_{digits} {digits} build-{digits}") == f"[REDACTED] {digits} build-{digits}"


@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes])
def test_base64_that_decodes_to_a_secret_is_masked(encode):
    encoded = encode(b"# The settings of the shop's database.\n" * 3 + b"password: swordfish\n").decode()
    assert mask(f"file: {encoded.strip()}") == "file: [REDACTED]"


def test_every_value_of_a_kubernetes_secret_is_masked():
    manifest = "data:\n  owner: %s\nkind: Secret\ntype: Opaque"
    assert mask(manifest % base64.b64encode(b"swordfish").decode()) == manifest % "[REDACTED]"


@pytest.mark.parametrize("table", ["id,password\n1,%s\n2,%s", " password | id\n---+---\n %s | 1\n %s | 2"])
def test_a_column_of_passwords_is_masked(table):
    assert mask(table % ("swordfish", "marlin")) == table % ("[REDACTED]", "[REDACTED]")


@pytest.mark.parametrize("row", [b"key,a\n", b"password,a\n"])
def test_a_table_whose_rows_read_like_headings_is_read_once(row):
    assert len(list(find(row * 300))) < 20 * 300


def test_a_model_named_in_the_environment_is_no_secret(monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "gpt-4o-mini")
    assert Masker(environment_secrets()).mask("chat gpt-4o-mini") == "chat gpt-4o-mini"


def test_a_basic_header_is_masked():
    login = base64.b64encode(b"admin:" + VALUE.encode()).decode()
    assert mask(f"sent Basic {login} to it") == "sent Basic [REDACTED] to it"


def test_a_private_key_without_its_end_is_masked():
    assert mask("key:\n" + TOKENS["private key"][:150]) == "key:\n[REDACTED]"


@pytest.mark.parametrize("text", HARMLESS)
def test_prose_code_counts_and_ids_stay(text):
    assert mask(text) == text


def test_a_credential_is_masked_in_each_spelling():
    for spelling in (CREDENTIAL, json.dumps(CREDENTIAL)[1:-1], quote(CREDENTIAL, safe="")):
        assert mask(f"<{spelling}>") == "<[REDACTED]>"
    assert mask("abcd, not abcdef") == "[REDACTED], not abcdef"


def test_escaping_plain_characters_hides_nothing():
    escaped = "".join(f"\\u{ord(character):04x}" for character in TOKENS["github"])
    assert mask(f'"{escaped}"') == '"[REDACTED]"'
    assert not survives(VALUE, mask(f'"postgres:\\/\\/app:{VALUE}@db"'))
    assert mask('"a\\/b \\u003c"') == '"a\\/b \\u003c"'


def test_keys_in_the_environment_are_known_but_stand_ins_are_not(monkeypatch, tmp_path):
    kept = {"A_API_KEY": "not-needed", "B_PASSWORD": "postgres", "C_CREDENTIALS": str(tmp_path)}
    kept |= {"D_MAX_TOKENS": "12345678", "E_PUBLIC_KEY": noise(20)}
    secret = {"MISTRAL_API_KEY": noise(32), "AWS_SECRET_ACCESS_KEY": noise(40), "HF_TOKEN": noise(9)}
    secret |= {"AWS_BEARER_TOKEN_BEDROCK": noise(40), "OPENAI_API_KEY_2": noise(30)}
    kept |= {"F_API_KEY_HEADER": "X-Api-Key-Version-2", "G_PARTITION_KEY": "customer_2024"}
    for name, value in (kept | secret).items():
        monkeypatch.setenv(name, value)
    assert environment_secrets() & {*kept.values(), *secret.values()} == set(secret.values())


@pytest.mark.parametrize(
    "path",
    [
        "/home/jane/notes.txt",
        "/Users/Jane Doe/Documents/tax",
        "/var/lib/données/日本語",
        "/elsewhere/project/main.py",
        "/etc/passwd",
        "C:\\Users\\jane\\notes.txt",
        "C:\\Program Files (x86)\\App\\new.exe",
        "d:/work/x",
        "\\\\server\\share\\notes.txt",
    ],
)
def test_an_absolute_path_has_one_hash_wherever_it_stands(path):
    hashed = mask(path)
    assert re.fullmatch(r"\[PATH_HASH:[0-9a-f]{12}\]", hashed)
    for frame in ("see %s.", 'File "%s", line 3', "(%s)", "%s:12: error", "cwd=%s", "a\n%s\nb"):
        assert mask(frame % path) == frame % hashed
    assert mask(json.dumps({"in": "\n" + path}, ensure_ascii=False)) == json.dumps({"in": "\n" + hashed})
    assert mask(path, keep_paths=True) == path


def test_a_path_hash_is_the_same_in_every_process_and_in_file_urls():
    assert mask("/home/jane") == f"[PATH_HASH:{hashlib.sha256(b'/home/jane').hexdigest()[:12]}]"
    assert mask("file:///home/jane") == "file://" + mask("/home/jane")
    assert mask("PATH=/usr/bin:/home/jane") == f"PATH={mask('/usr/bin')}:{mask('/home/jane')}"


@seeded
@given(st.sampled_from(PLANTED), st.text(max_size=40), st.text(max_size=40), st.integers(0, 2), st.data())
def test_no_secret_survives_any_position_escaping_or_cut(planted, before, after, escapes, data):
    text = f"{before}\n{planted[0]}\n{after}"
    for _ in range(escapes):
        text = json.dumps(text, ensure_ascii=False)
    assert not survives(planted[1], mask(text, data.draw(st.integers(1, len(text)))))


@seeded
@given(st.text(st.characters() | st.sampled_from("\ud83d\"\\:=/-_' "), max_size=200), st.integers(1, 200))
def test_any_text_comes_out_as_utf8_with_its_cut_marked(text, limit):
    masked = mask(text, limit)
    assert masked.encode().decode() == masked
    assert (f"[truncated: {len(text) - limit} more characters]" in masked) == (len(text) > limit)


FRAGMENTS = sorted({piece for text, _ in PLANTED for piece in re.split(r"(\W)", text) if piece})


def test_a_short_text_is_masked_as_a_long_one_is():
    chance, padding = random.Random(1), "\n" * 600
    mixed = ("".join(chance.choices(FRAGMENTS, k=chance.randint(1, 8))) for _ in range(2000))
    for text in (*mixed, *(text for text, _ in PLANTED)):
        assert padding + mask(text) == mask(padding + text)


def test_a_label_is_known_in_any_spelling():
    for label in map(bytes.decode, filter(names.is_foreign, names.ENDINGS)):
        assert mask(f"{label}: {VALUE}") == f"{label}: [REDACTED]"


def test_a_text_with_too_many_secrets_to_examine_is_visibly_cut():
    masked = mask(f"password={VALUE}\n" * (MAX_CANDIDATES + 1))
    assert not survives(VALUE, masked) and len(masked) < MAX_DENSE_CHARS
    assert " more characters]" in masked


_ID_PARTS = [
    *(part for token in TOKENS.values() for part in re.findall(r"[\w-]+", token, re.ASCII)),
    *(base64.b64encode((setting % VALUE).encode()).decode().rstrip("=") for setting in SETTINGS),
    *("call_", "chatcmpl-", "-", "_", "password", "admin", "login", "Bearer", "sk-", "-p", VALUE, VALUE * 2),
]


@seeded
@given(st.lists(st.sampled_from(_ID_PARTS), min_size=1, max_size=3).map("".join))
def test_no_id_with_a_secret_skips_the_rules(text):
    assert may_hold(text.encode(), is_id=True) or not any(find(text.encode(), is_id=True))


def test_a_providers_id_skips_the_rules():
    assert not may_hold(b"chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG", is_id=True)
