"""The contract's app on the Claude Agent SDK."""

import asyncio
import inspect
import re
from contextlib import aclosing

import claude_agent_sdk as sdk

from examples.scripted_model import ToolCall
from tests.contract.app import App

WEATHER = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "degrees": {"type": "integer"}},
    "required": ["city", "degrees"],
}


def as_tool(function):
    async def handle(arguments):
        if inspect.iscoroutinefunction(function):
            text = await function(**arguments)
        else:
            text = await asyncio.to_thread(function, **arguments)
        return {"content": [{"type": "text", "text": text}]}

    return sdk.tool(function.__name__, function.__doc__, {"city": str})(handle)


def names_of(tools):
    return [f"mcp__app__{tool.__name__}" for tool in tools]


async def result_of(messages):
    (result,) = [message async for message in messages if isinstance(message, sdk.ResultMessage)]
    if result.is_error:
        raise RuntimeError(result.result)
    return result


class ClaudeApp(App):
    latest = None

    def options(self, agent, **options):
        helper = agent.helper
        tools = [*agent.tools, *(helper.tools if helper else ())]
        defaults = {
            "model": self.model,
            "system_prompt": agent.instructions,
            "tools": ["Agent"] if helper else [],
            "allowed_tools": ["Agent", *names_of(tools)],
            "mcp_servers": {"app": sdk.create_sdk_mcp_server("app", tools=[*map(as_tool, tools)])},
            "agents": helper
            and {
                helper.name: sdk.AgentDefinition(
                    helper.description, helper.instructions, names_of(helper.tools)
                )
            },
            "setting_sources": [],
        }
        return sdk.ClaudeAgentOptions(**defaults | options)

    async def ask(self, agent, prompts, **options):
        results = []
        async with sdk.ClaudeSDKClient(self.options(agent, **options)) as client:
            for prompt in prompts:
                await client.query(prompt, agent.session or "default")
                results.append(await result_of(client.receive_response()))
        return results

    async def run(self, agent, prompt):
        return (await self.ask(agent, [prompt]))[0].result

    async def one_shot(self, agent, prompt):
        return (await result_of(sdk.query(prompt=prompt, options=self.options(agent)))).result

    async def with_partial_messages(self, agent, prompt):
        options = self.options(agent, include_partial_messages=True)
        return [type(message).__name__ async for message in sdk.query(prompt=prompt, options=options)]

    async def stream(self, agent, prompt):
        async with aclosing(sdk.query(prompt=prompt, options=self.options(agent))) as messages:
            async for message in messages:
                yield message

    async def converse(self, agent, prompts):
        return [result.result for result in await self.ask(agent, prompts)]

    async def approve(self, agent, prompt):
        async def allow(name, arguments, context):
            return sdk.PermissionResultAllow()

        return (await self.ask(agent, [prompt], allowed_tools=[], can_use_tool=allow))[0].result

    async def structured(self, agent, prompt):
        (result,) = await self.ask(agent, [prompt], output_format={"type": "json_schema", "schema": WEATHER})
        return result.structured_output

    async def with_own_hooks(self, agent, prompt):
        seen = []

        async def hook(event, call_id, context):
            seen.append(event["hook_event_name"])
            return {}

        hooks = {name: [sdk.HookMatcher(hooks=[hook])] for name in ("PreToolUse", "PostToolUse")}
        await self.ask(agent, [prompt], hooks=hooks)
        return seen

    async def cancel(self, agent, prompt, stuck):
        if not agent.tools:
            return await super().cancel(agent, prompt, stuck)
        # Left without an interrupt, the CLI takes the tool for failed and asks the model once more, unread.
        async with sdk.ClaudeSDKClient(self.options(agent)) as client:
            await client.query(prompt)
            await stuck
            await client.interrupt()
            return [type(message).__name__ async for message in client.receive_response()][-1]

    def aside(self, request):
        """The CLI sends a refused request again with fewer features, and tells nobody."""
        latest = self.latest
        refused = latest and latest.reply and latest.reply.status == 400
        if refused and latest.json["system"][-1]["text"] == request.json["system"][-1]["text"]:
            return latest.reply
        self.latest = request
        return None

    def helper_call(self, request, helper, task):
        arguments = {"description": "Help", "prompt": task, "subagent_type": helper.name}
        return ToolCall("Agent", arguments | {"run_in_background": False})

    def structured_reply(self, request, value):
        if "Structured output provided successfully" in request.text:  # Older CLIs ask once more.
            return self.answer_reply(request, "Done.")
        return self.tool_reply(request, [ToolCall("StructuredOutput", value)])

    def steady(self, text):
        return re.sub(r"\b[0-9a-f]{16,}\b|duration_ms: \d+|cch=\w+", "…", text)
