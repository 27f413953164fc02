"""The copy that is kept of an open call changes nothing about the call itself."""

import threading

import httpx

import turntrace
from tests.support import Reply


def test_a_reply_that_begins_while_its_call_is_being_copied_is_read_whole(model, otlp, send_to, monkeypatch):
    copying, answered = threading.Event(), threading.Event()

    def hold_the_copy(record):
        copying.set()
        assert answered.wait(60)
        return record

    def answer(request):
        assert copying.wait(60)
        return Reply("Hello there.")

    model.script = answer
    send_to(otlp)
    monkeypatch.setenv("TURNTRACE_FLUSH_INTERVAL", "0.05")
    turntrace.instrument(redact=hold_the_copy, destinations="otlp")
    body = {"model": "gpt-4o", "input": "Hi", "stream": True}
    with httpx.stream("POST", f"{model.url}/v1/responses", json=body, timeout=60) as response:
        answered.set()
        response.read()
    assert turntrace.flush(60)["otlp"].ok
    (call,) = otlp.spans
    assert (call.outcome, call.get("gen_ai.usage.output_tokens")) == ("ok", 20)
