"""Haystack: the runs of pipelines and agents, and a pipeline's components."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from turntrace.adapter import Call, capturing, current, current_state, enclosing, is_a
from turntrace.agents.named_values import prompt_among
from turntrace.agents.reading import prompt_messages
from turntrace.records import Identity, Run, Scope, Span, Step


class Holder(Struct):
    """A tool or a pipeline's node, which gives its name to the component that it holds."""

    name: str
    component: Any
    owner: Any = None


class _Agent:
    """Marks an agent's run."""


def start_pipeline(call: Call) -> Run | None:
    pipeline, holder = call.instance, current_state(Holder)
    is_held = holder is not None and getattr(holder.component, "pipeline", None) is pipeline
    if is_held and isinstance(current(), Step):
        return None  # A SuperComponent, which is a step already.
    metadata = {
        key: value for key, value in pipeline.metadata.items() if isinstance(value, str | int | float)
    }
    return Run(
        name=str(metadata.get("name") or "pipeline"),
        input=_prompt(_sockets(call.arg("data"))),
        ids=Identity(metadata=metadata),
        resumed=call.arg("pipeline_snapshot") is not None,
        # A prompt builder may put documents in any message.
        mixed_roles=True,
        mixed_system=True,
    )


def finish_pipeline(run: Run, outputs: Any) -> None:
    answers = [answer for name, value in _sockets(outputs) if (answer := _answer(name, value))]
    run.output_is_state = not answers
    run.output = answers[-1] if answers else _readable(outputs)


def start_component(call: Call) -> Span | None:
    if current_state(_Agent):
        return None  # Haystack 2's agent runs its generator and tools as components.
    holder = Holder(call.arg("component_name"), call.arg("component")["instance"])
    if is_a(holder.component, "Agent"):
        return Scope(state=holder)
    return Step(
        name=holder.name,
        kind="retriever" if type(holder.component).__name__.endswith("Retriever") else "chain",
        input=_readable(call.arg("inputs") or call.arg("component_inputs")),
        state=holder,
    )


def finish_component(span: Span, outputs: Any) -> None:
    if isinstance(span, Step):
        span.output = _readable(outputs)


def note_cause(span: Span, error: BaseException) -> None:
    """Record the app's own exception, and not the one that Haystack wraps it in."""
    if is_a(error, "PipelineRuntimeError", "ToolInvocationError") and (cause := error.__cause__) is not None:
        span.fail_with(cause)


def start_agent(call: Call) -> Run:
    agent, holder = call.instance, current_state(Holder)
    system_prompt = call.kwargs.get("system_prompt") or agent.system_prompt or ""
    user_prompt = call.kwargs.get("user_prompt") or getattr(agent, "user_prompt", None)
    variables = call.kwargs.items() if user_prompt else ()
    return Run(
        name=holder.name if holder and holder.component is agent else type(agent).__name__,
        input=_prompt([*variables, ("messages", call.arg("messages"))]),
        resumed=call.kwargs.get("snapshot") is not None,
        # Templates and hooks may put documents, tool results or summaries in any message.
        mixed_roles=bool(user_prompt or getattr(agent, "hooks", None)),
        mixed_system=bool("{" in system_prompt or getattr(agent, "hooks", None) or enclosing(Run)),
        state=_Agent(),
    )


def finish_agent(run: Run, result: Mapping[str, Any]) -> None:
    last = result.get("last_message")
    if last is not None and last.tool_call_results:  # A tool was the exit condition.
        run.output, run.output_is_state = last.tool_call_result.result, True
    else:
        run.output = _answer("last_message", last)
    if result.get("exit_reason") == "max_agent_steps":
        run.fail("max_agent_steps")


def _sockets(data: Any) -> list[tuple[str, Any]]:
    """Return a pipeline's inputs or outputs by name, whether or not they are grouped by component."""
    groups = data.items() if isinstance(data, dict) else ()
    return [
        (str(name), value)
        for key, group in groups
        for name, value in (group.items() if isinstance(group, dict) else [(key, group)])
    ]


def _prompt(inputs: Iterable[tuple[str, Any]]) -> str | None:
    named = []
    for name, value in inputs:
        if name == "messages" and isinstance(value, list):
            latest = prompt_messages(value, lambda each: is_a(each, "ChatMessage") and each.is_from("user"))
            named.append(("message", "\n".join(text for each in latest for text in each.texts)))
        elif name == "template_variables" and isinstance(value, dict):
            named += value.items()
        else:
            named.append((name, value))
    return prompt_among(named)


def _answer(name: str, value: Any) -> Any:
    """Return what a model wrote, if an output of this name holds that."""
    if name not in ("last_message", "replies", "answers", "answer"):
        return None
    first = value[0] if isinstance(value, list) and value else value
    if is_a(first, "ChatMessage"):
        return first.text if first.is_from("assistant") else None
    if is_a(first, "GeneratedAnswer"):
        return first.data
    return first if isinstance(first, str) else None


def _readable(value: Any, depth: int = 3) -> Any:
    """Return `value` with its chat messages as dicts, as their fields are private."""
    if not depth or not capturing():
        return value
    if type(value) is dict:
        return {key: _readable(item, depth - 1) for key, item in value.items()}
    if type(value) is list and value and is_a(value[0], "ChatMessage"):
        return [_readable(item) for item in value]
    return value.to_dict() if is_a(value, "ChatMessage") else value
