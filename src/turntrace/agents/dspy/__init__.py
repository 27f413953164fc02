"""DSPy: tools, and where to patch. Its model calls are read at the wire."""

import re

from turntrace.adapter import (
    Adapter,
    Call,
    ContentOrigin,
    Patch,
    enclosing,
    in_subclasses,
    keep_output,
    model_patch,
)
from turntrace.agents.dspy import models, modules, retrievers
from turntrace.agents.pending_tools import PendingTools, tool_record
from turntrace.records import Run, Scope, Tool


def start_tool_calls(call: Call) -> Scope:
    requests = call.arg("tool_calls").tool_calls
    return Scope(state=PendingTools((each.id, each.name, each.args or {}) for each in requests))


def start_tool(call: Call) -> Tool | None:
    tool = call.instance
    # ReAct ends its loop by a tool of its own, which only hands the answer back.
    is_answer = str(getattr(tool.func, "__module__", "")).startswith("dspy.predict.")
    return None if is_answer or enclosing(Run) is None else tool_record(tool.name, call.kwargs)


def hide_our_frames(call: Call) -> None:
    """Take our wrappers out of a traceback that ReAct is about to send to the model."""
    kept = None
    frames = call.args[0].__traceback__
    while frames is not None:
        if kept is None or not str(frames.tb_frame.f_globals.get("__name__")).startswith(_OUR_PACKAGES):
            kept = frames
        else:
            kept.tb_next = frames.tb_next
        frames = frames.tb_next


def _forward(owner: str = "", optional: bool = False) -> Patch:
    target = f"{owner}forward,aforward"
    return Patch(target, modules.start_forward, modules.finish, opaque=True, optional=optional)


_MODULE = "dspy.primitives.module:Module"
# They are defined before tracing begins.
_BUILT_IN = (
    *("predict:Predict", "chain_of_thought:ChainOfThought", "react:ReAct", "react_v2:ReActV2"),
    *("best_of_n:BestOfN", "refine:Refine", "program_of_thought:ProgramOfThought", "code_act:CodeAct"),
    *("multi_chain_comparison:MultiChainComparison", "rlm:RLM"),
)
_ERROR_FORMATTERS = (
    "dspy.predict.react:format_error_for_lm,_fmt_exc",
    "dspy.predict.react_v2:format_error_for_lm",
)
_OUR_PACKAGES = ("turntrace.", "wrapt.")
_RETRIEVERS = (
    "dspy.retrievers.retrieve:Retrieve.__call__",
    "dspy.retrievers.embeddings:Embeddings.__call__",
    "dspy.dsp.colbertv2:ColBERTv2.__call__",
)

ADAPTER = Adapter(
    requires=["dspy>=3.0.4"],
    # All input fields are sent as the user's text, and tools and code are called through output fields.
    origin=ContentOrigin(
        mixed_roles=True,
        mixed_system=False,
        written_calls=re.compile(r'tool_calls|next_tool_|(?:## |"|<)(?:generated_)?code\b'),
        answers_in_tools=True,
    ),
    patches=[
        Patch(f"{_MODULE}.__call__,acall", modules.start, modules.finish, opaque=True),
        in_subclasses("dspy", _MODULE, lambda kind: True, _forward()),
        *(_forward(f"dspy.predict.{kind}.", optional=True) for kind in _BUILT_IN),
        Patch("dspy.adapters.types.tool:Tool.__call__,acall", start_tool, keep_output, opaque=True),
        Patch(_ERROR_FORMATTERS, hide_our_frames, optional=True),
        # Before these came, a tool call had no id.
        *(
            Patch(f"{kind}._execute_tool_calls,_aexecute_tool_calls", start_tool_calls, optional=True)
            for kind in ("dspy.predict.react:ReAct", "dspy.predict.react_v2:ReActV2")
        ),
        Patch(_RETRIEVERS, retrievers.start, retrievers.finish, optional=True, opaque=True),
        Patch("dspy.retrievers.embeddings:Embeddings._batch_forward", retrievers.start_batch, optional=True),
        model_patch("dspy.clients.execution:execute,aexecute", models.EngineCall, optional=True),
    ],
)
