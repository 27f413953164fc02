"""Gemini Live, through google-genai alone and under ADK's `run_live`."""

import ssl
import subprocess

import pytest

from tests.support.voice import (
    HEARD,
    LIVE_CALL,
    LIVE_END,
    LIVE_HEARD,
    LIVE_READY,
    LIVE_SPEECH,
    SAID,
    content,
    scripted,
)

MODEL = "gemini-2.5-flash-native-audio-preview-12-2025"
SCRIPT = [
    *LIVE_READY,
    ("audio/pcm", [*LIVE_HEARD, *LIVE_CALL, LIVE_END[-1]]),
    ("22 C", LIVE_SPEECH + LIVE_END),
    ("And tomorrow?", [*LIVE_SPEECH, content(interrupted=True), LIVE_END[-1]]),
]

GENAI = f"""
import asyncio
from google import genai
from google.genai import types

async def main():
    config = {{"tools": [{{"function_declarations": [{{"name": "weather"}}]}}]}}
    async with genai.Client().aio.live.connect(model="{MODEL}", config=config) as session:
        await session.send_realtime_input(audio=types.Blob(data=bytes(3200), mime_type="audio/pcm"))
        async for message in session.receive():
            if message.tool_call:
                answer = types.FunctionResponse(id="call_1", name="weather", response={{"result": "22 C"}})
                await session.send_tool_response(function_responses=answer)
        async for message in session.receive():
            pass
        await session.send_client_content(turns={{"role": "user", "parts": [{{"text": "And tomorrow?"}}]}})
        async for message in session.receive():
            pass

asyncio.run(main())
"""

ADK = f"""
import asyncio, contextlib
from google.adk.agents import Agent, LiveRequestQueue
from google.adk.runners import InMemoryRunner
from google.genai import errors, types

def weather(city: str) -> str:
    return "22 C"

async def main():
    runner = InMemoryRunner(Agent(name="forecaster", model="{MODEL}", tools=[weather]), app_name="app")
    await runner.session_service.create_session(app_name="app", user_id="ada", session_id="call-7")
    queue, turns = LiveRequestQueue(), 0
    queue.send_realtime(types.Blob(data=bytes(3200), mime_type="audio/pcm"))
    async for event in runner.run_live(user_id="ada", session_id="call-7", live_request_queue=queue):
        turns += bool(event.turn_complete)
        if event.turn_complete and turns == 2:
            queue.send_content(types.Content(role="user", parts=[types.Part(text="And tomorrow?")]))
        elif turns == 3:
            queue.close()

with contextlib.suppress(errors.APIError):  # Older releases raise at a normal close.
    asyncio.run(main())
"""


@pytest.fixture
def live(tmp_path):
    """google-genai insists on TLS."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with scripted([], SCRIPT, tls) as port:
        yield {
            "GOOGLE_API_KEY": "key",
            "GOOGLE_GEMINI_BASE_URL": f"https://127.0.0.1:{port}",
            "SSL_CERT_FILE": str(certificate),
        }


@pytest.mark.parametrize("program", [GENAI, ADK], ids=["genai", "adk"])
def test_each_turn_is_a_trace(launch, otlp, live, program):
    flags = {"TURNTRACE_CAPTURE_INPUTS": "true", "TURNTRACE_CAPTURE_OUTPUTS": "true"}
    named = {"TURNTRACE_AGENT_NAME": "forecaster"} if program is GENAI else {}
    launch(program, otlp, env=live | flags | named, timeout=90)
    spoken, typed = otlp.roots
    call = f"generate_content {MODEL}"
    assert [span.name for span in spoken.walk()] == [
        "invoke_agent forecaster",
        call,
        "execute_tool weather",
        call,
    ]
    assert (spoken.outcome, typed.outcome) == ("ok", "cancelled")
    assert HEARD in repr(spoken.attributes) and SAID in repr(spoken.attributes)
    assert "And tomorrow?" in repr(typed.attributes) and "22 C" not in repr(
        [s.attributes for s in otlp.spans]
    )
    answer = list(spoken.walk())[-1]
    assert (answer["gen_ai.usage.audio.input_tokens"], answer["gen_ai.usage.audio.output_tokens"]) == (
        600,
        200,
    )
    assert "turntrace.time_to_first_audio" in spoken and "turntrace.time_to_first_audio" in answer
    assert otlp.one("execute_tool").outcome == ("ok" if program is ADK else "unknown")
    assert spoken["session.id"] == typed["session.id"]
    assert program is GENAI or (spoken["session.id"], spoken["user.id"]) == ("call-7", "ada")
