"""Labels, the redact hook, and facts about where the app runs."""

import os
import re
import subprocess
import threading

import openai
import pytest

import turntrace
from tests.privacy.samples import HARMLESS, TOKENS
from turntrace.model.finished import FinishedSpan
from turntrace.model.messages import Message, Text
from turntrace.privacy import source
from turntrace.privacy.gate import Gate
from turntrace.privacy.masking import Masker
from turntrace.records import Identity, Run


def test_labels_are_masked_and_cut_but_stay_distinct(bench):
    label = Gate(bench("metadata-only").settings).label
    assert all(label(text) == text for text in HARMLESS)
    assert label(f"job {TOKENS['aws']} \ud83d") == "job [REDACTED] ?"
    assert label("/home/jane/model.gguf").startswith("[PATH_HASH:")
    assert (
        Gate(bench("metadata-only", "paths").settings).label("/home/jane/model.gguf")
        == "/home/jane/model.gguf"
    )
    ids = [start + end for start in ("x" * 250, "x" * 9000, TOKENS["jwt"]) for end in "12"]
    assert len(set(map(label, ids))) == len(ids)
    assert [len(label(each)) for each in ids[:4]] == [200] * 4 and "x..." in label(ids[0])


def test_with_content_off_a_span_passes_untouched(bench):
    settings = bench("metadata-only").settings
    span = FinishedSpan(name="a", trace_id=1, span_id=2, parent_id=1, start_ns=0, end_ns=0, attributes={})
    assert Gate(settings).release(span, Run(input="a"), Identity(), settings.destinations[0]) is span


def test_a_key_put_in_the_environment_later_is_masked_in_resent_history(bench, monkeypatch):
    gate, key = bench(), "plain-words-with-no-shape"
    message = Message("user", [Text(f"here is {key}")])
    assert key in gate.call(message)
    monkeypatch.setenv("LATE_API_KEY", key)
    assert key not in gate.call(message)


def test_a_rotated_key_is_masked_and_so_is_the_one_it_replaced(bench, monkeypatch):
    old, new, newest = (f"plain-words-{number}" for number in range(3))
    monkeypatch.setenv("SHOP_API_KEY", old)
    gate = bench()
    gate.call()
    monkeypatch.setenv("SHOP_API_KEY", new)
    assert "[REDACTED] and [REDACTED]" in gate.call(Message("user", [Text(f"{old} and {new}")]))
    monkeypatch.setenv("SHOP_API_KEY", newest)
    run = gate.release(Run(name=f"{old} {new} {newest}")).whole
    assert run.name == "invoke_agent [REDACTED] [REDACTED] [REDACTED]"


@pytest.mark.internal_errors
def test_content_is_dropped_if_masking_fails(bench, monkeypatch):
    gate = bench()
    mask = Masker.mask
    monkeypatch.setattr(
        Masker, "mask", lambda *given, **named: 1 / 0 if "question" in given else mask(*given, **named)
    )
    assert gate.release(Run(input="question")).otlp.attributes == {}


@pytest.fixture
def ask(model):
    with openai.OpenAI() as client:
        yield lambda: client.chat.completions.create(
            model="gpt-4o", messages=[{"role": "user", "content": "Mail ann@example.com"}]
        )


def test_metadata_under_a_secret_name_is_masked(ask):
    metadata = {"api_key": "plain", "db": {"password": "plain"}, "tokens": 5}
    with turntrace.capture() as captured, turntrace.context(metadata=metadata):
        ask()
    assert "plain" not in repr(captured.spans)
    assert captured.spans[0].attributes["langfuse.trace.metadata.tokens"] == "5"


def hide_mail(record):
    if record["type"] == "span":
        attributes = record["attributes"]
        attributes["gen_ai.input.messages"] = attributes["gen_ai.input.messages"].replace("ann@", "")
        attributes["server.address"] = None
        record["name"] = record["destination"]
        return record
    return None


