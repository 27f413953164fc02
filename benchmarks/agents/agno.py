"""Agno, on Chat Completions."""

from benchmarks.child.script import INSTRUCTIONS, OPENAI_MODEL, PROMPT, lookup

REQUIREMENTS = ["agno==3.1.10", "openai==3.77.0"]
PEERS = {"openinference": ["openinference-instrumentation-agno==1.0.15"]}
ENVIRONMENT = {"AGNO_TELEMETRY": "false"}


def build(url):
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat

    model = OpenAIChat(OPENAI_MODEL, base_url=f"{url}/v1")
    agent = Agent(name="clerk", model=model, instructions=INSTRUCTIONS, tools=[lookup])
    return lambda: agent.run(PROMPT).content
