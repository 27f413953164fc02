"""What the scripted model tells `coding_agent.py` to do. The README's picture shows these runs too."""

from pathlib import Path

from tests.support import Reply, ScriptedModel, ToolCall, Usage

AGENT = Path(__file__).with_name("coding_agent.py")
LONG_TASK = "Checkout totals are a cent out when a coupon applies. Find the cause and fix it."
SHORT_TASK = "What does the cart's total include?"
MISS_TURN = 25
_FILES = ("cart", "checkout", "coupons", "money", "tax", "orders", "invoice")
_SPECIAL = {
    **dict.fromkeys((9, 10, 11), ("run_tests", {"path": "tests/test_chekout.py"})),
    MISS_TURN - 1: ("edit_file", {"path": "shop/checkout.py", "old": "amount", "new": "round(amount, 2)"}),
}


def long_script(pace):
    """Forty turns. Tests fail three times in a row, and an edited system prompt spoils the cache once."""
    script, cached = [], 0
    for turn in range(1, 41):
        name = _FILES[turn % len(_FILES)]
        usual = (
            ("run_tests", {"path": f"tests/test_{name}.py"}),
            ("search", {"pattern": f"{name}_total", "folder": "shop"}),
            ("read_file", {"path": f"shop/{name}.py"}),
            ("read_file", {"path": f"tests/test_{name}.py"}),
            ("edit_file", {"path": f"shop/{name}.py", "old": "float(price)", "new": "Decimal(price)"}),
        )
        tool, arguments = _SPECIAL.get(turn, usual[turn % len(usual)])
        added = 3400 if turn == 1 else 450 + turn * 397 % 900
        read = 0 if turn == MISS_TURN else cached
        usage = Usage(
            input=180 + turn * 53 % 400,
            cache_read=read,
            cache_write=cached + added - read,
            output=60 + turn * 31 % 170,
        )
        cached += added
        words = f"Next I will look at how {name} rounds its amounts." if turn % 3 == 1 else ""
        timing = {"delay": pace * (0.12 + turn % 4 * 0.03 + (turn == MISS_TURN) * 0.4), "gap": pace * 0.02}
        script.append(Reply(words, tool_calls=[ToolCall(tool, arguments)], usage=usage, **timing))
    script[-1] = Reply(
        "Prices were floats. They are decimals now, and all 48 tests pass.", usage=usage, **timing
    )
    return script


def short_script(pace):
    timing = {"delay": pace * 0.2, "gap": pace * 0.02}
    return [
        Reply(tool_calls=[ToolCall("read_file", {"path": "shop/cart.py"})], usage=Usage(3100, 40), **timing),
        Reply("Each item's price times its count, before tax.", usage=Usage(3420, 18), **timing),
    ]


def run(launch, task, model, script, pace=0, privacy="full-debug"):
    """Run the agent to its end. With a `pace` of 1, its calls and tools take a lifelike time."""
    with ScriptedModel(script(pace)) as server:
        launch(AGENT, server, args=[task, model, pace], env={"TURNTRACE_LOCAL_PRIVACY": privacy})
