"""Where the content of an SDK's model calls comes from, which tells the privacy gate what kind it is."""

import re

from msgspec import Struct


class ContentOrigin(Struct, frozen=True, kw_only=True):
    """What holds for every run of an SDK. A run may narrow it, with its own fields of the same names."""

    # The SDK sends other content, such as tool results, as user text: only a run's `input` is the user's.
    mixed_roles: bool
    mixed_system: bool  # The SDK puts retrieved text or history in the system prompt.
    # Found in a reply that calls a tool by writing, as with ReAct or code. Such text is tool I/O too.
    written_calls: re.Pattern[str] | None = None
    # The model answers through a tool, so the tool calls and results in a model call hold answers.
    answers_in_tools: bool = False


# Each message holds only what its role says.
AS_LABELLED = ContentOrigin(mixed_roles=False, mixed_system=False)
