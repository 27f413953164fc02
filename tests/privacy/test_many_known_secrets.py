"""Thousands of known secrets are found through an index, wherever they lie."""

import random
import string

from turntrace.privacy.secrets import KnownSecrets


def test_each_is_found_at_every_alignment():
    chance = random.Random(1)
    secrets = ["".join(chance.choices(string.ascii_letters, k=chance.randint(4, 40))) for _ in range(500)]
    known = KnownSecrets()
    assert known.learn(secrets) and not known.learn(secrets)
    assert not known.any_in(b"." * 100)
    for secret in secrets:
        for start in range(9):
            data = b"." * start + secret.encode() + b"." * chance.randint(0, 2)
            assert (start, start + len(secret)) in [each[:2] for each in known.find(data) if each]
