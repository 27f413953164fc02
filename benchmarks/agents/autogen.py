"""AutoGen's assistant agent, on Chat Completions."""

from benchmarks.child.script import INSTRUCTIONS, OPENAI_MODEL, PROMPT, lookup

REQUIREMENTS = ["autogen-agentchat==0.7.5", "autogen-ext[openai]==0.7.5", "openai==3.77.0"]
PEERS = {"openinference": ["openinference-instrumentation-autogen-agentchat==0.1.22"]}


def build(url):
    from autogen_agentchat.agents import AssistantAgent
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    model = OpenAIChatCompletionClient(model=OPENAI_MODEL, base_url=f"{url}/v1")
    agent = AssistantAgent("clerk", model, tools=[lookup], system_message=INSTRUCTIONS, max_tool_iterations=5)

    async def run():
        await agent.model_context.clear()
        return (await agent.run(task=PROMPT)).messages[-1].content

    return run
