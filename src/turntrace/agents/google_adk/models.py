"""Google ADK: calls to models that no transport sees, and what ADK sends in another's role."""

import json
from typing import Any

import msgspec

from turntrace.adapter import Call, ModelReader, capturing, enclosing, now_ns
from turntrace.agents.wire_messages import GEMINI, parts_in, prompt_in
from turntrace.model.messages import Part, Prompt
from turntrace.records import Run


class AdkCall(ModelReader):
    """Whatever the model, the SDK's messages are those of Gemini's API."""

    api = "google-adk"
    reads_prompt_late = True

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.given, self.context = call.arg("llm_request"), call.arg("invocation_context")
        self.parts: list[Part] = []  # A reply may come as several responses.
        if capturing() and (run := enclosing(Run)) is not None:
            run.mixed_roles = run.mixed_roles or _mixes_roles(
                self.given.contents, self.context.session.events
            )

    def is_on_the_wire(self) -> bool:
        generator = self.call.arg("response_generator")
        return getattr(generator, "__qualname__", "") == "Gemini.generate_content_async"

    def model_name(self) -> object:
        return self.given.model

    def streams(self) -> bool:
        config = self.context.run_config
        return getattr(config and config.streaming_mode, "name", None) == "SSE"

    def prompt(self) -> Prompt:
        system = self.given.config and self.given.config.system_instruction
        return prompt_in(GEMINI, map(_fields, self.given.contents), system)

    def each(self, response: Any) -> None:
        parts, reply = (response.content and response.content.parts) or (), self.reply
        if response.partial:
            self.note_chunk(any(part.text or part.function_call for part in parts))
            return
        from turntrace.wire.gemini.usage import Counts

        # ADK runs the tools before it reads on, and their time is not the model's.
        self.generation.end_ns, reply.model = now_ns(), response.model_version
        reply.error_type, reply.error_text = response.error_code, response.error_message
        if response.usage_metadata and response.usage_metadata.prompt_token_count:
            reply.usage = msgspec.json.decode(
                json.dumps(_fields(response.usage_metadata)), type=Counts
            ).usage()
        if parts:
            self.parts += parts_in(GEMINI, _fields(response.content))
        self.answer(self.parts, reply.usage)


def _mixes_roles(contents: list[Any], events: list[Any]) -> bool:
    """Whether the request has user text that the user did not write, such as another agent's work."""
    if any(event.actions.compaction for event in events):
        return True
    written = _texts([event.content for event in events if event.author == "user"])
    return not _texts([content for content in contents if content.role != "model"]) <= written


def _texts(contents: list[Any]) -> set[str]:
    return {part.text for content in contents if content for part in content.parts or () if part.text}


def _fields(value: Any) -> Any:
    return value.model_dump(mode="json", by_alias=True, exclude_none=True, fallback=str)
