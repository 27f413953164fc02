"""CrewAI, on Chat Completions: a crew with one agent and one task."""

from benchmarks.child.script import INSTRUCTIONS, OPENAI_MODEL, PROMPT, lookup

REQUIREMENTS = ["crewai==1.15.44", "openai==2.54.0"]
PEERS = {
    "openinference": [
        "openinference-instrumentation-crewai==1.1.21",
        "openinference-instrumentation-openai==0.1.81",
    ]
}
ENVIRONMENT = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TESTING": "true",
    "CREWAI_TRACING_ENABLED": "false",
}


def build(url):
    from crewai import LLM, Agent, Crew, Task
    from crewai.tools import tool

    model = LLM(model=OPENAI_MODEL, base_url=f"{url}/v1")
    agent = Agent(role="clerk", goal="Answer.", backstory=INSTRUCTIONS, llm=model, tools=[tool(lookup)])
    crew = Crew(agents=[agent], tasks=[Task(description=PROMPT, expected_output="An answer.", agent=agent)])
    return lambda: crew.kickoff().raw
