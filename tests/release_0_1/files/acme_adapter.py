"""Acme Agents: runs and tools. Its model calls are read at the wire."""

from typing import Any

from turntrace.adapter import Adapter, Call, Patch
from turntrace.records import Identity, Run, Tool


def start_run(call: Call) -> Run:
    ids = Identity(session_id=call.arg("thread_id"))
    return Run(name=call.instance.name, input=call.arg("prompt"), ids=ids)


def finish_run(run: Run, result: Any) -> None:
    run.output = result.text


def start_tool(call: Call) -> Tool:
    request = call.arg("request")
    return Tool(name=request.name, call_id=request.id, input=request.arguments)


def finish_tool(tool: Tool, result: Any) -> None:
    tool.output = result.content
    if result.is_error:  # Acme returns a failure to the model, and does not raise it.
        tool.fail("tool_error")


ADAPTER = Adapter(
    requires=["acme-agents>=1.2"],
    patches=[
        Patch("acme.agent:Agent.run", start_run, finish_run),
        Patch("acme.agent:Agent.call_tool", start_tool, finish_tool),
    ],
)
