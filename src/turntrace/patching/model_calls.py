"""Records calls to models that no transport sees, such as test and in-process ones."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from turntrace.model.calls import Reply, Request, RequestedTool, Usage
from turntrace.model.messages import Message, Part, Prompt, ToolCall
from turntrace.patching.declare import Call, Patch
from turntrace.recording.spans import capturing
from turntrace.records import Generation
from turntrace.util.clock import now_ns


class ModelReader:
    """Reads one model call from an SDK's own objects. An adapter overrides what its SDK needs.

    Once a transport has seen a request inside the call, `each`, `finish` and `raised` are not called.
    """

    api: ClassVar[str]
    # How `module.Class` begins for the models whose calls a transport always sees.
    on_the_wire: ClassVar[tuple[str, ...]] = ()
    # The argument that is the SDK's model object, if that is not `self`.
    model_argument: ClassVar[str | None] = None
    name_fields: ClassVar[tuple[str, ...]] = ("model",)  # Where that object may have the model's name.
    # Read the prompt as the call ends, for an SDK in which it costs much or is not known at the start.
    reads_prompt_late: ClassVar[bool] = False

    def __init__(self, call: Call) -> None:
        self.call = call
        self.model = self.find_model()

    def find_model(self) -> Any:
        """Return the SDK's model object."""
        return self.call.arg(self.model_argument) if self.model_argument else self.call.instance

    def is_on_the_wire(self) -> bool:
        kind = type(self.model)
        return f"{kind.__module__}.{kind.__name__}".startswith(self.on_the_wire)

    def model_name(self) -> object:
        """Return the model's name. For anything but a text, the name of its class is used."""
        names = (getattr(self.model, field, None) for field in self.name_fields)
        return next((name for name in names if isinstance(name, str)), None)

    def streams(self) -> bool:
        return "stream" in self.call.function.__name__

    def prompt(self) -> Prompt | None:
        """Return the request's content. It is called only if content is captured."""
        return None

    def start(self) -> Generation:
        name = self.model_name()
        name = name if name and isinstance(name, str) else type(self.model).__name__
        self.request, self.reply = Request(model=name, stream=self.streams()), Reply()
        if not self.reads_prompt_late:
            self.read_prompt()
        self.generation = Generation(
            fallback=True, api=self.api, request=self.request, reply=self.reply, state=self
        )
        return self.generation

    def each(self, item: Any) -> None:
        """Read an item of a stream, with `note_chunk`, or with `answer` if it is the whole reply."""

    def finish(self, result: Any) -> None:
        """Read the call's result, which is None after a stream, with `answer`."""

    def raised(self, error: BaseException) -> None:
        """Read an exception, before the core judges it."""
        self.read_prompt()

    def read_prompt(self) -> None:
        if self.request.prompt is None and capturing():
            self.request.prompt = self.prompt()

    def note_chunk(self, has_content: object) -> None:
        """Note the times of the first chunk and of the first one with content."""
        self.reply.first_chunk_ns = self.reply.first_chunk_ns or now_ns()
        if has_content and not self.reply.first_content_ns:
            self.reply.first_content_ns = now_ns()

    def answer(self, parts: Iterable[Part], usage: Usage | None = None) -> None:
        """Record the whole reply: its usage, the tools that it calls, and its content if that is captured."""
        reply, parts = self.reply, list(parts)
        reply.complete, reply.usage = True, usage
        calls = (part for part in parts if isinstance(part, ToolCall) and not part.server_side)
        reply.tool_calls = [RequestedTool(call.name, call.id) for call in calls]
        if capturing():
            reply.choices = [Message("assistant", parts)]
            self.read_prompt()


_Read = Generation[ModelReader]


def model_patch(target: str | tuple[str, ...], reader: type[ModelReader], **options: Any) -> Patch:
    """Return a patch that records each call of `target` with a new `reader`. `options` are `Patch`'s."""

    def start(call: Call) -> Generation | None:
        reading = reader(call)
        return None if reading.is_on_the_wire() else reading.start()

    def unless_seen(method: Callable[[ModelReader, Any], None]) -> Callable[[_Read, Any], None]:
        return lambda generation, value: None if generation.silent else method(generation.state, value)

    finish, each, raised = map(unless_seen, (reader.finish, reader.each, reader.raised))
    return Patch(target, start, finish, each, raised, **options)
