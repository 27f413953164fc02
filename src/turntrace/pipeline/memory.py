"""The memory that a record's content takes while a stage holds it back."""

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


def size_of_record(record: Span) -> int:
    if not isinstance(record, Generation):
        return RECORD_BYTES + size_of(record.input, record.output)
    body = record.exchange.request_body  # Twice, as its entries are copied out of it.
    return RECORD_BYTES + size_of(body, body, record.exchange.chunks, record.reply and record.reply.raw)


def drop_content(record: Span) -> None:
    """Free the content of a record that is done with, as its run or its children may keep the record."""
    record.input = record.output = record.error_text = None
    if isinstance(record, Generation):
        record.request = record.reply = None
        record.exchange.drop_bytes()
