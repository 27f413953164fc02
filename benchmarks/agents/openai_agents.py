"""The OpenAI Agents SDK, on the Responses API."""

from benchmarks.child.script import INSTRUCTIONS, OPENAI_MODEL, PROMPT, lookup

REQUIREMENTS = ["openai-agents==0.30.0", "openai==3.77.0"]
PEERS = {
    "openinference": ["openinference-instrumentation-openai-agents==2.6.0"],
    "openllmetry": ["opentelemetry-instrumentation-openai-agents==0.62.4"],
    # Its agent instrumentor leaves model calls to the client's.
    "otel-genai": [
        "opentelemetry-instrumentation-genai-openai-agents==1.3b0",
        "opentelemetry-instrumentation-genai-openai==1.3b0",
    ],
    "logfire": ["openai_agents"],
    "openlit": ["openai-agents", "openai"],
}


def build(url):
    import agents
    from agents.tracing.processors import BatchTraceProcessor
    from openai import AsyncOpenAI

    # Drops the SDK's upload to OpenAI, and keeps the processors through which the peers work.
    processors = agents.tracing.get_trace_provider()._multi_processor._processors
    agents.set_trace_processors([each for each in processors if not isinstance(each, BatchTraceProcessor)])
    model = agents.OpenAIResponsesModel(OPENAI_MODEL, AsyncOpenAI(base_url=f"{url}/v1"))
    agent = agents.Agent(
        name="clerk", instructions=INSTRUCTIONS, model=model, tools=[agents.function_tool(lookup)]
    )

    async def run():
        return (await agents.Runner.run(agent, PROMPT)).final_output

    return run
