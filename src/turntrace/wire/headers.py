"""What gateways and Bedrock say of a call's cost in their response headers."""

import re
from collections.abc import Mapping

from turntrace.model.calls import Reply
from turntrace.wire.decoding import Decoder, Dollars
from turntrace.wire.normalize import tier_of

_COST = "x-litellm-response-cost"
_TIERS = ("x-amzn-bedrock-service-tier", "x-amzn-bedrock-performanceconfig-latency")
# Cloudflare, Helicone, Portkey, OpenRouter, Braintrust and Kong each name this header in their own way.
_CACHE_STATUS = re.compile(r"(?!.*(prompt|prefix|kv)).*cached?(-status)?")
_HIT = re.compile(r"(?i)\s*(semantic )?hit\b")
_ONLY_ON_A_HIT = "x-litellm-cache-key"
_read_dollars: Decoder[Dollars] = Decoder(Dollars)


def note_headers(reply: Reply, headers: Mapping[str, str]) -> None:
    for key, value in headers.items():
        name = key.lower()
        if "cache" in name:
            if name == _ONLY_ON_A_HIT or (_HIT.match(value) and _CACHE_STATUS.fullmatch(name)):
                reply.gateway_cached = True
        elif name == _COST:
            # LiteLLM says zero of a stream, whose cost it does not know yet, and of a model it cannot price.
            reply.cost = _read_dollars(value.encode(errors="replace")) or reply.cost
        elif name in _TIERS:
            reply.service_tier = reply.service_tier or tier_of(value)
