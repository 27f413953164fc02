"""What AutoGen has beyond the contract: teams, code, memory and the app's own agents."""

import asyncio

import pytest
from autogen_agentchat.agents import AssistantAgent, BaseChatAgent, CodeExecutorAgent, UserProxyAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import RoundRobinGroupChat, SelectorGroupChat, Swarm
from autogen_core import CancellationToken, SingleThreadedAgentRuntime
from autogen_core.memory import ListMemory, MemoryContent
from autogen_core.models import UserMessage
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from autogen_ext.models.cache import ChatCompletionCache
from autogen_ext.models.replay import ReplayChatCompletionClient

import turntrace
from integration.autogen.autogen_app import client
from integration.in_process import calling, of_type
from tests.contract.scenarios import lookup
from tests.support import Reply, outline

CHAT = "chat gpt-5-mini"
TEAM = "invoke_agent RoundRobinGroupChat"


def assistant(name, **options):
    return AssistantAgent(name, client(), **options)


def turn(name):
    return [f"  invoke_agent {name}", f"    {CHAT}"]


class Custom(BaseChatAgent):
    produced_message_types = (TextMessage,)

    async def on_messages(self, messages, cancellation_token):
        result = await client().create([UserMessage(content="Think.", source="user")])
        return Response(chat_message=TextMessage(content=result.content, source=self.name))

    async def on_reset(self, cancellation_token):
        pass


def test_a_team_is_one_run_with_a_run_for_each_turn(traced):
    async def main():
        members = [assistant("writer"), Custom("thinker", "Thinks."), assistant("critic")]
        await RoundRobinGroupChat(members, max_turns=3).run(task="A poem.")

    (root,) = traced(main(), "Roses.", "Hmm.", "Good.")
    assert outline(root) == [TEAM, *turn("writer"), *turn("thinker"), *turn("critic")]
    assert [run["output.value"] for run in (*root.children, root)] == ["Roses.", "Hmm.", "Good.", "Good."]
    assert root["input.value"] == "A poem."
    assert {span.outcome for span in root.walk()} == {"ok"}


def test_each_task_of_a_team_is_a_trace(traced):
    async def main():
        team = RoundRobinGroupChat([assistant("writer")], max_turns=1)
        for user in ("ada", "bob"):
            with turntrace.context(user_id=user):
                await team.run(task="A poem.")

    roots = traced(main(), "Roses.", "Violets.")
    assert [outline(root) for root in roots] == [[TEAM, *turn("writer")]] * 2
    assert [{span["user.id"] for span in root.walk()} for root in roots] == [{"ada"}, {"bob"}]


def test_teams_on_the_apps_own_runtime_stay_apart(traced):
    async def serve(user, runtime):
        team = SelectorGroupChat(
            [assistant(user), assistant("other")], client(), max_turns=1, runtime=runtime
        )
        with turntrace.context(user_id=user):
            await team.run(task="A poem.")

    async def main():
        runtime = SingleThreadedAgentRuntime()
        runtime.start()
        await asyncio.gather(serve("ada", runtime), serve("bob", runtime))
        await runtime.stop()

    roots = traced(main(), *["other"] * 4)
    assert [outline(root)[1:] for root in roots] == [[f"  {CHAT}", *turn("other")]] * 2
    assert [{span["user.id"] for span in root.walk()} for root in roots] == [{"ada"}, {"bob"}]


def test_a_swarms_handoff_is_a_tool_and_then_the_next_agents_run(traced):
    team = Swarm([assistant("triage", handoffs=["billing"]), assistant("billing")], max_turns=2)
    (root,) = traced(team.run(task="Refund."), calling("transfer_to_billing"), "Done.")
    handoff = "      execute_tool transfer_to_billing"
    assert outline(root) == ["invoke_agent Swarm", *turn("triage"), handoff, *turn("billing")]


def test_a_members_failure_fails_its_run_and_the_team(traced):
    async def main():
        with pytest.raises(RuntimeError):
            await RoundRobinGroupChat([assistant("writer")], max_turns=2).run(task="A poem.")

    (root,) = traced(main(), Reply("No.", status=400))
    assert [span.outcome for span in root.walk()] == ["error"] * 3


def test_a_cancellation_token_cancels_the_team(traced, model):
    async def main():
        token, team = CancellationToken(), RoundRobinGroupChat([assistant("writer")], max_turns=2)
        task = asyncio.create_task(team.run(task="A poem.", cancellation_token=token))
        while not model.requests:
            await asyncio.sleep(0.01)
        token.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    (root,) = traced(main(), Reply("Roses.", hang=True))
    assert [span.outcome for span in root.walk()] == ["cancelled"] * 3


def test_code_is_a_tool(traced, tmp_path):
    runner = CodeExecutorAgent("runner", LocalCommandLineCodeExecutor(work_dir=tmp_path))
    team = RoundRobinGroupChat([assistant("coder"), runner], max_turns=2)
    (root,) = traced(team.run(task="Add."), "```python\nprint(1 + 2)\n```")
    assert outline(root) == [TEAM, *turn("coder"), "  invoke_agent runner", "    execute_tool execute_code"]
    assert of_type(root, "tool")[0]["gen_ai.tool.call.result"].strip() == "3"


@pytest.mark.parametrize("privacy", ["prompts-only", "conversations"])
def test_tool_results_and_memories_stay_out_of_narrower_presets(traced, model, otlp, privacy):
    async def main():
        memory = ListMemory()
        await memory.add(MemoryContent(content="zqmemory", mime_type="text/plain"))
        members = [assistant("finder", tools=[lookup]), assistant("writer", memory=[memory])]
        await SelectorGroupChat(members, client(), max_turns=3, allow_repeated_speaker=True).run(
            task="Weather?"
        )
        await members[1].run(task="Weather?")

    search = calling("lookup", city="zqcity")
    roots = traced(main(), "finder", search, "writer", "Sunny.", "finder", search, "Yes.", privacy=privacy)
    assert [root["input.value"] for root in roots] == ["Weather?"] * 2
    assert "zqcity" in model.requests[-1].text and "zqmemory" in model.requests[-1].text
    assert b"zqcity" not in otlp.raw and b"zqmemory" not in otlp.raw


def test_a_human_has_no_run(traced):
    team = RoundRobinGroupChat(
        [assistant("writer"), UserProxyAgent("ada", input_func=lambda _: "OK")], max_turns=2
    )
    (root,) = traced(team.run(task="A poem."), "Roses.")
    assert outline(root) == [TEAM, *turn("writer")]


@pytest.mark.parametrize("in_process", [False, True])
def test_an_answer_from_the_cache_is_no_call(traced, in_process):
    async def main():
        replay = ReplayChatCompletionClient(["Roses."])
        replay.set_cached_bool_value(False)
        cached = ChatCompletionCache(replay if in_process else client())
        for _ in range(2):
            await AssistantAgent("writer", cached).run(task="A poem.")

    roots = traced(main(), "Roses.")
    assert [len(of_type(root, "generation")) for root in roots] == [1, 0]
