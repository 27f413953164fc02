"""What Langfuse's SDK passes on to nested work: environment, version, prompt link and experiment."""

from collections.abc import Mapping
from typing import Any

from turntrace.model import keys

Propagated = Mapping[str, str]  # By the SDK's own name for each fact.
PromptLink = Mapping[str, str | int]  # The same, for the facts in `PROMPT_KEYS`.

# The attribute that each fact becomes.
SPAN_KEYS = {
    "environment": keys.ENVIRONMENT,
    "release": keys.RELEASE,
    "version": "langfuse.version",
    "experiment_id": "langfuse.experiment.id",
    "experiment_name": "langfuse.experiment.name",
    "experiment_metadata": "langfuse.experiment.metadata",
    "experiment_dataset_id": "langfuse.experiment.dataset.id",
    "experiment_item_id": "langfuse.experiment.item.id",
    "experiment_item_metadata": "langfuse.experiment.item.metadata",
    "experiment_item_root_observation_id": "langfuse.experiment.item.root_observation_id",
}
PROMPT_KEYS = {
    "prompt_name": "langfuse.observation.prompt.name",
    "prompt_version": "langfuse.observation.prompt.version",
}


def prompt_link(prompt: Any) -> PromptLink | None:
    """Read Langfuse's prompt object, a mapping or `(name, version)`. Return None if it is none of them.

    A fallback prompt is no version that Langfuse has, so its link is blank, which hides any outer one.
    """
    fields = ("name", "version", "is_fallback")
    if isinstance(prompt, tuple | list):
        prompt = dict(zip(fields, prompt, strict=False))
    name, version, is_fallback = (
        prompt.get(key) if isinstance(prompt, Mapping) else getattr(prompt, key, None) for key in fields
    )
    if is_fallback:
        return dict.fromkeys(PROMPT_KEYS, "")
    digits = str(version).strip()
    if not (name and isinstance(name, str) and digits.isdecimal() and len(digits) < 10):
        return None
    return {"prompt_name": name, "prompt_version": int(digits)}


def link_in(propagated: Propagated) -> PromptLink | None:
    return prompt_link([propagated.get(name) for name in PROMPT_KEYS])


def is_observed(propagated: Propagated, trace_id: int) -> bool:
    """Return whether a span of Langfuse's SDK is the root of this trace."""
    return "trace_id" in propagated and propagated["trace_id"] == f"{trace_id:032x}"
