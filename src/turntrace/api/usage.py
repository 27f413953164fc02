"""`turntrace.record_usage`: model use that no adapter sees."""

from turntrace.api.checks import is_number, is_recording
from turntrace.model.calls import Reply, Request, Usage, unstated
from turntrace.recording import ending, spans
from turntrace.records import Generation
from turntrace.util.diagnostics import guard, warn_once


def record_usage(
    model: str | None = None,
    *,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    cache_read_tokens: int | None = None,
    cache_write_tokens: int | None = None,
    reasoning_tokens: int | None = None,
    cost: float | None = None,
    provider: str | None = None,
) -> None:
    """Record model use that turntrace cannot see, such as a tool's own, under the current span.

    As on the span, `input_tokens` includes the cached ones and `output_tokens` the reasoning ones.
    A `cost` in USD, zero too, counts as provided.
    """
    counts = (input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens)
    with guard("recording usage"):
        if not is_recording():
            return
        if not all(each is None or (is_number(each) and each >= 0) for each in (*counts, cost)):
            warn_once("record_usage takes numbers of zero or more, so the call is ignored")
            return
        usage = None
        if any(count is not None for count in counts):
            total_in, output, read, written, reasoning = (int(count or 0) for count in counts)
            usage = Usage(
                input=max(0, total_in - read - written),
                cache_read=read,
                cache_write=written,
                output=reasoning if output_tokens is None else output,
                reasoning=reasoning if output_tokens is None else min(reasoning, output),
                unstated=unstated(input_tokens, output_tokens),
            )
        reply = Reply(usage=usage, cost=None if cost is None else float(cost), complete=True)
        request = Request(model=model and str(model))
        ending.end(spans.start(Generation(provider=provider and str(provider), request=request, reply=reply)))
