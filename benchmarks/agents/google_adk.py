"""Google's Agent Development Kit, on Gemini."""

from benchmarks.child.script import INSTRUCTIONS, PROMPT, lookup

REQUIREMENTS = ["google-adk==2.17.1", "google-genai==3.12.0"]
PEERS = {
    "openinference": [
        "openinference-instrumentation-google-adk==1.0.5",
        # By itself, the ADK instrumentor makes no span of this version's model calls.
        "openinference-instrumentation-google-genai==1.4.14",
        # The newest that ADK allows.
        "opentelemetry-distro==0.66b2",
        "opentelemetry-exporter-otlp-proto-http==1.45.2",
    ]
}
ENVIRONMENT = {"GOOGLE_API_KEY": "unused", "NO_GCE_CHECK": "true"}


def build(url):
    from google.adk.agents import LlmAgent
    from google.adk.models import Gemini
    from google.adk.runners import InMemoryRunner
    from google.genai.types import Part, UserContent

    model = Gemini(model="gemini-2.5-flash", base_url=url)
    runner = InMemoryRunner(LlmAgent(name="clerk", instruction=INSTRUCTIONS, model=model, tools=[lookup]))
    owner = {"app_name": runner.app_name, "user_id": "customer"}

    async def run():
        session = await runner.session_service.create_session(**owner)
        message = UserContent([Part(text=PROMPT)])
        turn = runner.run_async(user_id=session.user_id, session_id=session.id, new_message=message)
        events = [event async for event in turn]
        await runner.session_service.delete_session(**owner, session_id=session.id)
        return events[-1].content.parts[0].text

    return run
