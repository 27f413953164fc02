"""Patches and readers that many adapters need."""

from collections.abc import Callable
from typing import Any

from turntrace.patching.declare import Call, Patch, Wrap
from turntrace.patching.following import follow
from turntrace.privacy import snapshot
from turntrace.recording.activation import Activation, current
from turntrace.recording.spans import capturing
from turntrace.records import Notes, Scope, Span
from turntrace.util.diagnostics import guard


def observe(
    target: str | tuple[str, ...],
    returned: Callable[[Call, Any], None] | None = None,
    raised: Callable[[Call, BaseException], None] | None = None,
    when: Callable[[Call], object] = lambda call: True,
    **options: Any,
) -> Patch:
    """Return a patch that records no span, and shows a reader the call with its result or exception.

    To see only the arguments, use a `Patch` whose `start` returns None.
    """
    return Patch(
        target,
        lambda call: Scope(state=call) if when(call) else None,
        finish=(lambda scope, result: returned(scope.state, result)) if returned else None,
        raised=(lambda scope, error: raised(scope.state, error)) if raised else None,
        **options,
    )


def before(target: str | tuple[str, ...], prepare: Callable[[Call], object], **options: Any) -> Wrap:
    """Return a patch that shows `prepare` each call, which it may change, even where nothing is recorded."""

    def wrapper(function: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        call = Call(function, instance, args, kwargs)
        with guard(f"preparing a call of {target}"):
            prepare(call)
        return function(*call.args, **call.kwargs)

    return Wrap(target, wrapper, **options)


def inside(target: str, find: Callable[[Call], Span | None]) -> Wrap:
    """Return a patch that awaits `target` inside the open span that `find` gives, and makes no record."""

    async def await_inside(span: Span, call: Call) -> Any:
        with Activation(span):
            return await call.function(*call.args, **call.kwargs)

    def wrapper(function: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        call, span = Call(function, instance, args, kwargs), None
        with guard("finding a call's span"):
            span = find(call)
        return function(*args, **kwargs) if span is None else await_inside(span, call)

    return Wrap(target, wrapper)


def compaction(target: str | tuple[str, ...], optional: bool = False) -> Patch:
    """Return a patch that marks the model calls inside `target` as summaries of the conversation."""
    return Patch(target, lambda call: Scope(purpose="compaction"), optional=optional)


def current_state(kind: type[Notes]) -> Notes | None:
    """Return the current span's state, if it is a `kind`. Bare scopes, as on a pool's thread, are skipped."""
    span = current()
    while type(span) is Scope and span.state is None:
        span = span.parent
    return None if span is None else span.state_as(kind)


def set_input(span: Span, value: object) -> None:
    """Give a span that has started its input, copied within the limits as `start` would have done."""
    span.input = value
    span.input = snapshot.of_input(span)


def keep_output(span: Span, result: Any) -> None:
    """Take the call's result as the span's output."""
    span.output = result


def reset_outcome(span: Span) -> None:
    """Forget the outcome of an earlier attempt."""
    span.outcome = span.error_type = span.error_text = None


def is_a(value: object, *class_names: str) -> bool:
    """Return whether `value` is an instance of a class with one of these names, without importing it."""
    return any(kind.__name__ in class_names for kind in type(value).__mro__)


def follow_text(span: Span, stream: Any, text_of: Callable[[Any], object]) -> Any:
    """Like `follow`, and take the joined text of the stream's items as the span's output."""
    pieces: list[str] = []

    def keep_piece(span: Span, item: Any) -> None:
        if isinstance(text := text_of(item), str):
            pieces.append(text)

    each = keep_piece if capturing() else None
    return follow(span, stream, lambda span, _: keep_output(span, "".join(pieces) or None), each)
