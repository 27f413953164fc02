import httpx
import pytest

import turntrace
from tests.transports.server import Server, plain


@pytest.mark.parametrize("privacy", ["prompts-only", "conversations", "full-debug"])
def test_text_sent_for_embedding_is_no_prompt(privacy):
    with Server() as server, turntrace.capture(privacy=privacy) as captured:
        server.will(plain({"data": [], "usage": {"prompt_tokens": 7, "total_tokens": 7}}))
        httpx.post(f"{server.url}/v1/embeddings", json={"model": "m", "input": ["zqdocument"]})
    (span,) = captured.spans
    assert ("zqdocument" in str(span.attributes)) == (privacy == "full-debug")
