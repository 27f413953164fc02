"""LangChain's tools, retrievers and chains, inside a graph or without one."""

from typing import Any

from msgspec import Struct

from turntrace.adapter import Call, Patch, StreamedText, capturing, current, enclosing, end, is_a, keep_output
from turntrace.agents.langgraph.values import ids_of, labels_of, prompt_of, set_output, text_of
from turntrace.agents.reading import field
from turntrace.records import Run, Scope, Span, State, Step, Tool


class ToolAttempts(Struct):
    """Shared by a tool call and each attempt at it."""

    failure: tuple[str, str] | None = None  # The type and the text of the latest attempt's exception.


def start_tool(call: Call) -> Span[ToolAttempts] | None:
    outer, call_id = current(), call.arg("tool_call_id")
    if outer is None:
        return None  # A hand-written loop, whose tools the core infers.
    if isinstance(outer, Tool) and (outer.call_id, outer.name) == (call_id, call.instance.name):
        # One attempt at a call that ToolNode is running.
        return Scope(state=outer.state_as(ToolAttempts) or ToolAttempts())
    given = call.arg("tool_input")
    if isinstance(given, dict) and capturing():
        given = call.instance._filter_injected_args(given)
    return Tool(name=call.instance.name, call_id=call_id, input=given, declared=True, state=ToolAttempts())


def finish_tool(tool: Span[ToolAttempts], result: Any) -> None:
    if not isinstance(tool, Tool):
        tool.state.failure = None
        return
    for item in result if isinstance(result, list) else [result]:
        # A command carries the tool's message among its updates to the state.
        messages = field(item.update, "messages") if is_a(item, "Command") else item
        for message in messages if isinstance(messages, list) else [messages]:
            if tool.call_id and field(message, "tool_call_id") == tool.call_id:
                tool.output = field(message, "content")
                if field(message, "status") == "error":
                    tool.fail(*(tool.state.failure or ("tool_error", text_of(tool.output))))
                return
    tool.output = result


def tool_raised(tool: Span[ToolAttempts], error: BaseException) -> None:
    """ToolNode or middleware may turn the exception into a message, which does not keep its type."""
    tool.state.failure = (type(error).__name__, str(error))
    pass_command(tool, error)


def pass_command(span: Span, error: BaseException) -> None:
    """A handoff to a node of the parent graph travels there as an exception."""
    if is_a(error, "ParentCommand"):
        end(span)


def apps_step(step: Step[State]) -> Step[State]:
    """Mark the run as mixing roles: the app's step may put anything that it has into a user message."""
    if (run := enclosing(Run)) is not None and enclosing(Tool) is None:
        run.mixed_roles = True
    return step


def start_retriever(call: Call) -> Step:
    name = field(call.arg("config"), "run_name") or call.instance.get_name()
    step = Step(name=name, kind="retriever", input=call.arg("input"))
    if current() is None:
        step.context = ids_of(labels_of(call))
    return apps_step(step)


def start_chain(call: Call) -> Run[StreamedText] | None:
    """A chain is a run if it is in no other, and is not one turn of a loop that offers tools."""
    chain = call.instance
    if current() is not None or any("tools" in (field(step, "kwargs") or ()) for step in chain.steps):
        return None
    return Run(
        name=field(call.arg("config"), "run_name") or chain.name or "",
        input=prompt_of(call.arg("input")) if capturing() else None,
        ids=ids_of(labels_of(call)),
        mixed_roles=True,  # A template puts documents and earlier answers into the user's message.
        state=StreamedText(),
    )


def read_chunk(run: Run[StreamedText], chunk: Any) -> None:
    if not capturing():
        return
    if isinstance(chunk, str) or field(chunk, "type") == "AIMessageChunk":
        run.state.add(text_of(getattr(chunk, "content", chunk)))
    elif is_a(chunk, "AddableDict") and isinstance(run.output, dict):
        run.output += chunk
    else:
        set_output(run, chunk)  # A parser gives all that it has so far.


def finish_chain(run: Run[StreamedText], result: Any) -> None:
    if result is not None and capturing():
        set_output(run, result)
    elif text := run.state.text():
        run.output, run.output_is_state = text, False


_TOOL = "langchain_core.tools.base:BaseTool"
_CHAIN = "langchain_core.runnables.base:RunnableSequence"

RUNNABLE_PATCHES = [
    Patch(f"{_TOOL}.run,arun", start_tool, finish_tool, raised=tool_raised, opaque=True),
    Patch(
        "langchain_core.retrievers:BaseRetriever.invoke,ainvoke", start_retriever, keep_output, opaque=True
    ),
    Patch(f"{_CHAIN}.invoke,ainvoke", start_chain, finish_chain, opaque=True),
    Patch(f"{_CHAIN}.stream,astream", start_chain, finish_chain, read_chunk),
]
