"""What can be told of a history's entry without decoding it."""

import json

import pytest

from turntrace.model.messages import is_system


@pytest.mark.parametrize("text", ["Hi", 'Say "role": "system". ' * 100])
@pytest.mark.parametrize("role", ["system", "developer", "user", "assistant"])
def test_system_text_is_told_by_a_role_at_either_end(role, text):
    for entry in ({"role": role, "content": text}, {"content": text, "role": role, "type": "message"}):
        assert is_system(json.dumps(entry).encode()) == (role in ("system", "developer"))


def test_an_entry_with_no_role_is_not_system_text():
    assert not is_system(b'{"type":"function_call_output","output":"system"}')
