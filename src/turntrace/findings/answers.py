"""What a reply alone shows."""

from turntrace.model.calls import Reply, Request
from turntrace.model.findings import Code

# Every provider's finish reasons, in lower case.
_CODES: dict[str, Code] = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "truncated"),
    "model_context_window_exceeded": "truncated",
    **dict.fromkeys(("content_filter", "content_filtered", "guardrail_intervened", "refusal"), "refused"),
    **dict.fromkeys(("safety", "recitation", "blocklist", "prohibited_content", "spii"), "refused"),
    **dict.fromkeys(("image_safety", "image_recitation", "image_prohibited_content"), "refused"),
    **dict.fromkeys(("model_armor", "jailbreak"), "refused"),
}
_FILTER_ERRORS = ("content_filter", "content_policy_violation")


def reply_sums_passes(reply: Reply) -> bool:
    """Return whether the provider ran the model more than once, so that usage overstates the prompt."""
    return bool(reply.iterations or reply.provider_tools or (reply.usage and reply.usage.server_tools))


def stopped_by(request: Request, reply: Reply) -> Code | None:
    if reply.refused or reply.error_type in _FILTER_ERRORS:
        return "refused"
    for reason in reply.finish_reasons:
        code = _CODES.get(reason.lower())
        # A classifier, a ping or a cache warmer asks for one token on purpose.
        if code and not (code == "truncated" and request.parameters.get("max_tokens") in (0, 1)):
            return code
    return None
