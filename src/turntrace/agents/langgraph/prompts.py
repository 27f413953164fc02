"""Links a model call to the Langfuse prompt that its template's `langfuse_prompt` metadata names."""

from collections import deque
from typing import Any

from msgspec import Struct

from turntrace.adapter import BoundedDict, Call, observe
from turntrace.agents.langgraph.configs import ambient_config
from turntrace.agents.reading import field
from turntrace.model.propagation import PromptLink, prompt_link

MAX_WAITING_PROMPTS = 256


class _Rendered(Struct):
    link: PromptLink | None  # None once a model call has taken it.


# A rendered template waits here for its call, under its text and under the runnable that holds it.
_waiting: BoundedDict[object, deque[_Rendered]] = BoundedDict(2 * MAX_WAITING_PROMPTS)


def take_link(call: Call) -> PromptLink | None:
    """Return the link of the template that wrote this call's messages, or else of one just before it."""
    if not _waiting:
        return None
    for key in _keys(call, call.arg("messages") or call.arg("input")):
        waiting: list[_Rendered] = [*_waiting.get(key, ())]
        for rendered in reversed(waiting):
            link, rendered.link = rendered.link, None
            if link is not None:
                return link
    return None


def _managed_prompt(template: Call) -> Any:
    holders = (template.instance, template.arg("config"))
    return next(filter(None, (field(field(each, "metadata"), "langfuse_prompt") for each in holders)), None)


def _remember(template: Call, value: Any) -> None:
    rendered = _Rendered(prompt_link(_managed_prompt(template)))
    for key in _keys(template, value):
        waiting = _waiting[key] = _waiting.get(key) or deque(maxlen=MAX_WAITING_PROMPTS)
        waiting.append(rendered)


def _keys(call: Call, given: Any) -> list[object]:
    messages = given.to_messages() if hasattr(given, "to_messages") else given
    text = isinstance(messages, list) and hash(tuple(str(field(each, "content")) for each in messages))
    configs = (call.arg("config"), ambient_config())
    managers = (call.arg("run_manager"), *(field(each, "callbacks") for each in configs))
    parent = next((each.parent_run_id for each in managers if hasattr(each, "parent_run_id")), None)
    return [key for key in (text, parent) if key]


PROMPT_PATCHES = [
    observe(
        "langchain_core.prompts.base:BasePromptTemplate.invoke,ainvoke",
        _remember,
        when=_managed_prompt,
        opaque=True,
    )
]
