"""Microsoft Agent Framework, on OpenAI chat."""

import os

from benchmarks.child.rewriters import start_rewriter
from benchmarks.child.script import INSTRUCTIONS, OPENAI_MODEL, PROMPT, lookup

REQUIREMENTS = ["agent-framework-core==1.26.0", "agent-framework-openai==1.18.2", "openai==3.77.0"]
PEERS = {"openinference": ["openinference-instrumentation-agent-framework==0.1.13"]}


def build(url):
    from agent_framework import Agent, observability
    from agent_framework.openai import OpenAIChatCompletionClient

    if start_rewriter(
        "openinference-instrumentation-agent-framework",
        "openinference.instrumentation.agent_framework:AgentFrameworkToOpenInferenceProcessor",
    ):
        hidden = os.getenv("OPENINFERENCE_HIDE_INPUTS") == "true"
        observability.enable_instrumentation(enable_sensitive_data=not hidden)
    client = OpenAIChatCompletionClient(OPENAI_MODEL, base_url=f"{url}/v1")
    agent = Agent(client, INSTRUCTIONS, name="clerk", tools=[lookup])

    async def run():
        return (await agent.run(PROMPT)).text

    return run
