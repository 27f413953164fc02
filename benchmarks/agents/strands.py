"""Strands Agents, on streamed OpenAI chat."""

from benchmarks.child.rewriters import start_rewriter
from benchmarks.child.script import INSTRUCTIONS, OPENAI_MODEL, PROMPT, lookup

REQUIREMENTS = ["strands-agents[openai]==1.72.0", "openai==3.77.0"]
PEERS = {
    "openinference": [
        "openinference-instrumentation-strands-agents==0.1.12",
        # The newest that Strands' thread instrumentation allows.
        "opentelemetry-distro==0.66b2",
        "opentelemetry-exporter-otlp-proto-http==1.45.2",
    ]
}
ENVIRONMENT = {"AWS_EC2_METADATA_DISABLED": "true"}


def build(url):
    import strands
    from openai import AsyncOpenAI
    from strands.models.openai import OpenAIModel

    start_rewriter(
        "openinference-instrumentation-strands-agents",
        "openinference.instrumentation.strands_agents:StrandsAgentsToOpenInferenceProcessor",
    )
    model = OpenAIModel(client=AsyncOpenAI(base_url=f"{url}/v1"), model_id=OPENAI_MODEL)
    tools = [strands.tool(lookup)]

    async def run():
        # An agent keeps its history and its metrics.
        agent = strands.Agent(
            model, name="clerk", system_prompt=INSTRUCTIONS, tools=tools, callback_handler=None
        )
        return str(await agent.invoke_async(PROMPT)).strip()

    return run
