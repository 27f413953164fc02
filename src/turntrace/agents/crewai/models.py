"""CrewAI: calls to models that no transport sees, such as test and in-process ones."""

import json
from typing import Any

from msgspec import Raw

from turntrace.adapter import Call, capturing
from turntrace.agents.crewai.tools import requested
from turntrace.model.calls import Reply, Request, RequestedTool
from turntrace.model.messages import Message, Part, Prompt, Text
from turntrace.records import Generation

_ON_THE_WIRE = tuple(f"crewai.llms.providers.{name}" for name in ("openai", "anthropic", "bedrock", "gemini"))


def start_call(call: Call) -> Generation | None:
    model = call.arg("llm")
    if type(model).__module__.startswith(_ON_THE_WIRE):
        return None
    request = Request(model=model.model)
    if capturing():
        # Whatever the model, the SDK's messages are those of Chat Completions.
        from turntrace.wire.openai.turns import read_entry

        history = [Raw(json.dumps(message, default=lambda _: None)) for message in call.arg("messages")]
        request.prompt = Prompt(history=history, read_entry=read_entry)
    return Generation(fallback=True, api="crewai", request=request)


def finish_call(generation: Generation, answer: Any) -> None:
    """The SDK keeps usage only as a total for the model object, which runs may share."""
    if generation.silent:
        return
    calls = list(filter(None, map(requested, answer))) if isinstance(answer, list) else []
    generation.reply = Reply(complete=True, tool_calls=[RequestedTool(each.name, each.id) for each in calls])
    if capturing():
        text = answer.model_dump_json() if hasattr(answer, "model_dump_json") else answer
        parts: list[Part] = [Text(text)] if isinstance(text, str) else [*calls]
        generation.reply.choices = [Message("assistant", parts)]
