from contextlib import contextmanager

from turntrace.adapter import AS_LABELLED, Activation, end, start


@contextmanager
def inside(record):
    """Opens a record as an adapter would."""
    record.origin = AS_LABELLED
    start(record)
    try:
        with Activation(record):
            yield record
    finally:
        end(record)


def tree(spans):
    """Each span's name, indented under its parent's."""
    known = {span.span_id for span in spans}

    def lines(span, depth):
        yield "  " * depth + span.name
        for child in spans:
            if child.parent_id == span.span_id:
                yield from lines(child, depth + 1)

    return [line for span in spans if span.parent_id not in known for line in lines(span, 0)]


def values(spans, key):
    return [span.attributes.get(key) for span in spans]


def outcomes(spans):
    return values(spans, "turntrace.outcome")
