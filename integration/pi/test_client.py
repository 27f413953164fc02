"""`pi-agent-python-sdk` with no bridge installed."""

import pytest

from integration.pi import programs
from integration.pi.story import bash
from tests.support import outline

pytestmark = pytest.mark.parametrize("host", programs.sdk_pis(), indirect=True)

ONE_TOOL = ["invoke_agent pi", "  chat m1", "    execute_tool bash", "  chat m1"]


def one_tool(request):
    return "MARK-answer" if request.json["messages"][-1]["role"] == "tool" else bash("echo MARK-result")


def test_each_prompt_belongs_to_its_caller(host, model, otlp):
    model.script = one_tool
    program = """
        import turntrace
        from pi_agent import PiClient

        with PiClient(allow_unknown_version=True) as client:
            with turntrace.context(user_id="ada"):
                print(client.run("MARK-prompt").text)
            with turntrace.context(enabled=False):
                client.run("Not this one")
            client.run("MARK-prompt")
            print(client.session.session_id)
    """
    answer, session = host(program).stdout.split()
    first, last = otlp.roots
    assert answer == "MARK-answer"
    assert outline(first) == outline(last) == ONE_TOOL
    assert {span.get("user.id") for span in first.walk()} == {"ada"}
    assert {span.get("user.id") for span in last.walk()} == {None}
    assert {span["session.id"] for span in otlp.spans} == {session}
    assert b"MARK" not in otlp.raw + host.stored()


def test_async_clients_at_once_and_a_pi_that_dies(host, model, otlp):
    model.script = lambda request: bash("kill -9 $PPID") if "Die" in request.text else one_tool(request)
    program = """
        import asyncio
        import turntrace
        from pi_agent import AsyncPiClient, PiProcessError

        async def ask(user, text):
            async with AsyncPiClient(allow_unknown_version=True) as client:
                with turntrace.context(user_id=user):
                    try:
                        await client.run(text)
                    except PiProcessError:
                        print("died")

        async def main():
            await asyncio.gather(ask("ada", "Live"), ask("bob", "Die"))

        asyncio.run(main())
    """
    assert host(program).stdout == "died\n"
    by_user = {root["user.id"]: root for root in otlp.roots}
    assert outline(by_user["ada"]) == ONE_TOOL
    assert (by_user["bob"].outcome, by_user["bob"]["turntrace.terminated_by"]) == ("incomplete", "shutdown")
    assert by_user["ada"]["session.id"] != by_user["bob"]["session.id"]
