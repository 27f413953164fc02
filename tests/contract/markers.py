"""A conversation with a distinct marker in each kind of content, and the settings to play it under."""

import contextlib
import zlib
from dataclasses import dataclass

from .stage import answer, delegate, refuse, use

FLAGS = ("inputs", "outputs", "thinking", "tool_io", "system_prompt", "errors")
EVERYTHING = frozenset((*FLAGS, "cwd"))
PRESETS = {
    "metadata-only": frozenset(),
    "prompts-only": frozenset({"inputs"}),
    "conversations": frozenset({"inputs", "outputs", "thinking"}),
    "full-debug": EVERYTHING,
}
DESTINATIONS = ("otlp", "langfuse", "local")


@dataclass
class Marker:
    needs: set  # It shows if all these kinds are allowed,
    may_show_with: str = ""  # is free to with this one, and otherwise does not show.
    features: tuple = ()  # Without these it is not planted, or cannot be seen.


MARKERS = {
    "prompt": Marker({"inputs"}),
    "later_prompt": Marker({"inputs"}),
    "answer": Marker({"outputs"}),
    "later_answer": Marker({"outputs"}),
    "thinking": Marker({"thinking"}),
    "instructions": Marker({"system_prompt"}, features=("wire",)),
    "tool_description": Marker({"system_prompt"}, features=("wire",)),
    "tool_arguments": Marker({"tool_io"}),
    "tool_result": Marker({"tool_io"}),
    # The model is told of a failure in the tool's result.
    "tool_error": Marker({"errors", "tool_io"}, "errors tool_io"),
    "model_error": Marker({"errors"}),
    # Everything under a tool is tool I/O.
    "helper_task": Marker({"tool_io"}, features=("subagents",)),
    "helper_answer": Marker({"tool_io"}, features=("subagents",)),
    "helper_instructions": Marker({"tool_io", "system_prompt"}, "tool_io", ("subagents", "wire")),
    "helper_thinking": Marker({"tool_io", "thinking"}, "tool_io", ("subagents",)),
    # A summary may retell anything.
    "summary": Marker(EVERYTHING, features=("compaction",)),
}


@dataclass
class Round:
    settings: dict
    allowed: dict  # The kinds of content, by destination.


def _rounds():
    presets = list(PRESETS)
    # The presets rotate, so that each destination has each one while the others have different ones.
    for turn, preset in enumerate(presets):
        chosen = {name: presets[(turn + offset) % len(presets)] for offset, name in enumerate(DESTINATIONS)}
        settings = {f"{name}_privacy": each for name, each in chosen.items()}
        allowed = {name: PRESETS[each] for name, each in chosen.items()}
        yield f"otlp_{preset.replace('-', '_')}", Round(settings, allowed)
    for flag in FLAGS:
        yield f"only_{flag}", Round({f"capture_{flag}": True}, dict.fromkeys(DESTINATIONS, frozenset({flag})))
    settings = {"privacy": "full-debug", "capture_tool_io": False, "capture_raw": True}
    yield "raw_without_tool_io", Round(settings, dict.fromkeys(DESTINATIONS, EVERYTHING - {"tool_io"}))


ROUNDS = dict(_rounds())


def markers_of(scenario):
    """Each is one word, so that it stays whole in a stream, and none is part of another."""
    return {name: f"zq{name.replace('_', '')}{zlib.crc32(scenario.encode()) % 9973}qz" for name in MARKERS}


async def converse(stage):
    marker = markers_of(stage.name)

    def lookup(city: str) -> str:
        return f"Sunny {marker['tool_result']}"

    def broken(city: str) -> str:
        raise ConnectionError(f"Down {marker['tool_error']}")

    for tool in (lookup, broken):
        tool.__doc__ = f"Finds the weather {marker['tool_description']}.\n\nArgs:\n    city: Where.\n"

    moves = [
        use("lookup", city=marker["tool_arguments"], thinking=f"Hmm {marker['thinking']}"),
        use("broken"),
    ]
    helper = None
    if "subagents" not in stage.lacks:
        reply = answer(f"Found {marker['helper_answer']}", thinking=f"Hmm {marker['helper_thinking']}")
        helper = stage.agent(reply, name="helper", secret=marker["helper_instructions"])
        moves.append(delegate(helper, f"Find {marker['helper_task']}"))
    moves += [answer(f"First {marker['answer']}"), answer(f"Second {marker['later_answer']}"), answer("Bye.")]
    agent = stage.agent(*moves, secret=marker["instructions"], tools=[lookup, broken], helper=helper)
    agent.session = f"chat-{stage.name}"
    stage.summary = f"So far {marker['summary']}"
    prompts = [f"Tell me {marker['prompt']}", f"And then {marker['later_prompt']}", "Thanks."]
    answers = await stage.call("converse", agent, prompts)
    with contextlib.suppress(Exception):
        await stage.run(stage.agent(refuse(f"Refused {marker['model_error']}")))
    return answers
