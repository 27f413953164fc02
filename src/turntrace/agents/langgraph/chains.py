"""LangChain's outermost runnable or chain, which is a run, and each input of its batch."""

import re
from typing import Any

from turntrace.adapter import (
    AS_LABELLED,
    Call,
    Patch,
    Wrap,
    capturing,
    current,
    end,
    in_subclasses,
    is_a,
    start,
)
from turntrace.agents.langgraph.batches import Batch, rejoin
from turntrace.agents.langgraph.configs import ids_of, labels_of
from turntrace.agents.langgraph.runnables import ToolAttempts
from turntrace.agents.langgraph.values import Chain, prompt_of, set_output, text_of
from turntrace.agents.reading import field
from turntrace.records import Run, Scope, Span, Step, Tool

_WRITTEN_CALL = re.compile(r"Action Input:|\"action_input\"|<tool_input>")  # By ReAct, JSON and XML agents.
_HISTORY_EDITORS = ("trim_messages", "filter_messages", "merge_message_runs")
_OTHER_KINDS = frozenset(
    ("BasePromptTemplate", "BaseLLMOutputParser", "BaseLanguageModel", "BaseTool", "BaseRetriever", "Pregel")
)


class _Turn:
    """Marks one turn of a hand-written loop."""


def start_chain(call: Call) -> Span | None:
    if not _is_outermost():
        return rejoin(call)
    if is_a(_wrapped(call.instance), "BaseTool"):
        return None  # A tool with retries or fallbacks is still a tool, and its arguments no prompt.
    given = _input_of(call)
    if _has_history(given) and _only_asks_for_tools(call.instance):
        return Scope(state=_Turn(), context=ids_of(labels_of(call)))
    return _run(call, given, call.arg("config"))


def _input_of(call: Call) -> Any:
    method = call.function.__name__
    if "transform" in method:
        return None
    if call.args and "with_config" not in method:
        return call.args[0]  # An app's own method may give it any name.
    return call.arg("input") or call.arg("input_")


def _is_outermost() -> bool:
    """Return whether no run is open here, or else this is in a tool of another SDK."""
    span = current()
    while span is not None:
        if isinstance(span, Run) or isinstance(span.state, Batch | _Turn | ToolAttempts):
            return False
        if isinstance(span, Step) and span.kind == "retriever":
            return False
        if isinstance(span, Tool):
            return True
        span = span.parent
    return True


def _wrapped(runnable: Any) -> Any:
    """Return the runnable that this one binds, retries or has fallbacks for, or else this one."""
    fields = getattr(runnable, "__dict__", {})
    inner = fields.get("bound") or fields.get("runnable")
    return runnable if inner is None else _wrapped(inner)


def _has_history(given: Any) -> bool:
    """Return whether an input has a list of messages, in which the app could send tool results back."""
    values = given.values() if isinstance(given, dict) else [given]
    return any(
        isinstance(each, list)
        and (not each or isinstance(each[0], tuple) or field(each[0], "content") is not None)
        for each in values
    )


def _only_asks_for_tools(runnable: Any) -> bool:
    """Return whether a runnable is just a prompt and a model that may call tools, which the app must run.

    Such a call is one turn of a loop. The core infers one run from all of the turns.
    """
    if is_a(runnable, "RunnableSequence"):
        return all(map(_only_builds_prompt, runnable.steps[:-1])) and _only_asks_for_tools(runnable.last)
    if is_a(runnable, "RunnableWithFallbacks"):
        return _only_asks_for_tools(runnable.runnable)
    if not is_a(runnable, "RunnableBindingBase"):
        return False
    if "tools" in runnable.kwargs:
        return runnable.kwargs.get("tool_choice") in (None, "auto", {"type": "auto"})
    return _only_asks_for_tools(runnable.bound)


def _only_builds_prompt(step: Any) -> bool:
    return is_a(step, "BasePromptTemplate", "RunnablePassthrough") or step.name in _HISTORY_EDITORS


def _run(call: Call, given: Any, config: Any) -> Run[Chain]:
    chain, labels = call.instance, labels_of(call, config)
    is_classic = is_a(chain, "Chain") and hasattr(chain, "output_keys")
    name = field(config, "run_name") or _name(chain)
    return Run(
        name=name or (type(chain).__name__ if is_classic else ""),
        input=prompt_of(given) if capturing() else None,
        ids=ids_of(labels),
        origin=AS_LABELLED,
        mixed_roles=True,  # A template puts documents and earlier answers into the user's message.
        written_calls=_WRITTEN_CALL,
        state=Chain(next(iter(chain.output_keys), "output") if is_classic else None),
    )


def _name(runnable: Any) -> Any:
    """Return the name of a runnable, or of the one that it retries or has fallbacks for."""
    fields = getattr(runnable, "__dict__", {})
    inner = fields.get("bound") or fields.get("runnable")
    name = field(fields.get("config"), "run_name") or getattr(runnable, "name", None)
    return name or (inner and _name(inner))


