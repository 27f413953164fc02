from turntrace.agents.wire_messages import CHAT, parts_in, prompt_in
from turntrace.model.messages import Message, Text


class Markup(str):
    pass


def test_text_of_a_subclass_of_str_is_kept():
    assert parts_in(CHAT, {"role": "user", "content": Markup("Hi")}) == [Text("Hi")]
    prompt = prompt_in(CHAT, [], Markup("Be brief"))
    assert prompt.read_system(prompt.system) == [Message("system", [Text("Be brief")])]
