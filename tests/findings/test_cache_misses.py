import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest

import turntrace
from tests.findings.simulated_cache import FORMATS, MARKER, prose
from tests.support import Reply, Usage
from turntrace.findings.cache import kept
from turntrace.model import keys

every_format = pytest.mark.parametrize("form", FORMATS)
OPT_IN = ("anthropic", "bedrock")
SYSTEM = dict(
    zip(FORMATS, ("system[0]", "messages[0]", "instructions", "systemInstruction", "system[0]"), strict=True)
)
TOOLS = {"gemini": "tools[0].functionDeclarations", "bedrock": "toolConfig.tools"}
MESSAGES = {"responses": "input", "gemini": "contents"}


@pytest.fixture
def session(captured):
    with turntrace.context(session_id="s"):
        yield captured


@pytest.fixture
def wait(monkeypatch):
    def move_clock(seconds):
        now = time.time_ns
        monkeypatch.setattr(time, "time_ns", lambda: now() + seconds * 10**9)

    return move_clock


def calls(captured):
    return [span for span in captured.spans if span.kind == "client"]


def verdicts(captured):
    return [(each.cause, each.at, each.change) for each in captured.findings]


def message(form, index):
    return f"{MESSAGES.get(form, 'messages')}[{index + (form == 'chat')}]"


