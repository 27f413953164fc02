"""Traces in brief, for the Pi and Tau suites."""


def tree(*roots):
    lines = []
    for span in roots:
        marks = (span.get("turntrace.purpose"), span.outcome != "ok" and span.outcome)
        name = "run" if span.type == "agent" else span.name.removeprefix("execute_tool ")
        lines += [" ".join([name, *filter(None, marks)]), *(f"  {line}" for line in tree(*span.children))]
    return lines


def events(span):
    return [event.name for event in span.events]


def tokens(*roots):
    spans = [span for root in roots for span in root.walk()]
    return [sum(span.get(f"gen_ai.usage.{kind}_tokens", 0) for span in spans) for kind in ("input", "output")]


def handed_out(requests):
    usages = [request.usage for request in requests if request.usage]
    return [sum(usage.all_input for usage in usages), sum(usage.output for usage in usages)]
