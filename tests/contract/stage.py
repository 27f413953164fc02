"""Inside the launched process: the model's side of a scenario, and calls into the app."""

import asyncio
import inspect
import itertools
import re
import threading
import zlib
from dataclasses import asdict, replace

from examples.scripted_model import Reply, Usage

from .app import Agent

PROMPT = "What is the weather in Oslo?"
ANSWER = "It is sunny in Oslo."
_RANDOM = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|127\.0\.0\.1:\d+")
_PART = re.compile(r"You play part (\w+)\.")


# A move is a function from the app and a request to the model's reply.
def answer(text=ANSWER, **options):
    return lambda app, request: replace(app.answer_reply(request, text), **options)


def use(*names, city="Oslo", **options):
    def move(app, request):
        calls = [app.tool_call(request, name, {"city": city}) for name in names]
        return replace(app.tool_reply(request, calls), **options)

    return move


def delegate(helper, task):
    return lambda app, request: app.tool_reply(request, [app.helper_call(request, helper, task)])


def hand_off(successor):
    return lambda app, request: app.tool_reply(request, [app.handoff_call(request, successor)])


def structured(value):
    return lambda app, request: app.structured_reply(request, value)


def refuse(message):
    return lambda app, request: Reply(message, status=400)


class Stage:
    """One scenario's agents, and a record of the requests that they made."""

    def __init__(self, name, app, lacks, parts):
        """`parts` is shared by all scenarios, as a run that was dropped may go on after its own."""
        self.name, self.app, self.lacks = name, app, lacks
        self.summary = "They spoke of the weather."
        self.requests = []
        self.notes = {}  # For the tests. Unlike the output, they may differ when untraced.
        self.over = threading.Event()
        self._parts = parts
        self._numbers = itertools.count()
        self._compactions = itertools.count()

    def agent(self, *moves, name="assistant", secret="", **fields):
        """An agent for which the model makes `moves` in turn, and then the last one again."""
        part = f"{self.name}_{next(self._numbers)}"
        self._parts[part] = (self, name, moves, itertools.count())
        return Agent(name, f"You play part {part}. {secret}".strip(), **fields)

    async def call(self, method, *args):
        function = getattr(self.app, method)
        if inspect.iscoroutinefunction(function):
            return await function(*args)
        return await asyncio.to_thread(function, *args)

    async def run(self, agent, prompt=PROMPT):
        return await self.call("run", agent, prompt)

    def stream(self, agent):
        events = self.app.stream(agent, PROMPT)
        return events if inspect.isasyncgen(events) else _from_thread(events)

    async def until(self, condition):
        while not condition():
            await asyncio.sleep(0.01)

    def reply_to(self, request):
        if aside := self.app.aside(request):
            return aside
        parts = _PART.findall(request.text)
        if not parts or request.api == "openai.compact" or self.app.is_compaction(request):
            key = f"{self.name}_summary_{next(self._compactions)}"
            return self._record(request, key, None, Reply(self.summary))
        # Where a request quotes several agents' instructions, its own were the first to be written.
        part = min(parts)
        stage, name, moves, turns = self._parts[part]
        turn = next(turns)
        reply = moves[min(turn, len(moves) - 1)](self.app, request)
        return stage._record(request, f"{part}_{turn}", name, reply)

    def _record(self, request, key, agent, reply):
        """Ids and usage follow from `key`, so that they are distinct, yet the same in each launch."""
        request.id = f"{'msg' if request.api == 'anthropic.messages' else 'resp'}_{key}"
        seed = zlib.crc32(key.encode())
        extra = {"cache_write": 30} if request.api == "anthropic.messages" else {"reasoning": 7}
        # An id with words in it would be left out, as a model's own writing.
        wordless = re.sub(r"[a-z]{1,2}", lambda pair: pair[0].title(), key)
        reply = replace(
            reply,
            usage=Usage(input=100 + seed % 800, output=20 + seed % 61, cache_read=64, **extra),
            tool_calls=[replace(call, id=f"call_{wordless}_{n}") for n, call in enumerate(reply.tool_calls)],
        )
        self.requests.append((key, agent, request))
        return reply

    def report(self):
        def steady(text):
            return self.app.steady(_RANDOM.sub("…", text))

        return [
            {
                "id": request.id,
                "agent": agent,
                "api": request.api,
                "model": request.model,
                "stream": request.stream,
                "path": request.path,
                "headers": {k: steady(v) for k, v in request.headers.items() if k != "content-length"},
                "body": steady(request.text),
                "usage": request.usage and asdict(request.usage),
                "answered": request.reply.status == 200 and not request.reply.hang,
                "tool_calls": [call.id for call in request.reply.tool_calls],
            }
            for _, agent, request in sorted(self.requests, key=lambda each: each[0])
        ]


async def _from_thread(events):
    over = object()
    try:
        while (event := await asyncio.to_thread(next, events, over)) is not over:
            yield event
    finally:
        await asyncio.to_thread(events.close)
