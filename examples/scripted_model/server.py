"""Routes each request to its wire format, and plays the reply at the scripted pace."""

import gzip
import time
import zlib
from dataclasses import replace

from . import anthropic_messages, gemini, openai_chat, openai_responses
from .loopback import LoopbackServer
from .script import Reply, Request, to_json

_ROUTES = {
    "/chat/completions": ("openai.chat", openai_chat),
    "/responses": ("openai.responses", openai_responses),
    "/responses/compact": ("openai.compact", openai_responses),
    "/messages": ("anthropic.messages", anthropic_messages),
    ":generateContent": ("gemini", gemini),
    ":streamGenerateContent": ("gemini", gemini),
}


class ScriptedModel(LoopbackServer):
    """`script` is a list of replies, used up in order, or a function from a `Request` to a reply.

    A reply is a `Reply` or just its text. With no script, every request gets "Hello there.".
    """

    def __init__(self, script=None, **options):
        self.script = script
        self.requests = []
        super().__init__(**options)

    @property
    def usages(self):
        """The usage that was handed out, call by call."""
        return [request.usage for request in self.requests if request.usage]

    def handle(self, exchange):
        if exchange.route.endswith("/count_tokens"):
            return exchange.answer(200, b'{"input_tokens":100}')
        api, wire = next((to for end, to in _ROUTES.items() if exchange.route.endswith(end)), (None, None))
        if wire is None or exchange.command != "POST":
            return exchange.answer(404, b'{"error":{"message":"no such route"}}')
        request = Request(api, exchange.path, exchange.request_headers, exchange.body)
        reply = self._choose(request, wire)
        headers = {"x-request-id": request.id, "request-id": request.id, **reply.headers}
        if reply.gzip:
            headers["content-encoding"] = "gzip"
        if request.stream and reply.status < 400 and reply.body is None:
            return self._stream(exchange, reply, headers, wire.frames(request, reply))
        value = wire.error(reply) if reply.status >= 400 else wire.whole(request, reply)
        return self._plain(exchange, reply, headers, to_json(value).encode())

    def _choose(self, request, wire):
        script = self.script
        reply = script(request) if callable(script) else "Hello there."
        with self.changed:
            if isinstance(script, list):
                reply = script.pop(0) if script else Reply("The script has run out.", status=400)
            reply = Reply(reply) if isinstance(reply, str) else reply
            number = len(self.requests) + 1
            calls = [
                replace(call, id=call.id or f"call_{number}_{index}")
                for index, call in enumerate(reply.tool_calls)
            ]
            request.id = request.id or f"{wire.ID_PREFIX}{number}"
            request.reply = reply = replace(reply, model=reply.model or request.model, tool_calls=calls)
            asked = (request.json.get("stream_options") or {}).get("include_usage")
            if reply.status < 400 and (asked or not request.stream or wire is not openai_chat):
                request.usage = reply.usage
            self.requests.append(request)
            self.changed.notify_all()
        return reply

    def _plain(self, exchange, reply, headers, body):
        self._hold(reply)
        time.sleep(reply.delay)
        body = body if reply.body is None else reply.body
        body = gzip.compress(body) if reply.gzip else body
        if reply.cut_after is not None:
            headers["content-length"], body, exchange.close_connection = (
                len(body),
                body[: len(body) // 2],
                True,
            )
        exchange.answer(reply.status, body, headers)

    def _stream(self, exchange, reply, headers, frames):
        packer = zlib.compressobj(wbits=31) if reply.gzip else None
        exchange.begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked", **headers})
        sent = 0
        for frame in frames:
            if sent == reply.cut_after and (sent or frame.content):
                exchange.close_connection = True
                return
            if sent == reply.hang_after and (sent or frame.content):
                self._hold(reply)
            if frame.content:
                if pause := (reply.gap if sent else reply.delay):
                    time.sleep(pause)
                sent += 1
            data = frame.encode()
            exchange.wfile.write(
                _chunk(packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH) if packer else data)
            )
        exchange.wfile.write((_chunk(packer.flush()) if packer else b"") + _chunk(b""))

    def _hold(self, reply):
        if reply.hang:
            self.hang(None if reply.hang is True else reply.hang)


def _chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)
