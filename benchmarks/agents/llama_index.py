"""LlamaIndex's function agent, on Chat Completions."""

from importlib.metadata import distributions

from benchmarks.child.script import INSTRUCTIONS, OPENAI_MODEL, PROMPT, lookup

REQUIREMENTS = ["llama-index-core==0.14.26", "llama-index-llms-openai==0.9.1", "openai==3.77.0"]
PEERS = {"openinference": ["openinference-instrumentation-llama-index==4.6.1"]}


def build(url):
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.llms.openai import OpenAI

    if any(distributions(name="openinference-instrumentation-llama-index")):
        from openinference.instrumentation.llama_index import LlamaIndexInstrumentor

        LlamaIndexInstrumentor().instrument()  # The launcher skips it unless an unrelated package is there.
    model = OpenAI(OPENAI_MODEL, api_base=f"{url}/v1")
    agent = FunctionAgent(
        name="clerk", llm=model, system_prompt=INSTRUCTIONS, tools=[lookup], streaming=False
    )

    async def run():
        return str(await agent.run(PROMPT))

    return run
