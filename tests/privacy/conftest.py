import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from turntrace.model.calls import Reply, Request
from turntrace.model.finished import FinishedSpan
from turntrace.model.messages import Prompt
from turntrace.privacy import snapshot
from turntrace.privacy.gate import Gate
from turntrace.records import Generation, Identity, Trace
from turntrace.settings.model import PRESETS, DestinationSettings, Limits, Settings


class Bench:
    """A gate with an OTLP and a Langfuse destination, which is handed records as the pipeline would."""

    def __init__(self, preset="full-debug", *extra, without=(), **limits):
        capture = PRESETS[preset].union(extra).difference(without)
        self.destinations = {
            kind: DestinationSettings(name=kind, kind=kind, capture=capture) for kind in ("otlp", "langfuse")
        }
        self.settings = Settings(
            directory=Path(),
            destinations=tuple(self.destinations.values()),
            captured=capture,
            limits=Limits(**limits),
        )
        self.gate = Gate(self.settings)
        self._opened = 0

    def open(self, record):
        self._opened += 1
        record.span_id = record.start_ns = self._opened
        record.pipeline, record.trace = SimpleNamespace(settings=self.settings), Trace()
        if record.input is not None:
            record.input = snapshot.of_input(record)
        return record

    def release(self, record, identity=None, **fields):
        if not record.span_id:
            self.open(record)
        if record.output is not None:
            record.output = snapshot.of_output(record, record.output)
        span = FinishedSpan(
            name="span", trace_id=1, span_id=1, parent_id=0, start_ns=0, end_ns=0, attributes={}, **fields
        )
        released = {
            kind: self.gate.release(span, record, identity or Identity(), destination)
            for kind, destination in self.destinations.items()
        }
        assert span.attributes == {} and not span.media
        for each in filter(None, released.values()):
            each.attributes = {k: v.decode() if type(v) is bytes else v for k, v in each.attributes.items()}
        return Seen(**released)

    def call(self, *history, says=(), tools=(), identity=None, **fields):
        request = Request(prompt=Prompt.of(history, tools))
        return self.release(Generation(request=request, reply=Reply(choices=list(says)), **fields), identity)


class Seen(SimpleNamespace):
    def __contains__(self, text):
        in_otlp, in_langfuse = (text in repr(span) for span in (self.otlp, self.langfuse))
        assert in_otlp == in_langfuse
        return in_otlp

    def __getitem__(self, key):
        """An attribute's value, as strict JSON in valid UTF-8."""
        text = (self.otlp.attributes | self.langfuse.attributes)[key]
        return json.loads(text.encode(), parse_constant=pytest.fail)


@pytest.fixture(scope="session")
def bench():
    return Bench
