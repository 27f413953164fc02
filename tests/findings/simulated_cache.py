"""A provider's prompt cache, for a scripted model, and conversations in each wire format."""

import json

import httpx

from tests.support import Reply, Usage

FORMATS = ("anthropic", "chat", "responses", "gemini", "bedrock")
MODELS = {
    "anthropic": "claude-sonnet-4-5",
    "chat": "gpt-4.1",
    "responses": "gpt-4.1",
    "gemini": "gemini-2.5-flash",
    "bedrock": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
}
MARKER = {"cache_control": {"type": "ephemeral"}}


def prose(seed, tokens):
    """About `tokens` tokens that share no pair of words with another seed's."""
    return " ".join(f"{seed}{number}" for number in range(tokens))[: tokens * 4]


class SimulatedCache:
    """A script for `ScriptedModel`. A token is four bytes, and each key and model has its own cache."""

    def __init__(self):
        self.entries = set()
        self.answer = lambda request: Reply("Noted.")

    def __call__(self, request):
        reply = self.answer(request)
        key = request.headers.get("x-api-key") or request.headers.get("authorization")
        reply.usage = self.usage(request.api, request.json, (key, request.model))
        return reply

    def usage(self, api, body, account):
        opt_in = api in ("anthropic.messages", "bedrock")
        text, marks, ends = "", [], []
        for block in _blocks(body):
            marked = isinstance(block, dict) and ("cache_control" in block or "cachePoint" in block)
            if marked:
                block = {key: value for key, value in block.items() if not key.startswith("cache")}
            text += json.dumps(block) if block else ""
            ends.append(len(text))
            marks += [len(text)] * marked
        if opt_in:
            marks += ends[-1:] * ("cache_control" in body)
            ends = [end for end in ends if end <= max(marks, default=0)]
        else:
            step = 4 if api == "gemini" else 128 * 4
            marks = ends = range(1024 * 4, len(text) + 1, step)
        known = [end for end in reversed(ends) if (account, hash(text[:end])) in self.entries]
        read = max(known, default=0) // 4
        self.entries |= {(account, hash(text[:end])) for end in marks}
        written = max(0, max(marks, default=0) // 4 - read) if opt_in else 0
        return Usage(input=len(text) // 4 - read - written, cache_read=read, cache_write=written)


def _blocks(body):
    yield {"key": body["prompt_cache_key"]} if "prompt_cache_key" in body else {}
    yield from body.get("tools") or body.get("toolConfig", {}).get("tools", ())
    yield from _listed(body.get("system") or body.get("instructions") or body.get("systemInstruction"))
    yield body.get("thinking")
    for message in body.get("messages") or body.get("input") or body["contents"]:
        yield message.get("role")
        yield from _listed(message.get("content") or message)


def _listed(value):
    if isinstance(value, str):
        return [{"type": "text", "text": value}]
    return value if isinstance(value, list) else [value]


class Conversation:
    """Sends its tools, system prompt and history in one format. A marker follows the newest message."""

    def __init__(self, form, model, cache, seed="rule"):
        self.form, self._server, self._cache = form, model, cache
        self.model, self.key, self.marks, self.settings = MODELS[form], "key-1", True, {}
        self.tools = [
            {"name": name, "description": prose(name, 200), "schema": {"type": "object", "properties": {}}}
            for name in ("search", "fetch", "save")
        ]
        self.system = prose(seed, 5000)
        self.history = []
        self.usages = []

    def ask(self, text=None, times=1):
        for _ in range(times):
            self.history.append(("user", text or prose(f"q{id(self)}x{len(self.usages)}x", 1500)))
            self.send()
            self.history.append(("assistant", f"Answer {len(self.usages)}."))
        return self

    def send(self):
        path, body = getattr(self, f"_{self.form}")()
        body |= self.settings
        transport = httpx.MockTransport(self._converse) if self.form == "bedrock" else None
        with httpx.Client(transport=transport, verify=False, headers={"x-api-key": self.key}) as client:
            client.post(self._server.url + path, json=body).raise_for_status()
        if transport is None:
            self.usages.append(self._server.usages[-1])

    def _converse(self, request):
        """The scripted model does not speak Bedrock."""
        usage = self._cache.usage("bedrock", json.loads(request.content), (self.key, self.model))
        self.usages.append(usage)
        counts = {"inputTokens": usage.input, "outputTokens": usage.output}
        counts |= {"cacheReadInputTokens": usage.cache_read, "cacheWriteInputTokens": usage.cache_write}
        message = {"role": "assistant", "content": [{"text": "Noted."}]}
        return httpx.Response(
            200, json={"output": {"message": message}, "stopReason": "end_turn", "usage": counts}
        )

    def _tools(self, schema_key):
        return [
            {"name": t["name"], "description": t["description"], schema_key: t["schema"]} for t in self.tools
        ]

    def _messages(self):
        return [{"role": role, "content": text} for role, text in self.history]

    def _anthropic(self):
        messages = self._messages()
        if self.marks:
            messages[-1]["content"] = [{"type": "text", "text": messages[-1]["content"], **MARKER}]
        system = [{"type": "text", "text": self.system, **(MARKER if self.marks else {})}]
        tools = self._tools("input_schema")
        return "/v1/messages", {"model": self.model, "messages": messages, "system": system, "tools": tools}

    def _chat(self):
        tools = [{"type": "function", "function": each} for each in self._tools("parameters")]
        messages = [{"role": "system", "content": self.system}, *self._messages()]
        return "/v1/chat/completions", {"model": self.model, "messages": messages, "tools": tools}

    def _responses(self):
        tools = [{"type": "function", **each} for each in self._tools("parameters")]
        body = {"model": self.model, "input": self._messages(), "instructions": self.system, "tools": tools}
        return "/v1/responses", body

    def _gemini(self):
        return f"/v1beta/models/{self.model}:generateContent", {
            "contents": [
                {"parts": [{"text": text}], "role": role.replace("assistant", "model")}
                for role, text in self.history
            ],
            "systemInstruction": {"parts": [{"text": self.system}]},
            "tools": [{"functionDeclarations": self._tools("parameters")}],
        }

    def _bedrock(self):
        marker = [{"cachePoint": {"type": "default"}}] * self.marks
        messages = [{"role": role, "content": [{"text": text}]} for role, text in self.history]
        messages[-1]["content"] += marker
        return f"/model/{self.model}/converse", {
            "messages": messages,
            "system": [{"text": self.system}, *marker],
            "toolConfig": {"tools": [{"toolSpec": each} for each in self._tools("inputSchema")]},
        }
