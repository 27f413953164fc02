"""Writes whole traces as text that is the same in every run, and compares it with a saved file.

The format, and how to rewrite the files, are in tests/contract/README.md.
"""

import difflib
import itertools
import json
import os
import re
import zlib
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from .spans import spans_of

# Other versions of an SDK send other requests, and other price lists give other costs.
PINNED = not os.environ.get("TOX_ENV_NAME", "").endswith(("-oldest", "-between", "-latest", "-lowest"))
MAX_VALUE_CHARS = 120

_ROOT = Path(__file__).parents[2]
_VARYING_KEYS = re.compile(
    r".*(time_to_first_\w+|completion_start_time|duration\w*|\.port|sdk\.version|stacktrace|delay_ms)"
    r"|.*turntrace\.request\.bytes"
    r"|resource (process|host|os|service\.instance)\..*"
)
_RANDOM_ID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![0-9a-f])[0-9a-f]{16,32}(?![0-9a-f])"
_VARYING_TEXT = {
    _RANDOM_ID: "<id>",
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(Z|[+-]\d\d:\d\d)?)?": "<date>",
    r"PATH_HASH:\w+": "PATH_HASH",
    r"(/[\w.-]+)+/work\b": "[PATH_HASH]",  # The launcher's working folder, which `local` keeps readable.
    r"call_[A-Z][A-Za-z_]+_\d": lambda call_id: call_id[
        0
    ].lower(),  # The stage's, with their scenario's name.
    r"127\.0\.0\.1:\d+": "<server>",
}
# These change with every model call, so they share a line.
_USAGE_KEYS = re.compile(r"gen_ai\.usage\..*|langfuse\.observation\.(usage|cost)_details|.*cache_saving")


def spans_in(*files):
    """Read the spans of files that hold OTLP protobuf, as the local store's do."""
    return [span for file in files for span in spans_of(_with_shared_texts(file.read_bytes()))]


def _with_shared_texts(data):
    """Decode a file by the format that docs/cli.md gives, and not with the store's own reader."""
    message = ExportTraceServiceRequest.FromString(data)
    spans = (span for group in message.resource_spans for scope in group.scope_spans for span in scope.spans)
    for pair in (pair for span in spans for pair in span.attributes):
        if pair.key.startswith("turntrace.shared."):
            stretches = (map(int, each.split("+")) for each in pair.value.string_value.split())
            pair.value.string_value = b"".join(data[start : start + length] for start, length in stretches)
            pair.key = pair.key.removeprefix("turntrace.shared.")
    return message


