"""smolagents' ToolCallingAgent, on Chat Completions."""

from benchmarks.child.script import INSTRUCTIONS, OPENAI_MODEL, PROMPT, lookup

REQUIREMENTS = ["smolagents==1.26.0", "openai==3.77.0"]
PEERS = {"openinference": ["openinference-instrumentation-smolagents==0.1.43"]}
ENVIRONMENT = {"HF_HUB_DISABLE_TELEMETRY": "1"}


def build(url):
    from smolagents import OpenAIModel, ToolCallingAgent, tool

    model = OpenAIModel(OPENAI_MODEL, api_base=f"{url}/v1")
    # The model answers in plain text, which this agent takes only once its steps are used up.
    agent = ToolCallingAgent(
        [tool(lookup)], model, instructions=INSTRUCTIONS, max_steps=4, verbosity_level=-1
    )
    return lambda: agent.run(PROMPT)
