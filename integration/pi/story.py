"""One long session that goes through every part of a prompt's life, and what each part left behind."""

import threading
import time
from contextlib import contextmanager

from tests.support import Reply, ToolCall, Usage

RICH = Usage(input=60, cache_read=40, output=20, reasoning=5)
OVERFLOW = Reply("This model's maximum context length is 128000 tokens.", status=400)
# Oh My Pi retries a refusal unseen, but announces a retry after an error inside a stream.
BROKEN = Reply(
    body=b'data: {"choices":[{"index":0,"delta":{"reasoning_content":"Well"}}]}\n\n'
    b'data: {"error":{"message":"503 service unavailable, overloaded"}}\n\n',
    headers={"content-type": "text/event-stream"},
    usage=None,
)


def bash(*commands):
    return Reply(tool_calls=[ToolCall("bash", {"command": command}) for command in commands])


class Story:
    def __init__(self, host, model, otlp):
        self.host, self.model, self.otlp = host, model, otlp
        self.said, self.sessions = {}, {}
        self._steps = {}

    @contextmanager
    def step(self, name, *replies):
        """Requests with no tools are for summaries, and take nothing from `replies`."""
        left = list(replies)
        # Pi finds a compaction's entry by its summary, so no two may be alike.
        summary = Reply(f"Summary of {name}.", usage=Usage(input=11, output=3))
        self.model.script = lambda request: left.pop(0) if request.tools else summary
        first, began = len(self.model.requests), time.time_ns()
        time.sleep(0.002)  # The hosts' clocks count milliseconds.
        yield
        self._steps[name] = began, self.model.requests[first:]
        assert not left, name

    def requests(self, name):
        return self._steps[name][1]

    def roots(self, name):
        began = self._steps[name][0]
        until = min((each for each, _ in self._steps.values() if each > began), default=float("inf"))
        return [root for root in self.otlp.roots if began <= root.start_ns < until]

    def root(self, name):
        [root] = self.roots(name)
        return root

    def asked(self, rpc, text):
        """Begin a prompt, and wait until the model has its request."""
        count = len(self.model.requests)
        rpc.begin(text)
        self.model.wait_for(lambda: len(self.model.requests) > count, 120)

    def tell(self, connect):
        rpc, pi = connect(), self.host.name == "pi"
        state = rpc.send("get_state")
        self.sessions["first"] = state["sessionId"]
        with self.step("answer", Reply("Hello out there.", usage=RICH, delay=0.05, model="m1-served")):
            rpc.prompt("Say hello")
        with self.step("parallel tools", bash("sleep 0.2; echo slow", "echo quick"), "Both ran."):
            rpc.prompt("Run two")
        with self.step("failed tool", bash("exit 3"), "It failed."):
            rpc.prompt("Run a bad one")
        for name in ("steer", "follow_up"):
            held = threading.Event()
            with self.step(name, Reply("First.", hang=held), "Second."):
                self.asked(rpc, f"Wait for {name}")
                rpc.send(name, message=f"Now {name}")
                held.set()
                rpc.settle()
        with self.step("retry", Reply("Overloaded", status=503) if pi else BROKEN, "Recovered."):
            rpc.prompt("Try twice")
        with self.step("refusal", Reply("No such key", status=401 if pi else 422)):
            rpc.prompt("Be refused")
        with self.step("overflow", OVERFLOW, "It fits now."):
            rpc.prompt("Overflow")
        with self.step("threshold", Reply("Nearly full.", usage=Usage(input=125000))):
            rpc.prompt("Fill up")
        with self.step("tool usage", Reply(tool_calls=[ToolCall("consult")]), "Consulted."):
            rpc.prompt("Consult")
        with self.step("manual compaction"):
            rpc.send("compact")
        with self.step("branch summary"):
            rpc.slash("/back summarize")
        with self.step("navigation"):
            rpc.slash("/back")
        child = " ".join(self.host.command("-p", "Help", traced=False)) + " </dev/null"
        with self.step("child", bash(child), "The child's answer.", "The parent's answer."):
            rpc.prompt("Delegate")
        with self.step("model switch", "From the second."):
            rpc.send("set_model", provider="scripted", modelId="m2")
            rpc.prompt("Who are you")
        with self.step("abort", Reply("Half of it", hang=True, hang_after=1, usage=None)):
            rpc.begin("Be stopped")
            rpc.wait(lambda record: record.get("assistantMessageEvent", {}).get("delta"), rpc.began)
            rpc.send("abort")
            rpc.settle()
        started = self.host.cwd / "started"
        with self.step("abort in a tool", bash(f"touch {started}; sleep 60")):
            rpc.begin("Be stopped in a tool")
            while not started.exists():
                time.sleep(0.01)
            rpc.send("abort")
            rpc.settle()
        with self.step("new session", "A fresh start."):
            rpc.send("new_session")
            rpc.prompt("Start again")
        self.sessions["new"] = rpc.send("get_state")["sessionId"]
        self.said["stderr"] = rpc.close()

        rpc = connect(state["sessionFile"])
        with self.step("resume", "Welcome back."):
            rpc.prompt("Resume")
        with self.step("fork", "Forked."):
            listed = rpc.send("get_fork_messages" if pi else "get_branch_messages")
            rpc.send("fork" if pi else "branch", entryId=listed["messages"][1]["entryId"])
            rpc.prompt("Fork")
        self.sessions["fork"] = rpc.send("get_state")["sessionId"]
        with self.step("shutdown", Reply("Never finished", hang=True, hang_after=1, usage=None)):
            rpc.begin("Be cut off")
            rpc.wait(lambda record: record.get("assistantMessageEvent", {}).get("delta"), rpc.began)
            rpc.kill()
        self.otlp.wait_for(lambda: self.roots("shutdown") and self.roots("shutdown")[0].type == "agent")
