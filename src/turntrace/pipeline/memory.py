"""The memory that a record's content takes while it is queued, or a stage holds it back."""

import sys
from typing import Any

from turntrace.records import Generation, Span

RECORD_BYTES = 4000  # About what a record takes with all that it refers to, but without its content.


def size_of(*values: Any) -> int:
    """Return about how many bytes these JSON values take in memory."""
    nodes = [*values]
    for node in nodes:  # It grows as containers are opened.
        nodes += [*node, *node.values()] if type(node) is dict else node if type(node) is list else ()
    return sum(map(sys.getsizeof, nodes))


def content_bytes(record: Span) -> int:
    if not isinstance(record, Generation):
        return record.copied_bytes
    exchange, request = record.exchange, record.request
    if exchange.request_body is None and request is not None and request.prompt is not None:
        return sum(map(len, request.prompt.history))  # An adapter saw the call, and no transport.
    return len(exchange.request_body or b"") + sum(map(len, exchange.chunks))


def size_of_record(record: Span) -> int:
    size = content_bytes(record)
    if isinstance(record, Generation) and record.reply is not None:
        size += size + len(record.reply.raw or b"")  # Parsing has copied its content.
    return RECORD_BYTES + size


def drop_content(record: Span) -> None:
    """Free the content of a record that is done with, as its run or its children may keep the record."""
    record.input = record.output = record.error_text = None
    if isinstance(record, Generation):
        record.request = record.reply = None
        record.exchange.drop_bytes()
