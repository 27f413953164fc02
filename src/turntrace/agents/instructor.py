"""instructor: a call is a run, with its retries inside. Its model calls are read at the wire."""

from typing import Any

from turntrace.adapter import Adapter, Call, ContentOrigin, Patch, capturing, current
from turntrace.agents.reading import field, prompt_messages, text_in
from turntrace.records import Run, Tool

_ADDED_TO_PROMPT = "Return the correct JSON response within a ```json codeblock"


def start_run(call: Call) -> Run[Call] | None:
    wanted = call.kwargs.get("response_model")
    if wanted is None:
        return None  # A plain model call.
    outer = current()
    while outer is not None and not isinstance(outer, Run | Tool):
        outer = outer.parent
    if isinstance(outer, Run):
        outer.mixed_roles = True
        return None  # It shapes an answer of that run, as it does for CrewAI.
    prompt = _prompt(call.kwargs["kwargs"]) if capturing() else None
    return Run(name=_name(wanted), input=prompt, state=call)


def _name(wanted: Any) -> str:
    """Return the name of the app's class, which instructor may have put inside one of its own."""
    name = str(getattr(getattr(wanted, "task_type", wanted), "__name__", "instructor"))
    return name.removeprefix("Partial") if hasattr(wanted, "get_partial_model") else name


def _prompt(request: dict[str, Any]) -> str | None:
    given = next(filter(None, map(request.get, ("messages", "input", "contents"))), None)
    if not isinstance(given, list):
        return given if isinstance(given, str) else None
    # Gemini has `parts` where the others have `content`.
    own = prompt_messages(given)
    text = text_in([{"content": field(each, "content") or field(each, "parts")} for each in own])
    return text and text.partition(_ADDED_TO_PROMPT)[0].rstrip()


def _fields(value: Any) -> Any:
    """Return an answer without the provider's raw reply, which instructor attaches to it."""
    if isinstance(value, list):
        return [*map(_fields, value)]
    names = getattr(type(value), "model_fields", None)
    return value if names is None else {name: getattr(value, name, None) for name in names}


def read_item(run: Run[Call], item: Any) -> None:
    """Keep each item of an iterable, or the latest stage of a partial object."""
    if not capturing():
        return
    if not hasattr(run.state.kwargs["response_model"], "task_type"):
        run.output = _fields(item)
    elif run.output is None:
        run.output = [_fields(item)]
    else:
        run.output.append(_fields(item))


def finish_run(run: Run[Call], result: Any) -> None:
    if (
        isinstance(result, list)
        and result
        and hasattr(run.state.kwargs["response_model"], "get_partial_model")
    ):
        result = result[-1]  # Some releases read a partial object's stream themselves, and return its stages.
    if result is not None and capturing():
        run.output = _fields(result)


ADAPTER = Adapter(
    requires=["instructor>=1.11.3"],
    # A retry sends the validation error, which quotes the answer, as the user's message.
    origin=ContentOrigin(mixed_roles=True, mixed_system=False),
    # The retry loops, where they were imported by name.
    patches=[
        Patch(loops, start_run, finish_run, read_item, opaque=True, ends_in_stream=True)
        for loops in (
            ("instructor.v2.core.patch:retry_sync_v2", "instructor.core.patch:retry_sync"),
            ("instructor.v2.core.patch:retry_async_v2", "instructor.core.patch:retry_async"),
        )
    ],
)
