"""A whole trace on the screen: the waterfall, the conversation, what was withheld, and its scores."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from turntrace.render.text import glyphs
from turntrace.render.waterfall import Waterfall
from turntrace.store.conversation import Said, conversation
from turntrace.store.trace import StoredTrace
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
    lines = list(Waterfall(trace, console).lines(None if whole else MAX_SPANS))
    if messages := list(conversation(trace)):
        lines += [Text(), *_conversation(console, messages, whole)]
    failures = [span for span in trace.spans if span.outcome == "error"]
    has_content = any(said.speaker != "error" for said in messages)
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


def _conversation(console: Console, messages: list[Said], whole: bool) -> Iterator[Text]:
    width = max(20, min(console.width, 120) - _LABEL)
    more = glyphs(console).more
    for said in messages:
        text = said.text.strip()
        head, tail = (text, "") if whole else _head_and_tail(text)
        body = _printable(head)
        if left_out := len(text) - len(head) - len(tail):
            body.append(f" {more} {left_out:,} more characters (--all) {more} ", "dim")
        body.append(_printable(tail))
        label = safe(said.speaker)[: _LABEL - 1]
        for line in body.wrap(console, width):
            line.rstrip()
            if said.speaker in ("system", "thinking"):
                line.stylize("dim")
            yield Text.assemble((f"{label:{_LABEL}}", _STYLES.get(said.speaker, "dim")), line)
            label = ""


def _head_and_tail(text: str) -> tuple[str, str]:
    """Keep both ends of a long text: an error or a conclusion usually comes last."""
    if len(text) <= MAX_MESSAGE_CHARS and text.count("\n") < MAX_MESSAGE_LINES:
        return text, ""
    characters, lines = MAX_MESSAGE_CHARS // 2, MAX_MESSAGE_LINES // 2
    head = "\n".join(text[:characters].split("\n")[:lines])
    return head, "\n".join(text[len(head) :][-characters:].split("\n")[-lines:])


def _printable(text: str) -> Text:
    return Text("\n".join(safe(line.rstrip("\r").expandtabs(4)) for line in text.split("\n")))
