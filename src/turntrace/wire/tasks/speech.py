"""Text to speech. Only a stream of events reaches this reader: any other reply is the audio itself."""

from msgspec import Raw

from turntrace.model.calls import Request
from turntrace.model.messages import Prompt
from turntrace.wire.decoding import ABSENT, Decoder, Word, as_raw
from turntrace.wire.normalize import read_texts
from turntrace.wire.requests import CommonBody
from turntrace.wire.tasks.results import Result, ResultReader


class Body(CommonBody):
    model_id: str | None = None  # ElevenLabs
    input: str | None = None
    text: str | None = None  # ElevenLabs, Deepgram, xAI
    stream_format: Word = None


def read_request(path: str, body: Body) -> Request | None:
    if not (text := body.input or body.text):
        return None
    return Request(
        model=body.model or body.model_id,
        operation="speech",
        output_type="speech",
        stream=bool(body.stream_format),
        quantities={"input_characters": len(text)},
        prompt=Prompt(history=[as_raw(text)], read_entry=read_texts),
    )


class _Event(Result):
    type: Word = None
    audio: Raw = ABSENT
    audio_data: Raw = ABSENT  # Mistral


class Reader(ResultReader[_Event]):
    decode = Decoder(_Event)
    keeps_content = False

    def has_content(self, event: _Event) -> bool:
        return bool(event.audio or event.audio_data)

    def read_result(self, result: _Event) -> bool:
        self.reply.complete |= result.type == "speech.audio.done"
        if usage := self.reply.usage:
            usage.output_audio = usage.output
        return self.has_content(result)
