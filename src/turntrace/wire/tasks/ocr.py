"""Mistral's OCR, which is billed by the page."""

from msgspec import Raw

from turntrace.model.calls import Request
from turntrace.model.messages import Media, Message, Prompt, Text
from turntrace.wire.decoding import ABSENT, Count, Decoder, Shape, present
from turntrace.wire.tasks.results import Result, ResultReader, note_quantities


class _Request(Shape):
    model: str | None = None
    document: Raw = ABSENT
    document_annotation_format: Raw = ABSENT
    bbox_annotation_format: Raw = ABSENT


_read_request = Decoder(_Request)


def read_request(path: str, data: bytes) -> Request | None:
    body = _read_request(data)
    if body is None or not (body.model and body.document):
        return None
    annotates = present(body.document_annotation_format) or present(body.bbox_annotation_format)
    return Request(
        model=body.model,
        operation="ocr",
        output_type="json" if annotates else None,
        prompt=Prompt.of([Message("user", [Media("file")])]),
    )


class _Page(Shape):
    markdown: Raw = ABSENT


class _Processed(Shape):
    pages_processed: Count = None


class _Document(Result):
    pages: list[_Page] | None = None
    usage_info: _Processed | None = None


_read_text = Decoder(str)


class Reader(ResultReader[_Document]):
    decode = Decoder(_Document)

    def read_result(self, result: _Document) -> bool:
        pages = result.usage_info.pages_processed if result.usage_info else None
        # Annotated pages have a price of their own, in place of the plain one.
        unit = "input_annotated_document_pages" if self.request.output_type else "input_document_pages"
        note_quantities(self.reply, **{unit: pages})
        if self.content:
            self.parts += (Text(_read_text(page.markdown) or "") for page in result.pages or ())
        return result.pages is not None
