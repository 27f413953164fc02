"""instructor: a call is a run, with its retries inside. Its model calls are read at the wire."""

import inspect
from functools import partial
from typing import Any

from msgspec import Struct

from turntrace.adapter import (
    Adapter,
    Call,
    ContentOrigin,
    Patch,
    Wrap,
    capturing,
    current,
    follow,
    guard,
    wrapper_for,
)
from turntrace.agents.reading import field, prompt_messages, text_in
from turntrace.records import Run, Tool

# A retry sends the validation error, which quotes the answer, as the user's message.
_ORIGIN = ContentOrigin(mixed_roles=True, mixed_system=False)
_ADDED_TO_PROMPT = "Return the correct JSON response within a ```json codeblock"


class _Extraction(Struct):
    wanted: Any  # The response model.


def start_run(call: Call) -> Run[_Extraction] | None:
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
    return Run(name=_name(wanted), input=prompt, state=_Extraction(wanted))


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


def read_item(run: Run[_Extraction], item: Any) -> None:
    """Keep each item of an iterable, or the latest stage of a partial object."""
    if not capturing():
        return
    if not hasattr(run.state.wanted, "task_type"):
        run.output = _fields(item)
    elif run.output is None:
        run.output = [_fields(item)]
    else:
        run.output.append(_fields(item))


def _read_result(result: Any, wanted: Any) -> Any:
    """Return the result, or in place of a stream one that keeps the run open while it is read."""
    with guard("reading a result for the instructor adapter"):
        run = current()
        if run is not None and (own := run.state_as(_Extraction)) and own.wanted is wanted:
            if inspect.isgenerator(result) or inspect.isasyncgen(result):
                return follow(run, result, each=read_item)
            run.output = _fields(result) if capturing() else None
    return result


def _attempts(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _read_result(function(*args, **kwargs), kwargs.get("response_model"))


async def _async_attempts(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _read_result(await function(*args, **kwargs), kwargs.get("response_model"))


def _wrap(name: str, attempts: Any) -> Wrap:
    """Patch the retry loop where it was imported by name. A `Patch` could not replace its result."""
    traced = wrapper_for(Patch("", start_run, opaque=True), attempts, "instructor", (), _ORIGIN)
    return Wrap(
        (f"instructor.v2.core.patch:{name}_v2", f"instructor.core.patch:{name}"),
        lambda function, _, args, kwargs: traced(partial(attempts, function), None, args, kwargs),
    )


ADAPTER = Adapter(
    requires=["instructor>=1.11.3"],
    origin=_ORIGIN,
    patches=[_wrap("retry_sync", _attempts), _wrap("retry_async", _async_attempts)],
)
