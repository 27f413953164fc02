"""Haystack's agent in a pipeline, on Chat Completions."""

from benchmarks.child.script import INSTRUCTIONS, OPENAI_MODEL, PROMPT, lookup

REQUIREMENTS = ["haystack-ai==3.6.0", "openai==3.77.0"]
PEERS = {
    "openinference": [
        "openinference-instrumentation-haystack==0.1.46",
        "openinference-instrumentation-openai==0.1.81",
    ]
}
ENVIRONMENT = {"HAYSTACK_TELEMETRY_ENABLED": "false"}


def build(url):
    from haystack import Pipeline
    from haystack.components.agents import Agent
    from haystack.components.generators.chat import OpenAIChatGenerator
    from haystack.dataclasses import ChatMessage
    from haystack.tools import create_tool_from_function

    model = OpenAIChatGenerator(model=OPENAI_MODEL, api_base_url=f"{url}/v1")
    agent = Agent(chat_generator=model, tools=[create_tool_from_function(lookup)], system_prompt=INSTRUCTIONS)
    pipeline = Pipeline()
    pipeline.add_component("clerk", agent)
    return lambda: pipeline.run({"messages": [ChatMessage.from_user(PROMPT)]})["clerk"]["last_message"].text
