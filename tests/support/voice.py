"""Loopback servers for OpenAI Realtime and Gemini Live, and the frames that they send."""

import base64
import json
import threading
from contextlib import contextmanager

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

AUDIO = base64.b64encode(bytes(range(256)) * 20).decode()
HEARD, SAID = "What is the weather in Oslo?", "It is sunny."
ARGUMENTS = '{"city": "Oslo"}'

REALTIME_USAGE = {
    "total_tokens": 1300,
    "input_tokens": 1000,
    "output_tokens": 300,
    "input_token_details": {
        "text_tokens": 400,
        "audio_tokens": 600,
        "cached_tokens": 300,
        "cached_tokens_details": {"text_tokens": 100, "audio_tokens": 200},
    },
    "output_token_details": {"text_tokens": 100, "audio_tokens": 200},
}
LIVE_USAGE = {
    "promptTokenCount": 1000,
    "responseTokenCount": 200,
    "totalTokenCount": 1200,
    "promptTokensDetails": [
        {"modality": "TEXT", "tokenCount": 400},
        {"modality": "AUDIO", "tokenCount": 600},
    ],
    "responseTokensDetails": [{"modality": "AUDIO", "tokenCount": 200}],
}


@contextmanager
def scripted(greeting, script, tls=None):
    """Yield a port. `script` pairs text to wait for in a client's frame with the events to send then."""

    def answer(connection):
        try:
            for expected, events in [("", greeting), *script]:
                while expected and expected not in connection.recv():
                    pass
                for event in events:
                    if event == "hang up":
                        return
                    connection.send(json.dumps(event))
            for _ in connection:
                pass
        except ConnectionClosed:
            pass

    with serve(answer, "127.0.0.1", 0, ssl=tls) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.socket.getsockname()[1]


def event(kind, **fields):
    return {"type": kind, "event_id": "event_1", **fields}


def session_created(transcriber="gpt-4o-transcribe"):
    audio = {"input": {"transcription": transcriber and {"model": transcriber}}}
    return event(
        "session.created",
        session={"id": "sess_1", "type": "realtime", "model": "gpt-realtime", "audio": audio},
    )


def speech(item):
    return [
        event("input_audio_buffer.speech_stopped", item_id=item, audio_end_ms=900),
        event("input_audio_buffer.committed", item_id=item),
    ]


def transcript(item, text=HEARD):
    usage = {"type": "tokens", "input_tokens": 20, "output_tokens": 8, "total_tokens": 28}
    usage["input_token_details"] = {"text_tokens": 0, "audio_tokens": 20}
    kind = "conversation.item.input_audio_transcription.completed"
    return [event(kind, item_id=item, content_index=0, transcript=text, usage=usage)]


def response(name, tool=None, status="completed", details=None, usage=REALTIME_USAGE):
    place = {"response_id": name, "item_id": f"item_{name}", "output_index": 0, "content_index": 0}
    item = {"id": f"item_{name}", "status": "completed"}
    if tool:
        item |= {"type": "function_call", "name": tool, "call_id": f"call_{name}", "arguments": ARGUMENTS}
        deltas = [event("response.function_call_arguments.delta", delta="{", call_id=f"call_{name}", **place)]
    else:
        item |= {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_audio", "transcript": SAID}],
        }
        deltas = [event("response.output_audio.delta", delta=AUDIO, **place)] * 3
    done = {"id": name, "status": status, "status_details": details, "output": [item], "usage": usage}
    return [
        event("response.created", response={"id": name, "status": "in_progress"}),
        *deltas,
        event("response.output_item.done", item=item, response_id=name, output_index=0),
        event("response.done", response=done),
    ]


def content(**fields):
    return {"serverContent": fields}


LIVE_READY = [("setup", [{"setupComplete": {}}])]
LIVE_HEARD = [content(inputTranscription={"text": part}) for part in (HEARD[:7], HEARD[7:])]
LIVE_CALL = [{"toolCall": {"functionCalls": [{"id": "call_1", "name": "weather", "args": {"city": "Oslo"}}]}}]
LIVE_SPEECH = [
    content(modelTurn={"parts": [{"inlineData": {"mimeType": "audio/pcm;rate=24000", "data": AUDIO}}]}),
    *(content(outputTranscription={"text": part}) for part in (SAID[:5], SAID[5:])),
]
LIVE_END = [content(generationComplete=True), content(turnComplete=True) | {"usageMetadata": LIVE_USAGE}]
