"""Our numbers beside a real model server's own: llama.cpp with SmolLM2-135M-Instruct."""

import json
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

from integration.servers import CACHE, eventually, free_port, install, serving

pytestmark = pytest.mark.timeout(1200)
APP = """
import json, time
import agents, anthropic, openai

seen = []
system = "You are a terse assistant who answers in one short sentence. " * 12
ask = [{"role": "user", "content": "Name a colour."}]

for _ in range(2):
    began, first = time.time(), None
    for chunk in openai.OpenAI().chat.completions.create(
        model="smol", messages=[{"role": "system", "content": system}, *ask], max_tokens=24,
        stream=True, stream_options={"include_usage": True},
    ):
        if first is None and chunk.choices and chunk.choices[0].delta.content:
            first = time.time()
    used = chunk.usage
    cached = used.prompt_tokens_details.cached_tokens
    seen.append([used.prompt_tokens, cached, used.completion_tokens, began, first])

began = time.time()
client = anthropic.Anthropic()
with client.messages.stream(model="smol", system=system, messages=ask, max_tokens=24) as stream:
    first = [time.time() for text in stream.text_stream if text][0]
    used = stream.get_final_message().usage
cached = used.cache_read_input_tokens
seen.append([used.input_tokens + cached, cached, used.output_tokens, began, first])

brief = agents.ModelSettings(max_tokens=24)
agent = agents.Agent(name="a", model="smol", instructions=system, model_settings=brief)
used = agents.Runner.run_sync(agent, "Name a colour.").context_wrapper.usage
seen.append([used.input_tokens, used.input_tokens_details.cached_tokens, used.output_tokens, None, None])
print(json.dumps(seen))
"""


@pytest.fixture
def llama(tmp_path):
    program, weights = CACHE / "llama.cpp/bin/llama-server", CACHE / "smollm2-135m.gguf"
    if not program.exists():
        install(
            "micromamba", "create", "-qy", "-p", program.parents[1], "-c", "conda-forge", "llama.cpp=*=cpu*"
        )
    if not weights.exists():
        install(sys.executable, Path(__file__).with_name("convert.py"), weights)
    port = free_port()
    options = [
        "--offline",
        "--no-webui",
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "-c",
        2048,
        "-np",
        1,
        "-t",
        1,
    ]
    with serving([program, "-m", weights, *options], port, tmp_path) as url:
        eventually(lambda: urlopen(f"{url}/health", timeout=60).read())
        yield url


def test_tokens_and_first_token_agree_with_the_server_and_the_app(llama, launch, otlp):
    keys = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], "unused")
    done = launch(APP, otlp, env={"OPENAI_BASE_URL": f"{llama}/v1", "ANTHROPIC_BASE_URL": llama, **keys})
    calls = sorted(otlp.named("chat"), key=lambda span: span.start_ns)
    seen = json.loads(done.stdout)
    assert all(cached > 100 for _, cached, *_ in seen[1:])
    for call, (*tokens, began, first) in zip(calls, seen, strict=True):
        names = ("input_tokens", "cache_read.input_tokens", "output_tokens")
        assert [call.get(f"gen_ai.usage.{name}", 0) for name in names] == tokens
        assert call["turntrace.cost.source"] == "unknown"
        if first is not None:
            ours = call.start_ns / 1e9 + call["turntrace.time_to_first_token"]
            print(f"first token: the app saw it {(first - ours) * 1000:.1f} ms after we did")
            assert began <= call.start_ns / 1e9 < ours <= first
    assert calls[-1].parent.name == "invoke_agent a"
