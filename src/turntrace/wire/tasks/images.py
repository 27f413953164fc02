"""Image generation and editing: OpenAI's routes and their copies, Imagen, and Bedrock's image models."""

from msgspec import Raw, field

from turntrace.model.calls import Request
from turntrace.model.messages import Prompt, present
from turntrace.wire.decoding import ABSENT, Decoder, Shape, Word, read_text
from turntrace.wire.normalize import inline_media, media_at, read_texts
from turntrace.wire.requests import CommonBody
from turntrace.wire.tasks.results import Result, ResultReader


class _Task(Shape):
    prompt: Raw = ABSENT
    text: Raw = ABSENT


class Body(CommonBody):
    prompt: Raw = ABSENT
    image: Raw = ABSENT
    size: Word = None
    quality: Word = None
    instances: list[_Task] | None = None  # Imagen
    text_prompts: list[_Task] | None = None  # Stability
    task_type: Word = field(default=None, name="taskType")  # Amazon
    from_text: _Task | None = field(default=None, name="textToImageParams")


def read_request(path: str, body: Body) -> Request | None:
    tasks = body.instances or body.text_prompts or [body.from_text or _Task(body.prompt)]
    texts = [text for task in tasks if (text := task.prompt or task.text)]
    if not (texts or body.task_type or (body.image and path.endswith("/variations"))):
        return None
    prompt = Prompt(history=texts, read_entry=read_texts)
    return Request(operation="image_generation", output_type="image", prompt=prompt)


class _Image(Shape):
    """An image's data stays undecoded unless content is captured."""

    b64_json: Raw = ABSENT
    base64: Raw = ABSENT  # Stability
    imagen_base64: Raw = field(default=ABSENT, name="bytesBase64Encoded")
    url: str | None = None


class _Images(Result):
    type: Word = None  # Of a stream's event, which is an image itself.
    b64_json: Raw = ABSENT
    data: list[_Image] | None = None
    predictions: list[_Image] | None = None
    artifacts: list[_Image] | None = None
    images: list[Raw] | None = None  # Amazon, Stability, Venice


class Reader(ResultReader[_Images]):
    decode = Decoder(_Images)
    _count = 0

    def has_content(self, event: _Images) -> bool:
        return bool(event.b64_json)

    def read_result(self, result: _Images) -> bool:
        images = result.data or result.predictions or result.artifacts or [*map(_Image, result.images or ())]
        if result.type and result.type.endswith(".completed"):
            images, self.reply.complete = [_Image(result.b64_json)], True
        for image in images:
            # A filtered image has only the reason, and is not billed.
            data = present(image.b64_json) or present(image.base64) or present(image.imagen_base64)
            self._count += bool(data or image.url)
            if self.content and data:
                self.parts.append(inline_media(read_text(data), "image"))
            elif self.content and image.url:
                self.parts.append(media_at(image.url, "image"))
        return bool(images)

    def conclude(self) -> None:
        if usage := self.reply.usage:  # Older models do not itemise their output, which is all image.
            usage.output_image = usage.output_image or usage.output - usage.reasoning
        self.reply.note_quantities(output_images=self._count)
        super().conclude()
