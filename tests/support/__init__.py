"""Loopback servers and a launcher for tests. The root `conftest.py` has a fixture for each."""

from examples.scripted_model import Reply, Request, ScriptedModel, ToolCall, Usage

from .langfuse import Langfuse
from .launcher import Launcher
from .otlp import OtlpReceiver
from .receiving import Fault
from .spans import Span, outline

__all__ = [
    "Fault",
    "Langfuse",
    "Launcher",
    "OtlpReceiver",
    "Reply",
    "Request",
    "ScriptedModel",
    "Span",
    "ToolCall",
    "Usage",
    "outline",
]
