"""Recorded exchanges with real providers. They are kept beside the project, under their own licences."""

import base64
import json
import re
from pathlib import Path

RECORDINGS = Path(__file__).parents[3] / "shared" / "exchanges" / "exchanges.jsonl"
HARD = RECORDINGS.with_name("hard.jsonl")


def load(path=RECORDINGS):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def pieces_of(exchange):
    """The reply's bytes: a piece for each event of a stream, with the comments that came before it."""
    if "body_b64" in exchange:
        rest, frames = base64.b64decode(exchange["body_b64"]), []
        while length := int.from_bytes(rest[:4]):
            frames.append(rest[:length])
            rest = rest[length:]
        return frames
    body = exchange["body"].encode()
    if "event-stream" not in exchange["content_type"]:
        return [body]
    return re.findall(rb"(?s).*?data:.*?\n\r?\n|.+", body)
