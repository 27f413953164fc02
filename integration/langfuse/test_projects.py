"""Work under one client of Langfuse's SDK reaches no other client's project."""

from tests.support import Langfuse

APP = """
import asyncio, subprocess, sys, turntrace
from langfuse import Langfuse, observe

url, public_key, secret_key = sys.argv[1:]
usual, other = Langfuse(), Langfuse(public_key=public_key, secret_key=secret_key, base_url=url)

def call(model):
    turntrace.record_usage(model, input_tokens=1, output_tokens=1)

@observe
def handler(model):
    call(model)
    turntrace.score(model, 1, trace_id="ab" * 16)
    with turntrace.tool("spawn"):
        child = f"import turntrace; turntrace.record_usage('{model}-child', input_tokens=1)"
        subprocess.run([sys.executable, "-c", child], check=True)

@observe
async def stream(model):
    yield
    call(model)

async def read():
    async for _ in stream("b-stream", langfuse_public_key=public_key):
        pass

handler("a", langfuse_public_key="pk-lf-stand-in")
handler("b", langfuse_public_key=public_key)
asyncio.run(read())
with other.start_as_current_observation(name="by hand"):
    call("b-client")
observe(call)("unknown", langfuse_public_key="pk-lf-no-such-client")
call("plain")
"""


def test_each_project_gets_only_its_own_work(launch, langfuse):
    with Langfuse() as other:
        other.public_key = "pk-lf-other"
        launch(APP, langfuse, args=[other.url, other.public_key, other.secret_key])

    def seen(server):
        return {span.name.split()[1] for span in server.named("chat")}, [s["name"] for s in server.scores]

    assert seen(langfuse) == ({"a", "a-child", "plain"}, ["a"])
    assert seen(other) == ({"b", "b-stream", "b-client"}, ["b"])
