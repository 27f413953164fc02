"""Reads a model call's bytes into its request and reply, and decides how it went."""

from turntrace import wire
from turntrace.calls import Reply, Request
from turntrace.records import Generation
from turntrace.settings.model import Settings


def feed(generation: Generation, chunks: list[bytes], times: list[int], settings: Settings) -> None:
    if generation.request is None and generation.request_body is not None and not generation.silent:
        generation.request = wire.read_request(generation.api, generation.path, generation.request_body)
        # Other services have these paths too. Silencing the record also stops the tap from buffering.
        generation.silent = generation.request is None
    if generation.silent or not chunks:
        return
    if generation.reader is None:
        generation.reader = wire.reply_reader(
            generation.api, generation.content_type, generation.status_code, bool(settings.captured)
        )
    generation.reader.feed(chunks, times)


def finish(generation: Generation, settings: Settings) -> None:
    chunks, times = generation.chunks, generation.times
    if generation.decompress is not None:
        chunks, times = generation.decompress(chunks, times)
    feed(generation, chunks, times, settings)
    if generation.reader is not None and not generation.silent:
        generation.reply = generation.reader.finish()
    generation.request = generation.request or Request()
    generation.reply = reply = generation.reply or Reply()
    _judge(generation, reply)


def let_go(generation: Generation) -> None:
    """Its run keeps the record as a parent for tools, so it must not keep the payloads."""
    generation.request = generation.reply = generation.request_body = generation.reader = None
    generation.chunks, generation.times = [], []


def _judge(generation: Generation, reply: Reply) -> None:
    status = generation.status_code
    if status >= 300 or reply.error_type:
        error_type = generation.error_type or reply.error_type or str(status)
        generation.fail(error_type, reply.error_text or generation.error_text)
    elif reply.complete and generation.outcome in ("cancelled", "incomplete"):
        # Clients close a stream at its last event, before the body has run out.
        generation.outcome, generation.terminated_by = "ok", None
    elif status and not reply.complete:
        generation.outcome = generation.outcome or "incomplete"
