"""The real clients, by the sample that each one reads."""

import inspect
import ssl

import anthropic
import openai

from tests.wire.samples import ANTHROPIC, CHAT, RESPONSES

SAMPLES = {"chat": CHAT, "responses": RESPONSES, "anthropic": ANTHROPIC}
# Loading the system's certificates is most of the time that a client takes to build.
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def client_for(sample, server, is_async=False, **options):
    sdk, url = (anthropic, server.url) if sample is ANTHROPIC else (openai, f"{server.url}/v1")
    prefix = "Async" if is_async else ""
    http = getattr(sdk, f"Default{prefix}HttpxClient")(verify=NO_CERTIFICATES)
    kind = getattr(sdk, prefix + ("Anthropic" if sample is ANTHROPIC else "OpenAI"))
    return kind(**{"base_url": url, "api_key": "test", "max_retries": 0, "http_client": http, **options})


def resource_for(sample, server, is_async=False, **options):
    client = client_for(sample, server, is_async, **options)
    return (
        client.messages
        if sample is ANTHROPIC
        else client.chat.completions
        if sample is CHAT
        else client.responses
    )


async def result(value):
    """Lets one test body serve a sync client and an async one."""
    return await value if inspect.isawaitable(value) else value


async def drained(stream):
    return [item async for item in stream] if hasattr(stream, "__aiter__") else list(stream)


async def first(stream):
    return await anext(stream) if hasattr(stream, "__anext__") else next(stream)
