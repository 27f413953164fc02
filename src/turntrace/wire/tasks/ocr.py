"""Mistral's OCR, which is billed by the page."""

from msgspec import Raw

from turntrace.model.calls import Request
from turntrace.model.messages import Media, Message, Prompt, Text, present
from turntrace.wire.decoding import ABSENT, Decoder, Shape, read_text
from turntrace.wire.requests import CommonBody
from turntrace.wire.tasks.results import Measures, Result, ResultReader


class Body(CommonBody):
    document: Raw = ABSENT
    document_annotation_format: Raw = ABSENT
    bbox_annotation_format: Raw = ABSENT


def read_request(path: str, body: Body) -> Request | None:
    if not (body.model and body.document):
        return None
    annotates = present(body.document_annotation_format) or present(body.bbox_annotation_format)
    prompt = Prompt.of([Message("user", [Media("file")])])
    return Request(operation="ocr", output_type="json" if annotates else None, prompt=prompt)


class _Page(Shape):
    markdown: Raw = ABSENT


class _Document(Result):
    pages: list[_Page] | None = None
    usage_info: Measures | None = None


class Reader(ResultReader[_Document]):
    decode = Decoder(_Document)

    def read_result(self, result: _Document) -> bool:
        pages = result.usage_info.pages_processed if result.usage_info else None
        # Annotated pages have a price of their own, in place of the plain one.
        unit = "input_annotated_document_pages" if self.request.output_type else "input_document_pages"
        self.reply.note_quantities(**{unit: pages})
        if self.content:
            self.parts += (Text(read_text(page.markdown) or "") for page in result.pages or ())
        return result.pages is not None
