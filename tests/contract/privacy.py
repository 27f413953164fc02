"""Exactly the allowed markers are in the raw bytes of each destination, log and file."""

from .checks import on
from .markers import DESTINATIONS, MARKERS, ROUNDS, markers_of
from .scenarios import INVENTED


@on("invented_tool")
def test_a_tool_name_that_the_model_made_up_stays_here(played):
    assert not [place for place, raw in played.launch.raw.items() if INVENTED.encode() in raw]
    assert any(span.name.endswith("lookup") for span in played.of_type("tool"))


@on("default_privacy", *ROUNDS)
def test_exactly_the_allowed_content_leaves(played):
    sdk, markers = played.sdk, markers_of(played.name)
    policy = (
        ROUNDS[played.name].allowed if played.name in ROUNDS else dict.fromkeys(DESTINATIONS, frozenset())
    )
    wrong = []
    for place, allowed in (policy | {"spool": policy["otlp"] | policy["langfuse"]}).items():
        for name, marker in MARKERS.items():
            found = markers[name].encode() in played.launch.raw[place]
            due = place != "spool" and sdk.has(*marker.features) and name not in sdk.unseen_content
            if not marker.needs <= allowed:
                if found and allowed.isdisjoint(marker.may_show_with.split()):
                    wrong.append(f"{name} leaked to {place}")
            elif due and not found:
                wrong.append(f"{name} is missing from {place}")
    assert not wrong, ", ".join(wrong)
    assert not [line for line in played.launch.warnings if any(each in line for each in markers.values())]


@on("default_privacy")
def test_the_markers_were_really_planted(played):
    markers = markers_of(played.name)
    bodies = [request["body"] for request in played.requests]

    def sent_together(*names):
        return any(all(markers[name] in body for name in names) for body in bodies)

    assert sent_together("prompt", "instructions", "tool_description", "tool_result", "tool_error")
    assert played.launch.raw["local"] and played.launch.raw["spool"], "no file was read"
    if played.sdk.has("history"):
        assert sent_together("answer", "later_prompt")
    if played.sdk.has("subagents"):
        assert sent_together("helper_task", "helper_instructions") and sent_together("helper_answer")
    if played.sdk.has("compaction"):
        assert sent_together("summary", "instructions")