def read_chunk(run: Span, chunk: Any) -> None:
    chain = run.state_as(Chain)
    if chain is None or not isinstance(run, Run) or not capturing():
        return
    if chunk is not chain.tool_result and (
        isinstance(chunk, str) or field(chunk, "type") == "AIMessageChunk"
    ):
        chain.streamed.append(text_of(getattr(chunk, "content", chunk)))
    elif is_a(chunk, "AddableDict") and isinstance(run.output, dict) and not chain.answer_key:
        run.output += chunk
    else:
        _set_result(run, chain, chunk)  # A parser gives all that it has so far.


def finish_chain(run: Span, result: Any) -> None:
    chain = run.state_as(Chain)
    if chain is None or not isinstance(run, Run) or not capturing():
        return
    if result is not None:
        _set_result(run, chain, result)
    elif text := "".join(chain.streamed):
        run.output, run.output_is_state = text, False


def _set_result(run: Run, chain: Chain, result: Any) -> None:
    answer = field(result, chain.answer_key) if chain.answer_key else None
    if isinstance(answer, str):
        run.output = answer
    elif not chain.answer_key:
        set_output(run, result)
    elif answer is not None:
        run.output, run.output_is_state = result, True
    if run.output is chain.tool_result:
        run.output_is_state = True  # It hands on a tool's result, which is no answer of a model's.


def _is_apps_own(kind: type) -> bool:
    """Return whether the app wrote this class of runnable, and nothing else says how to trace it."""
    is_langchains = str(kind.__module__).startswith(("langchain", "langgraph"))
    return not is_langchains and _OTHER_KINDS.isdisjoint(each.__name__ for each in kind.__mro__)


def _has_apps_class(runnable: Any) -> bool:
    return _is_apps_own(type(runnable))


def start_batch(call: Call) -> Scope[Batch] | None:
    inputs, config = call.arg("inputs"), call.arg("config")
    if not isinstance(inputs, list | tuple) or not _is_outermost():
        return None
    configs = config if isinstance(config, list | tuple) else [config] * len(inputs)
    runs = [_run(call, *each) for each in zip(inputs, configs, strict=False)]
    # Work that cannot be told apart by input, as of a completion model, has its run if there is only one.
    only = runs[0] if len(runs) == 1 else None
    return Scope(parent=only, state=Batch([*map(start, runs)], iter(runs)))


def finish_batch(scope: Scope[Batch], results: list[Any]) -> None:
    for run, result in zip(scope.state.runs, results, strict=False):
        if isinstance(result, Exception):
            end(run, result)
        else:
            finish_chain(run, result)
            end(run)


def batch_raised(scope: Scope[Batch], error: BaseException) -> None:
    """Fail every input: the app gets the result of none."""
    for run in scope.state.runs:
        end(run, error)


def _calls(target: str, **options: Any) -> Patch:
    return Patch(target, start_chain, finish_chain, opaque=True, **options)


def _streams(target: str, **options: Any) -> Patch:
    return Patch(target, start_chain, finish_chain, read_chunk, **options)


_RUNNABLES = "langchain_core.runnables"
_RUNNABLE = f"{_RUNNABLES}.base:Runnable"
_CALLS, _STREAMS, _TRANSFORMS = "invoke,ainvoke", "stream,astream", "stream,astream,transform,atransform"
# What holds other runnables or the app's code, and the ways to stream that it does not pass on or inherit.
_COMPOSITES = {
    "base:RunnableSequence": _TRANSFORMS,
    "base:RunnableParallel": _TRANSFORMS,
    "base:RunnableLambda": _TRANSFORMS,
    "base:RunnableGenerator": _TRANSFORMS,
    "base:RunnableEachBase": "",
    "passthrough:RunnableAssign": _TRANSFORMS,
    "branch:RunnableBranch": _STREAMS,
    "router:RouterRunnable": _STREAMS,
    "fallbacks:RunnableWithFallbacks": _STREAMS,
    "retry:RunnableRetry": "",
}

CHAIN_PATCHES: list[Patch | Wrap] = [
    *(_calls(f"{_RUNNABLES}.{owner}.{_CALLS}") for owner in _COMPOSITES),
    *(_streams(f"{_RUNNABLES}.{owner}.{streams}") for owner, streams in _COMPOSITES.items() if streams),
    in_subclasses("langgraph", _RUNNABLE, _is_apps_own, _calls(_CALLS), _streams(_STREAMS)),
    # A subclass that was defined before tracing began is seen here, if it joins LangChain's own tracing.
    _calls(f"{_RUNNABLE}._call_with_config,_acall_with_config", only=_has_apps_class),
    _streams(
        f"{_RUNNABLE}._transform_stream_with_config,_atransform_stream_with_config", only=_has_apps_class
    ),
    # Every other batch invokes its runnable once for each input.
    *(
        Patch(f"{_RUNNABLES}.{owner}.batch,abatch", start_batch, finish_batch, raised=batch_raised)
        for owner in ("base:RunnableSequence", "fallbacks:RunnableWithFallbacks", "retry:RunnableRetry")
    ),
    _calls(f"langchain_classic.chains.base:Chain.{_CALLS}"),
    _streams(f"langchain_classic.agents.agent:AgentExecutor.{_STREAMS}"),
]