class Snapshot:
    """`varying` maps more patterns of text to what replaces them. Keys that match `unread` show no value."""

    def __init__(self, varying=None, unread=None, whole_usage=False):
        self._whole_usage = whole_usage
        self._varying = {re.escape(str(_ROOT)): "<project>", **(varying or {}), **_VARYING_TEXT}
        self._unread = re.compile(_VARYING_KEYS.pattern + (f"|{unread}" if unread else ""))
        self._lines = []
        self._whole = {}  # Each value that was cut, by its checksum.
        self._previous = {}  # The fields of the last span of each type.

    def add(self, title, roots, others=None, scores=(), logs=()):
        """Add the trees of `roots`. `others` has the spans of further destinations, by their names."""
        self._lines += ["", f"# {title}"]
        others = {name: {span.span_id: span for span in spans} for name, spans in (others or {}).items()}
        # Different users' runs may be concurrent.
        for root in sorted(roots, key=lambda root: root.get("user.id", "")):
            for depth, span in _in_order(root):
                fields = self._fields(span)
                fields |= self._differences(span, fields, others) | self._signals(span, scores, logs)
                if span is root:
                    fields |= _surplus(root, others)
                self._write(span, depth, fields)

    def note(self, title, lines):
        self._lines += ["", f"# {title}", *map(self._steady, lines)]

    def check(self, path):
        """Fail unless `path` holds this snapshot. With `UPDATE_SNAPSHOTS=1`, write it there."""
        text = "\n".join(self._lines[1:]) + "\n"
        if os.environ.get("UPDATE_SNAPSHOTS") == "1":
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        saved = path.read_text(encoding="utf-8") if path.exists() else ""
        diff = [*difflib.unified_diff(saved.splitlines(), text.splitlines(), "saved", "now", lineterm="")]
        added = "".join(line for line in diff if line.startswith("+"))
        whole = [f"{checksum} is {value}" for checksum, value in self._whole.items() if checksum in added]
        advice = f"{path.name} differs. If that is meant, run this test with UPDATE_SNAPSHOTS=1."
        if diff:
            raise AssertionError("\n".join([advice, *diff[:150], *whole[:5]]))

    def _fields(self, span):
        fields = {
            "span": f"{span.kind}, scope {span.scope}, {'a' if span.parent_id else 'no'} parent",
            **({"failed": span.status_message} if span.failed else {}),
            **span.attributes,
            **{f"resource {key}": value for key, value in span.resource.items()},
        }
        for number, event in enumerate(span.events, 1):
            fields[f"event {number}"] = event.name
            fields |= {f"event {number} {key}": value for key, value in event.attributes.items()}
        if "turntrace.prompt_number" in fields and "session.id" not in fields:
            fields["turntrace.prompt_number"] = "counts the process's prompts"
        if "session.id" in fields and fields.get("gen_ai.conversation.id") == fields["session.id"]:
            fields["gen_ai.conversation.id"] = "as session.id"
        usage = {key: fields.pop(key) for key in sorted(fields) if _USAGE_KEYS.fullmatch(key)}
        return self._texts(fields) | ({"usage": self._usage_text(usage)} if usage else {})

    def _usage_text(self, usage):
        whole = self._steady(" ".join(f"{key}={value}" for key, value in usage.items()))
        if self._whole_usage:
            return whole
        figures = (usage.get(f"gen_ai.usage.{key}") for key in ("input_tokens", "output_tokens", "cost"))
        return self._steady("{} in, {} out, ${}".format(*figures)) + f" ({self._checksum(whole)})"

    def _differences(self, span, fields, others):
        """Return what each further destination got for `span`, where that differs from `fields`."""
        found = {}
        for name, spans in others.items():
            twin = spans.get(span.span_id)
            if twin is None or _place(twin) != _place(span):
                found[f"[{name}] span"] = "missing, or with another name, parent or time"
                continue
            theirs = self._fields(twin)
            found |= {f"[{name}] {key}": value for key, value in theirs.items() if value != fields.get(key)}
            if lacking := sorted(fields.keys() - theirs.keys()):
                found[f"[{name}] lacks"] = " ".join(lacking)
        return found

    def _signals(self, span, scores, logs):
        """Return the scores and logs that belong to `span`. A trace's scores belong to its root."""
        found = {}
        for score in scores:
            target = score.get("observationId") or (span.span_id if span.parent is None else None)
            if (score.get("traceId"), target) == (span.trace_id, span.span_id):
                details = {key: score[key] for key in sorted(score.keys() - {"id", "timestamp", "name"})}
                details = {key: "<id>" if key.endswith("Id") else value for key, value in details.items()}
                found[f"score {score['name']}"] = " ".join(map(str, details.values()))
        own = sorted((log for log in logs if log.span_id == span.span_id), key=lambda log: log.time_ns)
        for number, log in enumerate(own, 1):
            found[f"log {number}"] = f"{log.name}, severity {log.severity}"
            found |= {f"log {number} {key}": value for key, value in log.attributes.items()}
        return self._texts(found)

    def _texts(self, fields):
        return {
            key: "<varies>" if self._unread.fullmatch(key) else self._text(value)
            for key, value in fields.items()
        }

    def _text(self, value):
        if isinstance(value, str) and value.startswith(("{", "[")):
            text = "'" + value.replace("\n", "\\n") + "'"  # JSON reads better without escapes.
        else:
            text = json.dumps(value, ensure_ascii=False)
        text = self._steady(text)
        if len(text) <= MAX_VALUE_CHARS:
            return text
        return f"{text[:30]} … {text[-50:]} ({self._checksum(text)})"

    def _checksum(self, text):
        checksum = f"crc {zlib.crc32(text.encode()):08x}"
        self._whole[checksum] = text
        return checksum

    def _steady(self, text):
        # A sum's last digits depend on the version of Python.
        text = re.sub(
            r"\b(\d+\.\d{5,}(e-\d+)?|\d(\.\d+)?e-\d\d?)\b", lambda number: f"{float(number[0]):.9g}", text
        )
        for pattern, replacement in self._varying.items():
            text = re.sub(pattern, replacement, text)
        return text

    def _write(self, span, depth, fields):
        previous, self._previous[span.type] = self._previous.get(span.type, {}), fields
        indent = "  " * depth
        self._lines.append(f"{indent}* {self._steady(span.name)}")
        changed = sorted(key for key in fields if fields[key] != previous.get(key))
        self._lines += [f"{indent}  {key} = {fields[key]}" for key in changed]
        if gone := sorted(previous.keys() - fields.keys()):
            self._lines.append(f"{indent}  without {', '.join(gone)}")


def _place(span):
    return span.name, span.trace_id, span.parent_id, span.start_ns, span.end_ns


def _surplus(root, others):
    """Return the names of the spans in this trace that only a further destination got."""
    own = {span.span_id for span in root.walk()}
    found = {
        f"[{name}] further spans": sorted(
            span.name for span in spans.values() if span.parent_id in own and span.span_id not in own
        )
        for name, spans in others.items()
    }
    return {key: str(names) for key, names in found.items() if names}


def _in_order(span, depth=0):
    """Yield each span with its depth, by start time. Tools in a row may be concurrent, so they go by name."""
    yield depth, span
    for is_tool, group in itertools.groupby(span.children, lambda child: child.type == "tool"):
        for child in sorted(group, key=_name_and_call_id) if is_tool else group:
            yield from _in_order(child, depth + 1)


def _name_and_call_id(tool):
    return tool.name, re.sub(_RANDOM_ID, "", tool.get("gen_ai.tool.call.id", ""))
