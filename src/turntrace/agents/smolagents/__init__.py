"""smolagents: tool-calling and code agents. Its model calls are read at the wire."""

import re

from turntrace.adapter import Adapter, ContentOrigin, Patch, keep_output, model_patch
from turntrace.agents.smolagents import models, runs

_AGENT = "smolagents.agents:MultiStepAgent"
_EXECUTORS = ("local_python_executor:LocalPythonExecutor", "remote_executors:RemotePythonExecutor")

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
            keep_output,
            raised=runs.note_cause,
            opaque=True,
        ),
        *(Patch(f"smolagents.{kind}.__call__", runs.start_code, runs.finish_code) for kind in _EXECUTORS),
        # Code calls tools and managed agents as functions.
        *(
            Patch(f"{kind}.__call__", runs.start_function, keep_output, opaque=True)
            for kind in ("smolagents.tools:Tool", "smolagents.tools:PipelineTool", _AGENT)
        ),
        # Models share no function, so these stand for the call that each of them begins with.
        model_patch("smolagents.agents:ToolCallingAgent._step_stream", models.StepCall),
        model_patch("smolagents.agents:CodeAgent._step_stream", models.StepCall),
        model_patch(f"{_AGENT}._generate_planning_step", models.StepCall),
        model_patch(f"{_AGENT}.provide_final_answer", models.LastCall),
    ],
)
