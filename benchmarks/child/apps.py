"""The apps. Each takes the model's URL and returns one operation."""

import itertools
import random
import time

from benchmarks.child.script import ANTHROPIC_MODEL, INSTRUCTIONS, OPENAI_MODEL, PROMPT

_SAMPLE = (
    "the of and to in is that for it with as was on be by this are from or have order parcel invoice "
    "customer refund warehouse delivery address payment schedule because however function returns value "
    'self.items[0] {"id": 42} café naïve src/orders/views.py https://example.com/docs 2,048 (see below).\n'
)
_WORDS = _SAMPLE.split(" ")
_random = random.Random(1)
_orders = itertools.count(1000)
# Event-loop delays in seconds, from the apps that watch for them.
lags = []


def prose(size):
    """About `size` characters, different at each call and the same in each process."""
    return " ".join(_random.choices(_WORDS, k=size // 7 + 1))


def _conversation(messages, size):
    return [{"role": ("user", "assistant")[n % 2], "content": prose(size)} for n in range(messages)]


def _tool(name):
    schema = {"type": "object", "properties": {"order": {"type": "string", "description": prose(80)}}}
    return {"type": "function", "function": {"name": name, "description": prose(200), "parameters": schema}}


def _chat(url):
    from openai import OpenAI

    completions = OpenAI(base_url=f"{url}/v1").chat.completions
    return lambda messages, **options: completions.create(model=OPENAI_MODEL, messages=messages, **options)


_SYSTEM = {"role": "system", "content": INSTRUCTIONS}
_QUESTION = {"role": "user", "content": PROMPT}
_STREAMED = {"stream": True, "stream_options": {"include_usage": True}}


def _short():
    """The question is new each time, as a user's is."""
    question = {"role": "user", "content": f"{PROMPT} It is order {next(_orders)}."}
    return [_SYSTEM, {"role": "assistant", "content": "How can I help?"}, question]


def call(url):
    chat = _chat(url)
    return lambda: chat(_short()).choices[0].message.content


def calls(url, times):
    one = call(url)
    return lambda: [one() for _ in range(times)][-1]


def history(url):
    chat, tools = _chat(url), [_tool(f"tool_{n}") for n in range(15)]
    messages = [_SYSTEM, *_conversation(100, 2000)]

    def turn():
        messages.append({"role": "user", "content": f"{PROMPT} {prose(200)}"})
        answer = chat(list(messages), tools=tools).choices[0].message.content
        messages.append({"role": "assistant", "content": prose(200)})
        return answer

    return turn


def unseen(url, messages, size):
    """Every message is new at each call, so nothing that a tracer remembers can help it."""
    chat, texts = _chat(url), _conversation(messages, size)

    def ask():
        salt = _random.random()
        fresh = [each | {"content": f"{salt} {each['content']}"} for each in texts]
        return chat([*fresh, _QUESTION]).choices[0].message.content

    return ask


def stream(url):
    chat = _chat(url)
    return lambda: "".join(
        chunk.choices[0].delta.content or "" for chunk in chat(_short(), **_STREAMED) if chunk.choices
    )


def anthropic_stream(url):
    from anthropic import Anthropic

    client = Anthropic(base_url=url)

    def ask():
        events = client.messages.create(
            model=ANTHROPIC_MODEL, max_tokens=1024, system=INSTRUCTIONS, messages=_short()[2:], stream=True
        )
        return "".join(event.delta.text for event in events if event.type == "content_block_delta")

    return ask


def concurrent_streams(url, streams):
    import asyncio

    import httpx2
    from openai import AsyncOpenAI

    # A pool for each stream: one shared pool spends time quadratic in its size, which would drown the rest.
    clients = [
        AsyncOpenAI(base_url=f"{url}/v1", http_client=httpx2.AsyncClient(verify=False, timeout=600))
        for _ in range(streams)
    ]

    async def read(number, client):
        await asyncio.sleep(number * 0.004)  # All at once, the starts alone would stall the loop.
        chunks = await client.chat.completions.create(model=OPENAI_MODEL, messages=_short(), **_STREAMED)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks if chunk.choices])

    async def watch():
        while True:
            due = time.monotonic() + 0.01
            await asyncio.sleep(0.01)
            lags.append(time.monotonic() - due)

    async def read_all():
        watcher = asyncio.create_task(watch())
        answers = await asyncio.gather(*map(read, range(streams), clients))
        watcher.cancel()
        return answers[-1]

    return read_all


def wire(url, api, messages, streamed):
    """One request in the format `api`, with no client library, whose own cost would only add noise."""
    import httpx2

    turns = [*_conversation(messages, 1000), _QUESTION]
    contents = [
        {"role": each["role"].replace("assistant", "model"), "parts": [{"text": each["content"]}]}
        for each in turns
    ]
    method = "streamGenerateContent?alt=sse" if streamed else "generateContent"
    texts = [each["content"] for each in turns]
    path, body = {
        "completions": (
            "/v1/completions",
            {"model": OPENAI_MODEL, "prompt": "".join(reversed(texts)), "stream": streamed},
        ),
        "embeddings": ("/v1/embeddings", {"model": "text-embedding-3-small", "input": texts}),
        "chat": ("/v1/chat/completions", {"model": OPENAI_MODEL, "messages": turns, "stream": streamed}),
        "responses": ("/v1/responses", {"model": OPENAI_MODEL, "input": turns, "stream": streamed}),
        "anthropic": ("/v1/messages", {"model": ANTHROPIC_MODEL, "messages": turns, "stream": streamed}),
        "gemini": (f"/v1beta/models/gemini-2.5-flash:{method}", {"contents": contents}),
    }[api]
    client = httpx2.Client()

    def ask():
        with client.stream("POST", url + path, json=body) as response:
            return b"".join(response.iter_bytes()).decode()

    return ask


def bedrock(url, messages, streamed):
    import boto3

    keys = {"aws_access_key_id": "unused", "aws_secret_access_key": "unused"}
    client = boto3.client("bedrock-runtime", region_name="us-east-1", endpoint_url=url, **keys)
    turns = [*_conversation(messages, 1000), _QUESTION]
    request = {
        "modelId": "amazon.nova-lite-v1:0",
        "messages": [{"role": each["role"], "content": [{"text": each["content"]}]} for each in turns],
    }
    if streamed:
        return lambda: list(client.converse_stream(**request)["stream"])
    return lambda: client.converse(**request)


def other_request(url):
    """A POST that is no model call. It stays in memory, since a socket's noise exceeds what is measured."""
    import httpx2

    client = httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200, text="ok")))
    return lambda: client.post("http://127.0.0.1/api/orders", content=b"{}").text


def nothing(url):
    return lambda: ""
