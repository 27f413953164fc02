"""What a generation should say, read from a captured or an exported span."""

USAGE = "gen_ai.usage."


def tokens(span):
    """Uncached input, cache reads, cache writes and output; None if the span has no usage."""
    if f"{USAGE}input_tokens" not in span.attributes:
        return None
    names = ("input_tokens", "cache_read.input_tokens", "cache_write.input_tokens", "output_tokens")
    total, read, written, output = (span.attributes.get(USAGE + name, 0) for name in names)
    return total - read - written, read, written, output


def outcome(span):
    return span.attributes["turntrace.outcome"]


def generations(spans):
    return [span for span in spans if "turntrace.api" in span.attributes]


def the_call(captured):
    (span,) = generations(captured.spans)
    return span


def assert_whole(span, sample, streamed):
    usage = sample.usage
    assert (outcome(span), span.attributes["turntrace.api"]) == ("ok", sample.api)
    assert tokens(span) == (usage.input, usage.cache_read, usage.cache_write, usage.output)
    assert list(span.attributes["gen_ai.response.finish_reasons"]) == [sample.finish_reason]
    assert ("turntrace.time_to_first_token" in span.attributes) == streamed


def retries(span):
    return [event.attributes["error.type"] for event in span.events if event.name.endswith("retry")]
