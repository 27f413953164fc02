"""A whole trace on the screen: the waterfall, the conversation, what was withheld, and its scores."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from turntrace.render.diff import diff_lines
from turntrace.render.findings import finding_phrases
from turntrace.render.text import flowed, glyphs, labelled
from turntrace.render.totals import cost_cell
from turntrace.render.waterfall import Waterfall
from turntrace.store.changes import earlier_calls, system_diff, system_prompt
from turntrace.store.conversation import Said, turns
from turntrace.store.trace import StoredSpan, StoredTrace
from turntrace.util.printable import safe

MAX_SPANS = 600
MAX_MESSAGE_CHARS, MAX_MESSAGE_LINES = 800, 10
_LABEL = 10
_STYLES = {"user": "bold", "assistant": "bold cyan", "call": "green", "result": "green", "error": "red"}
_WITHHELD = {
    (True, True): "Content and error text were",
    (True, False): "Content was",
    (False, True): "Error text was",
}


def draw(console: Console, trace: StoredTrace, whole: bool = False, stored_by: str | None = "local") -> None:
    """Draw a trace, uncut if `whole`. `stored_by` names the destination whose privacy setting applied."""
    lines = list(Waterfall(trace, console, with_ids=whole).lines(None if whole else MAX_SPANS))
    spoken = list(turns(trace))
    if any(new for _, new in spoken):
        lines += [Text(), *_conversation(console, trace, spoken, whole)]
    if trace.totals.findings and stored_by == "local":
        lines += [Text(), Text(f"`turntrace explain {trace.id[:8]}` says what to change.", "yellow")]
    failures = [span for span in trace.spans if span.outcome == "error"]
    has_content = any(said.speaker != "error" for _, new in spoken for said in new)
    lacks_error_text = bool(failures) and not any(span.error_text for span in failures)
    if stored_by and (withheld := _WITHHELD.get((not has_content, lacks_error_text))):
        note = Text(f"{withheld} not captured: set TURNTRACE_{stored_by.upper()}_PRIVACY=full-debug", "dim")
        lines += [Text(), *note.wrap(console, console.width)]
    console.print(Text("\n").join(lines), soft_wrap=not console.is_jupyter)
    if trace.scores:
        console.print()
    for score in trace.scores:
        label = "score " if score.trace_id else "session score "
        comment = f"  {safe(score.comment)}" if score.comment else ""
        console.print(Text.assemble((label, "dim"), safe(f"{score.name} = {score.value}"), (comment, "dim")))


def _conversation(
    console: Console, trace: StoredTrace, spoken: list[tuple[StoredSpan, list[Said]]], whole: bool
) -> Iterator[Text]:
    earlier_by_id = earlier_calls(trace)
    unheaded = {call.span_id for call in trace.calls if call.input_text or call.output_text}
    for span, new in spoken:
        if span.span_id in unheaded and trace.totals.calls > 1:
            unheaded.remove(span.span_id)
            yield from _turn_heading(console, span)
        earlier = earlier_by_id.get(span.span_id)
        is_changed = earlier and earlier.agent == span.agent and any(said.speaker == "system" for said in new)
        if earlier and is_changed and not whole and (diff := system_diff(earlier, span)):
            yield Text(f"{'system':{_LABEL}}changed since turn {earlier.turn}:", "dim")
            changes = list(diff_lines(console, diff, _text_width(console)))
            if len(changes) > MAX_MESSAGE_LINES:
                changes[MAX_MESSAGE_LINES:] = [Text(f"{glyphs(console).more} more (--all)", "dim")]
            yield from (Text(" " * _LABEL) + line for line in changes)
            shown = system_prompt(span)
            new = [said for said in new if said not in shown]
        yield from message_lines(console, new, whole)


def _turn_heading(console: Console, call: StoredSpan) -> Iterator[Text]:
    marks = glyphs(console)
    facts = [call.subject or call.name, cost_cell(call.totals), f"span {call.id[:8]}"]
    parts = [(f"{marks.rule * 2} turn {call.turn}", "bold"), *((each, "dim") for each in facts)]
    parts += [finding_phrases(finding)[0] for finding in call.own_findings]
    return flowed(parts, _text_width(console) + _LABEL, marks)


def _text_width(console: Console) -> int:
    return max(20, min(console.width, 120) - _LABEL)


def message_lines(console: Console, messages: list[Said], whole: bool) -> Iterator[Text]:
    width = _text_width(console)
    more = glyphs(console).more
    for said in messages:
        text = said.text.strip()
        head, tail = (text, "") if whole else _head_and_tail(text)
        body = _printable(head)
        if left_out := len(text) - len(head) - len(tail):
            body.append(f" {more} {left_out:,} more characters (--all) {more} ", "dim")
        body.append(_printable(tail))
        if said.speaker in ("system", "thinking"):
            body.stylize("dim")
        label, style = safe(said.speaker)[: _LABEL - 1], _STYLES.get(said.speaker, "dim")
        yield from labelled(label, body.wrap(console, width), _LABEL, style)


def _head_and_tail(text: str) -> tuple[str, str]:
    """Keep both ends of a long text: an error or a conclusion usually comes last."""
    if len(text) <= MAX_MESSAGE_CHARS and text.count("\n") < MAX_MESSAGE_LINES:
        return text, ""
    characters, lines = MAX_MESSAGE_CHARS // 2, MAX_MESSAGE_LINES // 2
    head = "\n".join(text[:characters].split("\n")[:lines])
    return head, "\n".join(text[len(head) :][-characters:].split("\n")[-lines:])


def _printable(text: str) -> Text:
    return Text("\n".join(safe(line.rstrip("\r").expandtabs(4)) for line in text.split("\n")))
