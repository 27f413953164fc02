import copy
import random

from turntrace.util.bounded import BoundedDict


def test_it_keeps_the_entries_that_were_set_last():
    chance, bounded, writes = random.Random(1), BoundedDict(5), []
    for value in range(300):
        key = chance.randrange(12)
        bounded[key] = value
        writes = [*(each for each in writes if each[0] != key), (key, value)]
        bounded.get(chance.randrange(12))
        assert list(bounded.items()) == writes[-5:]


def test_a_copy_keeps_the_entries_and_the_limit():
    bounded = BoundedDict(2)
    bounded.update(a=1, b=2)
    copied = copy.deepcopy(bounded)
    copied["c"] = 3
    assert (bounded, copied) == ({"a": 1, "b": 2}, {"b": 2, "c": 3})
