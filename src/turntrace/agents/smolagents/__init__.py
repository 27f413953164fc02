"""smolagents: tool-calling and code agents. Its model calls are read at the wire."""

import re

from turntrace.adapter import Adapter, ContentOrigin, Patch
from turntrace.agents.smolagents import models, runs

_AGENT = "smolagents.agents:MultiStepAgent"

ADAPTER = Adapter(
    requires=["smolagents>=1.25.0"],
    # Observations are sent as the user's text, and the SDK will read a tool call out of any reply.
    origin=ContentOrigin(mixed_roles=True, mixed_system=False, written_calls=re.compile("")),
    patches=[
        # Private, but `run` comes here whether or not it streams.
        Patch(f"{_AGENT}._run_stream", runs.start_run, each=runs.read_event, raised=runs.note_stop),
        Patch(
            "smolagents.agents:ToolCallingAgent.execute_tool_call",
            runs.start_tool,
            runs.finish_tool,
            raised=runs.note_cause,
            opaque=True,
        ),
        *(
            Patch(f"smolagents.{executor}.__call__", runs.start_code, runs.finish_code)
            for executor in (
                "local_python_executor:LocalPythonExecutor",
                "remote_executors:RemotePythonExecutor",
            )
        ),
        # Code calls tools and managed agents as functions.
        *(
            Patch(f"{kind}.__call__", runs.start_function, runs.finish_tool, opaque=True)
            for kind in ("smolagents.tools:Tool", "smolagents.tools:PipelineTool", _AGENT)
        ),
        # Models share no function, so these stand for the call that each of them begins with.
        *(
            Patch(target, models.start_call, each=models.read_event, raised=models.note_unreadable_reply)
            for target in (
                "smolagents.agents:ToolCallingAgent._step_stream",
                "smolagents.agents:CodeAgent._step_stream",
                f"{_AGENT}._generate_planning_step",
            )
        ),
        Patch(f"{_AGENT}.provide_final_answer", models.start_last_call, models.finish_last_call),
    ],
)
