"""A LangChain agent, which is a LangGraph graph, on the Chat Completions API."""

from benchmarks.child.script import INSTRUCTIONS, OPENAI_MODEL, PROMPT, lookup

REQUIREMENTS = [
    "langgraph==1.3.6",
    "langchain==1.7.1",
    "langchain-core==1.9.8",
    "langchain-openai==1.8.11",
    "openai==3.77.0",
]
PEERS = {"openinference": ["openinference-instrumentation-langchain==0.1.90"]}


def build(url):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model=OPENAI_MODEL, base_url=f"{url}/v1")
    agent = create_agent(model, [lookup], system_prompt=INSTRUCTIONS, name="clerk")

    def run():
        return agent.invoke({"messages": [{"role": "user", "content": PROMPT}]})["messages"][-1].content

    return run