def missed_by_last(chat):
    earlier, last = chat.usages[-2:]
    cached = earlier.cache_read + earlier.cache_write if chat.form in OPT_IN else earlier.all_input
    step = 128 if chat.form in ("chat", "responses") else 1
    return min(cached // step * step, last.all_input) - last.cache_read


@every_format
def test_a_healthy_conversation_has_no_finding_and_is_never_parsed(form, talk, session, monkeypatch):
    monkeypatch.delattr("turntrace.findings.cache.misses.read_prefix")
    chat = talk(form).ask(times=5)
    assert session.findings == []
    assert chat.usages[-1].cache_read > 9000


@every_format
def test_a_clock_in_the_system_prompt(form, talk, session):
    chat = talk(form).ask(times=2)
    chat.system = "It is 12:01. " + chat.system
    chat.ask()
    missed = missed_by_last(chat)
    chat.ask()
    assert verdicts(session) == [("system_changed", SYSTEM[form], "edited")]
    assert session.findings[0].missed_tokens == missed
    assert session.findings[0].span_id == calls(session)[2].span_id


@pytest.mark.parametrize(("form", "per_million"), [("anthropic", 3.75 - 0.3), ("chat", 2 - 0.5)])
def test_the_cost_is_what_was_paid_above_a_hit(form, per_million, talk, session):
    chat = talk(form).ask()
    chat.system = "New. " + chat.system
    chat.ask()
    [finding], [earlier, span] = session.findings, calls(session)
    assert finding.cost == pytest.approx(missed_by_last(chat) * per_million / 1e6)
    assert span.attributes[keys.LEVEL] == "WARNING"
    assert span.attributes[keys.STATUS_MESSAGE].startswith(f"cache_miss: system_changed at {SYSTEM[form]}")
    assert span.attributes[keys.CACHE_EARLIER_CALL] == f"{earlier.trace_id:032x}-{earlier.span_id:016x}"


@every_format
@pytest.mark.parametrize(
    ("edit", "index", "change"),
    [
        (lambda tools: tools.append(tools.pop(1)), 1, "reordered"),
        (lambda tools: tools.pop(1), 1, "removed"),
        (lambda tools: tools.pop(), 2, "removed"),
        (lambda tools: tools.append(tools[0] | {"name": "more"}), 3, "added"),
        (lambda tools: tools.insert(0, tools[0] | {"name": "more"}), 0, "added"),
        (lambda tools: tools[2].update(schema={"properties": {}, "type": "object"}), 2, "edited"),
    ],
)
def test_changed_tools(form, edit, index, change, talk, session):
    chat = talk(form).ask()
    edit(chat.tools)
    chat.system += " Tools come first."
    chat.ask()
    assert verdicts(session) == [("tools_changed", f"{TOOLS.get(form, 'tools')}[{index}]", change)]
    assert session.findings[0].missed_tokens == missed_by_last(chat)


def test_a_tool_named_like_geminis_list_of_functions_is_compared(talk, session):
    chat = talk("anthropic")
    chat.tools[0]["name"] = "find_declarations"
    chat.ask()
    chat.tools[0]["description"] += " Now."
    chat.ask()
    assert verdicts(session) == [("tools_changed", "tools[0]", "edited")]


@every_format
@pytest.mark.parametrize(
    ("where", "replacement", "change"),
    [
        (slice(2, 3), [("user", "[cleared]")], "edited"),
        (slice(2, 4), [], "removed"),
        (slice(2, 2), [("user", "Remember this.")], "added"),
    ],
)
def test_changed_history(form, where, replacement, change, talk, session):
    chat = talk(form).ask(times=4)
    chat.history[where] = replacement
    chat.ask()
    assert verdicts(session) == [("messages_changed", message(form, 2), change)]
    assert session.findings[0].missed_tokens == missed_by_last(chat)


@every_format
def test_a_summary_in_the_place_of_history(form, talk, session):
    chat = talk(form).ask(times=4)
    chat.history[:] = [("user", "Summary of the conversation so far: " + prose("sum", 1500))]
    chat.ask()
    assert [each.cause for each in session.findings] == ["compacted"]


@every_format
def test_another_model(form, talk, session):
    chat = talk(form).ask()
    chat.model = chat.model.replace("sonnet", "opus").replace("4.1", "5").replace("flash", "pro")
    chat.ask()
    assert verdicts(session) == [("model_changed", "model", "edited")]


@pytest.mark.parametrize(
    ("form", "name", "value"),
    [("anthropic", "thinking", {"type": "adaptive"}), ("chat", "prompt_cache_key", "b")],
)
def test_changed_settings(form, name, value, talk, session):
    chat = talk(form).ask(times=3)
    chat.settings = {name: value, "temperature": 0.5}
    chat.ask()
    assert verdicts(session) == [("settings_changed", name, "added")]


@every_format
@pytest.mark.parametrize(("seconds", "cause"), [(0, "unexplained"), (4000, "expired")])
def test_an_unchanged_prefix_gets_no_invented_cause(form, seconds, cause, talk, cache, session, wait):
    chat = talk(form).ask(times=2)
    cache.entries.clear()
    wait(seconds)
    chat.ask()
    assert verdicts(session) == [(cause, None, None)]
    assert not any(keys.LEVEL in span.attributes for span in calls(session))


@every_format
def test_a_change_is_not_blamed_for_a_cache_that_had_expired(form, talk, cache, session, wait):
    chat = talk(form).ask(times=2)
    cache.entries.clear()
    wait(90_000)
    chat.system = "Tuesday. " + chat.system
    chat.ask()
    assert verdicts(session) == [("expired", None, None)]


def test_calls_that_overlap_cannot_read_each_others_cache(talk, model, session):
    both = threading.Barrier(2, timeout=60)

    def cold(request):
        both.wait()
        return Reply(usage=Usage(input=1, cache_write=8000))

    model.script = cold
    with ThreadPoolExecutor() as pool:
        for _ in range(2):
            pool.submit(copy_context().run, talk("anthropic").ask, "Hi")
    assert len(calls(session)) == 2
    assert session.findings == []


def test_another_tenant_is_not_compared(talk, cache, session):
    chat = talk("anthropic")
    for tenant in "ab":
        cache.entries.clear()
        with turntrace.context(tenant=tenant):
            chat.ask()
    assert session.findings == []


def test_a_units_root_lists_the_findings_of_its_work(talk, captured):
    with turntrace.trace("request"):
        chat = talk("anthropic").ask()
        chat.system = "Now. " + chat.system
        chat.ask().ask()
    [root] = [span for span in captured.spans if not span.parent_id]
    assert (root.attributes[keys.FINDINGS], root.attributes[keys.LEVEL]) == (["cache_miss"], "WARNING")
    assert len(captured.findings) == 1


def test_a_longer_lifetime_is_respected(talk, cache, session, wait):
    chat = talk("anthropic")
    chat.settings = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    chat.ask()
    cache.entries.clear()
    wait(1000)
    chat.ask()
    assert verdicts(session) == [("unexplained", None, None)]


def test_a_change_after_the_last_marker_is_not_the_cause(talk, cache, session):
    chat = talk("anthropic")
    chat.marks, chat.settings = False, {"system": [{"type": "text", "text": chat.system, **MARKER}]}
    chat.ask(times=2)
    chat.history[0] = ("user", "Shorter, " + chat.history[0][1])
    cache.entries.clear()
    chat.ask()
    assert verdicts(session) == [("unexplained", None, None)]


@pytest.mark.parametrize("form", OPT_IN)
@pytest.mark.parametrize("same_conversation", [True, False])
def test_caching_never_asked_for(form, same_conversation, talk, captured):
    chat = talk(form)
    chat.marks = False
    for _ in range(4):
        chat.history = chat.history if same_conversation else []
        chat.ask()
    assert [len(span.attributes.get(keys.FINDINGS, ())) for span in calls(captured)] == [0, 0, 1, 1]
    assert set(verdicts(captured)) == {("not_enabled", None, None)}
    assert captured.findings[0].cost > 0


@every_format
def test_a_clock_across_users_shows_on_the_third_call(form, talk, captured):
    for user in range(4):
        with turntrace.context(session_id=f"s{user}", user_id=f"u{user}"):
            chat = talk(form)
            chat.system = f"It is 12:0{user}. {chat.system}"
            chat.ask(prose(f"u{user}x", 100)).ask()
    assert verdicts(captured) == [("system_changed", SYSTEM[form], "edited")] * 2
    assert [each.span_id for each in captured.findings] == [span.span_id for span in calls(captured)[4::2]]
    assert not any(keys.CACHE_EARLIER_CALL in span.attributes for span in calls(captured))


@every_format
@pytest.mark.parametrize("session_id", ["s", None])
def test_interleaved_conversations_are_told_apart(form, session_id, talk, captured):
    with turntrace.context(session_id=session_id):
        chats = [talk(form, seed="a"), talk(form, seed="b"), talk(form, seed="b")]
        for index in (0, 0, 0, 1, 2, 1, 0, 2):
            chats[index].ask()
        assert captured.findings == []
        chats[1].system = "Now. " + chats[1].system
        chats[1].ask()
    assert verdicts(captured) == [("system_changed", SYSTEM[form], "edited")]
    assert captured.findings[0].missed_tokens == missed_by_last(chats[1])


@every_format
def test_what_could_never_have_hit_is_no_miss(form, talk, session):
    for number in range(4):  # Each has its own document, or its own instructions.
        talk(form).ask(prose(f"doc{number}x", 6000))
        talk(form, seed=f"own{number}x").ask("Go.")

    chat = talk(form).ask(times=3)
    del chat.history[2:]  # The user goes back, and asks something else.
    chat.ask()

    critic = talk(form, seed="critic")
    critic.tools, critic.history = [], chat.history.copy()
    critic.ask()

    chat.ask("Why? " + prose("retrieved", 4000))
    chat.history[-2] = ("user", "Why?")  # Retrieved text is sent once, and is left out of the history.
    chat.history = chat.history[-2:]
    chat.ask("And? " + prose("other", 4000))
    assert session.findings == []


@every_format
def test_another_credential_has_another_cache(form, talk, session):
    chat = talk(form).ask(times=2)
    chat.key = "key-2"
    chat.ask()
    assert chat.usages[-1].cache_read == 0
    assert session.findings == []


def test_a_server_with_no_cache_gets_no_verdict(talk, model, session):
    model.script = lambda request: Reply(usage=Usage(input=len(request.body) // 4))
    chat = talk("chat")
    chat.model = "llama-3.3-70b"
    for turn in range(4):
        chat.system = f"{turn} {chat.system}"
        chat.ask()
    assert session.findings == []


def test_stored_history_is_not_taken_for_removed(talk, model, session):
    usages = iter(
        [Usage(input=8000), Usage(input=200, cache_read=7936), Usage(input=8300), Usage(input=8400)]
    )
    model.script = lambda request: Reply(usage=next(usages))
    chat = talk("responses")
    for turn in range(4):
        chat.system = chat.system if turn < 3 else "Now. " + chat.system
        chat.history = [] if turn else [("system", "Be brief.")]
        chat.ask("More.")
        chat.settings = {"previous_response_id": model.requests[-1].id}
    assert verdicts(session) == [("unexplained", None, None), ("system_changed", "instructions", "edited")]


def test_a_reason_that_the_provider_states_wins(talk, model, session):
    chat = talk("anthropic").ask()
    reason = {"type": "tools_changed", "cache_missed_input_tokens": 7000}
    usage = {"input_tokens": 1, "output_tokens": 1, "cache_creation_input_tokens": 9000}
    body = {
        "id": "m",
        "stop_reason": "end_turn",
        "usage": usage,
        "diagnostics": {"cache_miss_reason": reason},
    }
    model.script = [Reply(body=json.dumps(body).encode())]
    chat.ask()
    assert verdicts(session) == [("tools_changed", None, None)]


def test_a_conversation_that_was_let_go_gets_no_verdict(talk, captured, monkeypatch):
    monkeypatch.setattr(kept, "MAX_KEPT_BYTES", 150_000)
    chats = [talk("anthropic", seed=f"s{number}x") for number in range(8)]
    for number, chat in enumerate(chats):
        with turntrace.context(session_id=str(number)):
            chat.ask()
    for number in (7, 0):
        chats[number].system = "Now. " + chats[number].system
        with turntrace.context(session_id=str(number)):
            chats[number].ask()
    assert [each.span_id for each in captured.findings] == [calls(captured)[-2].span_id]


def test_findings_can_be_turned_off(talk, monkeypatch):
    monkeypatch.setenv("TURNTRACE_FINDINGS", "false")
    with turntrace.capture() as captured:
        chat = talk("anthropic").ask()
        chat.system = "Now. " + chat.system
        chat.ask()
    assert len(calls(captured)) == 2
    assert captured.findings == []
