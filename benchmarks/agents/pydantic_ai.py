"""Pydantic AI, on the Responses API."""

import os
from importlib.metadata import distributions

from benchmarks.child.script import INSTRUCTIONS, OPENAI_MODEL, PROMPT, lookup

REQUIREMENTS = ["pydantic-ai-slim[openai]==2.85.0", "openai==3.77.0"]
PEERS = {"openinference": ["openinference-instrumentation-pydantic-ai==0.1.30"]}
ENVIRONMENT = {"PYDANTIC_AI_NO_VERSION_CHECK": "1"}


def build(url):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    if any(distributions(name="openinference-instrumentation-pydantic-ai")):
        start_openinference()
    model = OpenAIResponsesModel(OPENAI_MODEL, provider=OpenAIProvider(base_url=f"{url}/v1"))
    agent = Agent(model, name="clerk", instructions=INSTRUCTIONS, tools=[lookup])

    async def run():
        return (await agent.run(PROMPT)).output

    return run


def start_openinference():
    """It rewrites the SDK's own spans, and so must see them before the exporter's processor does."""
    from openinference.instrumentation.pydantic_ai import OpenInferenceSpanProcessor
    from opentelemetry import trace
    from pydantic_ai import Agent, InstrumentationSettings

    processors = trace.get_tracer_provider()._active_span_processor
    processors._span_processors = (OpenInferenceSpanProcessor(), *processors._span_processors)
    hidden = os.getenv("OPENINFERENCE_HIDE_INPUTS") == "true"
    Agent.instrument_all(InstrumentationSettings(include_content=not hidden))
