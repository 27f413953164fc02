"""The error objects of every provider, which differ only in their field names."""

from msgspec import field

from turntrace.model.calls import Reply
from turntrace.wire.decoding import Decoder, Shape, Whole, Word


class Problem(Shape):
    code: Whole | Word = None
    status: Word = None
    type: Word = None
    message: str | None = None


class _Body(Shape):
    error: Problem | str | None = None
    message: str | None = None
    amazon_message: str | None = field(default=None, name="Message")
    detail: str | None = None


_read_body: Decoder[_Body | list[_Body]] = Decoder(_Body | list[_Body])
MAX_ERROR_PAGE_BYTES = 4 << 20


def note_problem(reply: Reply, problem: Problem | str | None, otherwise: str | None = "error") -> None:
    if isinstance(problem, str):
        problem = Problem(message=problem or None)
    if problem is not None and problem != Problem():
        names = (problem.code, problem.status, problem.type)
        name = next((name for name in names if name and isinstance(name, str)), None)
        reply.error_type = name or (str(problem.code) if problem.code else otherwise)
        reply.error_text = problem.message


def note_refusal(reply: Reply, data: bytes) -> None:
    """Read the body of an HTTP error. Where it names no type, the status code will serve."""
    body = _read_body(data)
    if isinstance(body, list):
        body = body[0] if body else None
    if body is not None:
        note_problem(reply, body.error or body.message or body.amazon_message or body.detail, None)
    if not reply.error_text and len(data) <= MAX_ERROR_PAGE_BYTES:
        reply.error_text = data.decode(errors="replace").strip() or None
