"""What the formats' requests share: the model, the settings, the user and the parts of a prompt."""

import re
from functools import cache
from typing import Any

from turntrace.model.calls import ForcedTool, Request
from turntrace.wire.decoding import Count, Number, Shape, Whole, Word

_NAMED_IN_PATH = re.compile(r"/(?:deployments|(?:serving-)?endpoints)/([^/:]+)|/models/([^/:]+):")
# Each setting's GenAI name, and the fields that hold it. Under no name stand those that group others.
_SETTINGS = {
    **{name: name for name in ("temperature", "top_p", "frequency_penalty", "presence_penalty", "seed")},
    "top_k": "top_k top_n",
    "max_tokens": "max_tokens max_output_tokens max_completion_tokens max_gen_len num_predict",
    "choice.count": "n candidate_count",
    "reasoning.level": "effort reasoning_effort thinking_level",
    "reasoning.budget_tokens": "budget_tokens thinking_budget",
    "service_tier": "service_tier",
    "dimensions": "dimensions",
    "image.size": "size",
    "image.quality": "quality",
    "stop": "stop stop_sequences",
    "": "options parameters reasoning thinking "
    "generation_config inference_config output_config thinking_config",
}


class SettingGroup(Shape):
    """Settings that a body nests, such as its `generationConfig`. Google accepts each in either case."""

    temperature: Number = None
    top_p: Number = None
    topP: Number = None
    top_k: Whole | Number = None
    topK: Whole | Number = None
    max_output_tokens: Count = None
    maxOutputTokens: Count = None
    maxTokens: Count = None  # Bedrock
    num_predict: Whole = None  # Ollama
    candidate_count: Count = None
    candidateCount: Count = None
    presence_penalty: Number = None
    presencePenalty: Number = None
    frequency_penalty: Number = None
    frequencyPenalty: Number = None
    seed: Whole = None
    stop: list[str] | str | None = None
    stop_sequences: list[str] | None = None
    stopSequences: list[str] | None = None
    thinking_level: Word = None
    thinkingLevel: Word = None
    thinking_budget: Whole = None
    thinkingBudget: Whole = None
    thinking_config: "SettingGroup | None" = None
    thinkingConfig: "SettingGroup | None" = None


class _Metadata(Shape):
    user_id: str | int | None = None


class ToolChoice(Shape):
    type: str | None = None
    name: str | None = None
    mode: str | None = None  # Of `allowed_tools`


class CommonBody(Shape):
    """The fields that most formats spell alike. A format's `Body` adds its own."""

    model: str | None = None
    stream: bool | None = None
    temperature: Number = None
    top_p: Number = None
    top_k: Whole = None
    max_tokens: Whole = None
    seed: Whole = None
    n: Count = None
    service_tier: Word = None
    stop: list[str] | str | None = None
    stop_sequences: list[str] | None = None
    tool_choice: ToolChoice | str | None = None
    user: str | None = None
    safety_identifier: str | None = None
    metadata: _Metadata | None = None

    def model_at(self, path: str) -> str | None:
        """Return the body's model, or else the model, deployment or endpoint that the path names."""
        found = None if self.model else _NAMED_IN_PATH.search(path)
        return found[1] or found[2] if found else self.model or None

    def complete(self, request: Request, path: str) -> None:
        """Add what these fields and the settings say to what the format's own parser has found."""
        settings = _settings_in(self)
        if settings.get("choice.count") == 1:
            del settings["choice.count"]
        if settings.get("max_tokens", 0) < 0:  # To local servers, this means no limit.
            del settings["max_tokens"]
        stop = settings.pop("stop", None)  # These are content.
        request.stop_sequences = [stop] if isinstance(stop, str) else stop
        request.parameters |= settings
        request.model = request.model or self.model_at(path)
        request.stream = request.stream or bool(self.stream)
        request.forced_tool = forced_by(self.tool_choice) or request.forced_tool
        request.offers_tools = request.prompt is not None and request.prompt.tools is not None
        user_id = self.metadata.user_id if self.metadata else None
        request.user = self.user or self.safety_identifier or (None if user_id is None else str(user_id))


def _settings_in(shape: Shape) -> dict[str, Any]:
    """Return the settings of a shape and its groups. Where two fields hold one, the later field counts."""
    found: dict[str, Any] = {}
    for field, name in _setting_fields(type(shape)):
        if (value := getattr(shape, field)) is not None:
            found |= {name: value} if name else _settings_in(value)
    return found


@cache
def _setting_fields(kind: type[Shape]) -> list[tuple[str, str]]:
    names = {field: name for name, fields in _SETTINGS.items() for field in fields.split()}
    in_snake_case = {field: re.sub("(?=[A-Z])", "_", field).lower() for field in kind.__struct_fields__}
    return [(field, names[plain]) for field, plain in in_snake_case.items() if plain in names]


def forced_by(choice: ToolChoice | str | None) -> ForcedTool | None:
    """Read a `tool_choice`, in OpenAI's words, Anthropic's or Cohere's."""
    if isinstance(choice, ToolChoice):
        if choice.name or choice.type in ("function", "custom"):
            return "named"
        choice = choice.mode or choice.type
    return "any" if choice in ("required", "any", "REQUIRED") else None


def output_type(form: str | None, modalities: list[str] | None = None) -> str | None:
    """Name the output that a request asks for. `form` is such as `json_schema` or `text/plain`."""
    if modalities:
        wanted = {each.lower() for each in modalities}
        if "audio" in wanted or "image" in wanted:
            return "speech" if "audio" in wanted else "image"
    if not form:
        return None
    return "json" if "json" in form else "text" if form.startswith("text") else None


def model_in(path: str) -> str | None:
    """Return the model that a Google or Bedrock path names. A Bedrock ARN has slashes and colons in it."""
    if "/model/" in path:
        return path.partition("/model/")[2].rpartition("/")[0] or None
    return path.rpartition(":")[0].rpartition("/")[2] or None