@pytest.mark.parametrize("hook", [hide_mail, f"{__name__}:hide_mail"])
def test_a_hook_edits_and_drops_records(ask, hook):
    with turntrace.capture(privacy="full-debug", redact=hook) as captured:
        ask()
        turntrace.score("good", 1, trace_id="1" * 32)
    [span] = captured.spans
    assert "Mail example.com" in span.attributes["gen_ai.input.messages"]
    assert span.name == "memory" and "server.address" not in span.attributes and not captured.scores


def test_a_hook_that_calls_a_model_is_not_traced(ask):
    with turntrace.capture(redact=lambda record: ask() and record) as captured:
        ask()
    assert len(captured.spans) == len(captured.spans) == 1


def test_a_hooks_edits_stay_with_one_destination(ask, otlp, langfuse, send_to):
    def hook(record):
        if record["destination"] == "otlp":
            record["attributes"].clear()
        return record

    send_to(otlp, langfuse)
    turntrace.instrument(redact=hook, privacy="full-debug", destinations="otlp,langfuse")
    ask()
    turntrace.flush()
    assert not otlp.spans[0].attributes and "ann@" in repr(langfuse.spans[0].attributes)


@pytest.mark.parametrize(
    "hook",
    [
        lambda record: int(record["attributes"]["gen_ai.input.messages"]),
        lambda record: "text",
        lambda record: record | {"attributes": record["attributes"] | {"a": object()}},
        lambda record: exit(),
        "no_such_module:redact",
    ],
)
def test_content_is_dropped_if_the_hook_fails(ask, hook, caplog):
    with turntrace.capture(privacy="full-debug", redact=hook) as captured:
        ask()
        ask()
    assert [span.attributes["gen_ai.usage.input_tokens"] for span in captured.spans] == [100, 100]
    assert "ann@" not in repr(captured.spans) + caplog.text
    assert caplog.text.count("TURNTRACE_REDACT") == 1


def root_attributes(gate):
    attributes = gate.release(Run()).whole.attributes
    return {key: value for key, value in attributes.items() if re.search(r"^(source|git)_|^vcs\.|cwd$", key)}


def test_the_working_directory_is_hashed_unless_paths_are_on(bench):
    key = "langfuse.trace.metadata.cwd"
    assert key not in root_attributes(bench("conversations"))
    assert root_attributes(bench())[key].startswith("[PATH_HASH:")
    assert root_attributes(bench("full-debug", "paths"))[key] == os.getcwd()


def test_source_metadata_names_the_revision_and_nothing_else(bench, tmp_path, monkeypatch):
    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def facts():
        return root_attributes(bench("metadata-only", "source_metadata"))

    monkeypatch.setattr(source, "TIMEOUT", 60)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert facts() == {"source_type": "non-git"}
    git("init", "--initial-branch=private-plan")
    clean = {"source_type": "git-repo", "git_dirty": False, "git_detached": False}
    assert facts() == clean
    git("commit", "--allow-empty", "--message=a")
    clean["vcs.ref.head.revision"] = git("rev-parse", "HEAD")
    assert facts() == clean
    git("checkout", "--detach")
    (tmp_path / "untracked").touch()
    assert facts() == clean | {"git_dirty": True, "git_detached": True}
    monkeypatch.setenv("PATH", "")
    assert facts() == {"source_type": "unavailable"}


def test_git_runs_on_its_own_thread_with_a_timeout_and_only_when_asked_for(bench, monkeypatch):
    threads = []

    def hang(command, timeout, **options):
        threads.append(threading.current_thread())
        raise subprocess.TimeoutExpired(command, timeout)

    monkeypatch.setattr(subprocess, "run", hang)
    assert root_attributes(bench("conversations")) == {"source_type": "disabled"} and not threads
    assert root_attributes(bench("metadata-only", "source_metadata")) == {"source_type": "unavailable"}
    assert len(threads) == 1 and threads[0] is not threading.current_thread()


def test_a_tenant_with_two_kinds_of_backend_gets_content_in_both(otlp, langfuse, ask):
    entry = {name.lower(): value for name, value in langfuse.env.items()}
    turntrace.instrument(tenants={"a": entry | {"otlp_endpoint": otlp.url, "privacy": "conversations"}})
    with turntrace.context(tenant="a"):
        ask()
    turntrace.flush()
    assert b"Mail " in langfuse.raw and b"Mail " in otlp.raw
