"""Notices content that comes back in another role: summaries as prompts, tool results as answers."""

from typing import Any

from msgspec import Struct

from turntrace.model.messages import Message, Role, Summary, Text, parts_in
from turntrace.privacy import policy
from turntrace.records import Generation, Root, Run, Span, Tool
from turntrace.util.bounded import BoundedDict

# How SDKs introduce a summary, which may have been made in another process.
_INTRODUCTIONS = (
    "The conversation history before this point was compacted",
    "The following is a summary of a branch",
    "Previous conversation summary",
    "Here is a summary of the conversation",
    "You are in the middle of a conversation that has been summarized",
    "This session is being continued from a previous conversation",
    "Another language model started to solve this problem",
    "This is a summary of our conversation",
    "Summary of earlier conversation (compacted)",
    "## Conversation Summary",
    "<summary>",
)
_EMBEDDED = (
    "<summary_of_previous_interactions>",
    "<CONVERSATION HISTORY>",
    "<conversation_summary>",
    "<memories_from_previous_interactions>",
    "<existing_memories>",
    "<memory>",
)
_PROBE_CHARS = 40
MAX_PROBES_PER_SESSION = 48
MAX_REMEMBERED = 4096  # Sessions, and runs.

_MESSAGE_KEYS = ("content", "parts", "output", "arguments", "input", "thinking", "summary")
_OTHER_ROLES = {"system", "developer", "tool", "thinking", "reasoning"}
_OTHER_ROLES |= {"function_call", "function_call_output", "tool_use", "tool_result"}
_OTHER_SPEAKERS = {
    "input": _OTHER_ROLES | {"assistant", "ai", "model"},
    "output": _OTHER_ROLES | {"user", "human"},
}


class _Latest(Struct):
    call_ns: int = 0
    tool_ns: int = 0
    text_hash: int = 0


class Provenance:
    def __init__(self) -> None:
        self._probes: BoundedDict[str | None, list[str]] = BoundedDict(MAX_REMEMBERED)
        self._runs: BoundedDict[int, _Latest] = BoundedDict(MAX_REMEMBERED)
        self._session: str | None = None

    def note(self, record: Span, session_id: str | None) -> None:
        """Remember a record's summary, answer or tool use. Call this before its content is cleaned."""
        self._session = session_id
        if isinstance(record, Generation) and record.reply is not None:
            parts = parts_in(record.reply.choices)
            text = "".join(part.text for part in parts if isinstance(part, Text | Summary)).strip()
            if record.purpose in ("compaction", "branch_summary"):
                self._note_summary(text)
            for latest in self._enclosing(record):
                if record.start_ns >= latest.call_ns:
                    latest.call_ns, latest.text_hash = record.start_ns, hash(text)
        elif isinstance(record, Tool) and record.name not in policy.ANSWER_TOOLS:
            for latest in self._enclosing(record):
                latest.tool_ns = max(latest.tool_ns, record.start_ns)

    def is_summary(self, text: str, role: Role) -> bool:
        if role != "assistant" and text[:200].lstrip().startswith(_INTRODUCTIONS):
            return True
        if "<" in text and any(tag in text for tag in _EMBEDDED):
            return True
        sessions = {self._session, None}
        return any(probe in text for session in sessions for probe in self._probes.get(session, ()))

    def ends_with_tool(self, run: Run, output: Any) -> bool:
        """Whether no model spoke after the run's last tool, so that `output` may be that tool's result."""
        latest = self._runs.get(run.answered_by if isinstance(run, Root) else run.span_id)
        if latest is None or latest.tool_ns <= latest.call_ns:
            return False
        return not (isinstance(output, str) and hash(output.strip()) == latest.text_hash)

    def _note_summary(self, text: str) -> None:
        if len(text) >= 8:
            # An SDK may trim either end before it uses the summary.
            last = max(0, len(text) - _PROBE_CHARS)
            probes = self._probes[self._session] = self._probes.get(self._session, [])
            probes += {text[start : start + _PROBE_CHARS] for start in (0, last // 2, last)}
            del probes[:-MAX_PROBES_PER_SESSION]

    def _enclosing(self, record: Span) -> list[_Latest]:
        runs = [] if record.under_tool or getattr(record, "purpose", None) else record.enclosing_runs()
        for run in runs:
            self._runs[run.span_id] = self._runs.get(run.span_id) or _Latest()
        return [self._runs[run.span_id] for run in runs]


def needed_for_messages_in(value: Any, field: str) -> policy.Kinds:
    """Return the kinds needed to see a run's input or output, given other speakers' messages inside it."""
    if isinstance(value, Struct):
        parts = value.parts if isinstance(value, Message) else [value]
        return policy.EVERY_KIND if any(isinstance(each, Summary) for each in parts) else policy.CONVERSATION
    needed: policy.Kinds = frozenset()
    if isinstance(value, dict):
        speaker = value.get("role", value.get("type"))
        is_message = isinstance(speaker, str) and not value.keys().isdisjoint(_MESSAGE_KEYS)
        if is_message and speaker in _OTHER_SPEAKERS[field]:
            needed = policy.CONVERSATION
        value = list(value.values())
    items = value if isinstance(value, list) else ()
    return needed.union(*(needed_for_messages_in(item, field) for item in items))
