"""InvokeModel, whose body is in the model maker's own format.

Claude, Nova, the models that copy OpenAI, rerankers and image models are handed to their own parsers. This
one reads the rest, which take a rendered prompt or something to embed. Bedrock counts their tokens outside
the body.
"""

import re
from collections.abc import Iterable

from msgspec import Raw, field

from turntrace import wire
from turntrace.model.calls import Request, first_given
from turntrace.model.messages import Message, Prompt, Text
from turntrace.wire.decoding import ABSENT, Count, Decoder, Shape, Word
from turntrace.wire.normalize import Sampling, model_in, parameters, read_rendered, read_texts
from turntrace.wire.reader import ReplyReader
from turntrace.wire.vectors import dimensions_in

_IMAGE_MODEL = re.compile(r"stability\.|amazon\.(titan-image|nova-canvas)")


class _Embedded(Shape):
    """Nova's nesting: the parameters, their text, and its value."""

    text: "_Embedded | None" = None
    value: Raw = ABSENT


class _Request(Sampling):
    anthropic_version: Raw = ABSENT
    messages: Raw = ABSENT
    schema_version: Raw = field(default=ABSENT, name="schemaVersion")
    inference_config: Raw = field(default=ABSENT, name="inferenceConfig")
    prompt: Raw = ABSENT
    message: Raw = ABSENT
    texts: Raw = ABSENT
    input_text: Raw = field(default=ABSENT, name="inputText")
    embedded: _Embedded | None = field(default=None, name="singleEmbeddingParams")
    max_tokens: Count = None
    max_gen_len: Count = None


class _Event(Shape):
    """A reply, an event, or one of the outputs inside either."""

    generation: str | None = None  # Llama
    completion: str | None = None
    text: str | None = None  # Mistral, Cohere, DeepSeek
    output_text: str | None = field(default=None, name="outputText")  # Titan
    stop_reason: Word = None
    finish_reason: Word = None
    completion_reason: Word = field(default=None, name="completionReason")
    outputs: "list[_Event] | None" = None
    results: "list[_Event] | None" = None
    generations: "list[_Event] | None" = None
    choices: "list[_Event] | None" = None
    completions: "list[_Event] | None" = None  # Jurassic, as are the next three.
    data: "_Event | None" = None
    ending: "_Event | None" = field(default=None, name="finishReason")
    reason: Word = None

    def first(self) -> "_Event":
        outputs = self.outputs or self.results or self.generations or self.choices or self.completions
        return outputs[0] if outputs else self

    def words(self) -> str:
        return self.generation or self.completion or (self.data or self).text or self.output_text or ""


_read_request = Decoder(_Request)


def read_request(path: str, data: bytes) -> Request | None:
    body, model, stream = _read_request(data), model_in(path), path.endswith("-stream")
    if body is None or model is None:
        return None
    api = "rerank" if "rerank" in model else "images" if _IMAGE_MODEL.search(model) else None
    if body.messages:
        is_nova = body.schema_version or body.inference_config or "amazon.nova" in model
        api = "bedrock.converse" if is_nova else "openai.chat"
        api = "anthropic.messages" if body.anthropic_version else api
    if api:
        request: Request | None = wire.parser(api).read_request(path, data)
        if request:
            request.api, request.model, request.stream, request.asks_for_usage = api, model, stream, True
        return request
    text, embeds = body.prompt or body.input_text or body.message or body.texts, "embed" in model
    if body.embedded:
        text, embeds = body.embedded.text.value if body.embedded.text else ABSENT, True
    # Other servers have a `/model/…/invoke` too. Bedrock's ids begin with a maker, or are ARNs.
    if not (text or embeds) or not ("." in model or model.startswith("arn:")):
        return None
    limit = first_given(body.max_tokens, body.max_gen_len)
    return Request(
        model=model,
        operation="embeddings" if embeds else "text_completion",
        stream=stream,
        parameters=parameters({"temperature": body.temperature, "top_p": body.top_p, "max_tokens": limit}),
        prompt=Prompt(history=[text] if text else [], read_entry=read_texts if embeds else read_rendered),
    )


class Reader(ReplyReader[_Event]):
    decode = Decoder(_Event)

    def prepare(self) -> None:
        self._texts: list[str] = []

    def read_body(self, data: bytes) -> bool:
        if self.request.operation == "embeddings":
            self.reply.dimensions = dimensions_in(data)
        return super().read_body(data)

    def has_content(self, event: _Event) -> bool:
        return bool(event.first().words())

    def read_events(self, events: Iterable[_Event]) -> None:
        for output in map(_Event.first, events):
            if self.content:
                self._texts.append(output.words())
            reason = output.stop_reason or output.finish_reason or output.completion_reason
            if reason := reason or (output.ending or output).reason:
                self.reply.finish_reasons, self.reply.complete = [reason], True

    def conclude(self) -> None:
        if text := "".join(self._texts):
            self.reply.choices = [Message("assistant", [Text(text)], *self.reply.finish_reasons)]
        else:
            self.content = False  # Vectors are not worth keeping as the raw reply.
