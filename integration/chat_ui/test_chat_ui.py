"""One trace for each call of a Gradio handler and each run of a Streamlit script, on their real servers."""

import pytest
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

from integration.servers import free_port, wait_for_port
from tests.support import outline

# On a slow machine, a shorter interval could keep the root above a single call.
SETTINGS = {"TURNTRACE_FLUSH_INTERVAL": "100"}
ASK = """
import openai

def ask(name):
    return openai.OpenAI().responses.create(model=name, input="Hello").output_text
"""
GRADIO = """
import gradio as gr
from gradio_client import Client

def plain(text):
    return ask("first") + ask("second")

async def awaited(text):
    return ask("first") + ask("second")

def streamed(text):
    yield ask("first")
    yield ask("second")

async def both(text):
    yield ask("first")
    yield ask("second")

def chat(text, history):
    yield from streamed(text)

def single(text):
    return ask("single")

def batched(texts):
    return [[ask("batched") + ask("batched") for text in texts]]

with gr.Blocks() as app:
    box = gr.Textbox()
    for handler in (plain, awaited, streamed, both, single, batched):
        box.submit(handler, box, box, batch=handler is batched, concurrency_limit=2)
    gr.ChatInterface(chat, api_name="chat")
client = Client(app.launch(server_name="127.0.0.1", server_port=PORT, prevent_thread_lock=True)[1])
for name in ("plain", "awaited", "streamed", "both", "chat", "single", "batched"):
    for job in [client.submit("Hi", api_name=f"/{name}") for _ in range(2)]:
        assert "Hello there." in job.result()
client.close()
app.close()
"""
STREAMLIT = """
import streamlit as st

for name in st.query_params.get_all("ask"):
    st.write(ask(name))
if "fail" in st.query_params:
    raise KeyError("no such page")
st.stop()
"""


def two_calls(root):
    return [f"invoke_workflow {root}", "  chat first", "  chat second"]


def test_each_call_of_a_gradio_handler_is_one_trace(launch, model, otlp):
    launch(ASK + GRADIO.replace("PORT", str(free_port())), model, otlp, env=SETTINGS)
    grouped = [two_calls(name) for name in ("plain", "awaited", "streamed", "both", "chat")]
    alone = [["chat single"], ["chat batched"], ["chat batched"]]
    assert sorted(map(outline, otlp.roots)) == sorted((grouped + alone) * 2)
    assert {span.outcome for span in otlp.spans} == {"ok"}


@pytest.mark.parametrize("disabled", ["", "web"])
def test_each_run_of_a_streamlit_script_is_one_trace(launch, model, otlp, disabled):
    (launch.cwd / "page.py").write_text(ASK + STREAMLIT)
    port = free_port()
    # Given no address, it would look up this machine's public one.
    command = f"-m streamlit run page.py --server.address 127.0.0.1 --server.port {port} --server.headless 1"
    server = launch.start(command.split(), model, otlp, env=SETTINGS | {"TURNTRACE_DISABLE": disabled})
    wait_for_port(port)
    with connect(f"ws://127.0.0.1:{port}/_stcore/stream", open_timeout=120) as browser:
        for query in ("", "ask=first&ask=second", "ask=single", "ask=first&ask=second&fail=1"):
            browser.send(BackMsg(rerun_script={"query_string": query}).SerializeToString())
            while ForwardMsg.FromString(browser.recv(120)).WhichOneof("type") != "script_finished":
                pass
    server.terminate()
    launch.finish(server, status=None)
    roots = sorted(otlp.roots, key=lambda root: root.start_ns)
    if disabled:
        assert [len(outline(root)) for root in roots] == [1] * 5
    else:
        assert list(map(outline, roots)) == [two_calls("page.py"), ["chat single"], two_calls("page.py")]
        assert [root.get("error.type") for root in roots] == [None, None, "KeyError"]
