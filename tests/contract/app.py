"""What an SDK's app is given, and what it supplies."""

import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from examples.scripted_model import Reply, ToolCall


@dataclass
class Agent:
    name: str
    instructions: str
    tools: Sequence[Callable] = ()  # Typed functions with docstrings. Only `App.cancel` gets an async one.
    session: str | None = None  # For the SDK's own session, thread or conversation id.
    user: str | None = None
    helper: "Agent | None" = None  # A subagent, offered as a tool.
    successor: "Agent | None" = None  # An agent to hand off to.
    description: str = "An agent that does its part."


class App:
    """Runs agents on one SDK. A sync method is called on a thread, and all others in one event loop.

    What a method returns, yields or raises must be the same with and without tracing.
    """

    model: str  # `Sdk.model`

    def run(self, agent, prompt):
        """Give the final text. A tool's exception goes back to the model; a model's error is not retried."""
        raise NotImplementedError

    def stream(self, agent, prompt):
        """A generator, sync or async, of the SDK's own events. Closing it stops the run the SDK's way."""
        raise NotImplementedError

    def converse(self, agent, prompts):
        """Answer three prompts in one conversation, and give the answers.

        The history is sent again for the second, and is compacted at some time before the third's answer.
        """
        raise NotImplementedError

    def approve(self, agent, prompt):
        """Have `agent.tools[0]` wait for approval, give it, resume, and give the final text."""
        raise NotImplementedError

    def structured(self, agent, prompt):
        """Ask for an object with `city: str` and `degrees: int`, and give it as a dict."""
        raise NotImplementedError

    def steps(self, agent, prompt):
        """Run the user's own graph nodes or a retriever around one model call, as `Sdk.steps` shows."""
        raise NotImplementedError

    def off_wire(self, agent, prompt, answer):
        """Run on an in-process model that says `answer` and reports no usage. Give the final text."""
        raise NotImplementedError

    def with_own_hooks(self, agent, prompt):
        """Run with the SDK's own trace processor or callbacks, and give a list of what they saw."""
        raise NotImplementedError

    async def cancel(self, agent, prompt, stuck):
        """Start a run, and stop it once the awaitable `stuck` is done."""
        async with asyncio.timeout(None) as limit:
            watcher = asyncio.ensure_future(stuck)
            watcher.add_done_callback(lambda _: watcher.cancelled() or limit.reschedule(0))
            try:
                return await self.run(agent, prompt)
            finally:
                watcher.cancel()

    # How the model must put things for this SDK. `request` is a `scripted_model.Request`.

    def answer_reply(self, request, text):
        return Reply(text)

    def structured_reply(self, request, value):
        return Reply(json.dumps(value))

    def tool_reply(self, request, calls):
        return Reply(tool_calls=calls)

    def tool_call(self, request, name, arguments):
        return ToolCall(next((each for each in request.tools if each.endswith(name)), name), arguments)

    def helper_call(self, request, helper, task):
        return ToolCall(helper.name, {next(iter(request.tools[helper.name]["properties"])): task})

    def handoff_call(self, request, successor):
        return ToolCall(f"transfer_to_{successor.name}")

    def is_compaction(self, request):
        """A request without any agent's instructions is taken for one in any case."""
        return False

    def aside(self, request):
        """A reply for a request that the SDK makes for itself and that no trace can show, else None."""

    def steady(self, text):
        """A request's text without what differs from launch to launch. UUIDs are gone already."""
        return text
