"""A hand-written coding agent with two bugs: it retries a broken tool, and edits its system prompt."""

import sys
import time

import anthropic

import turntrace

RULES = "You are a careful engineer. Read before you edit, and run the tests after each change.\n"
STYLE = "".join(
    f"Rule {number}: keep functions short, and name things for what they do.\n" for number in range(150)
)
TOOLS = [
    {"name": name, "description": name.replace("_", " "), "input_schema": {"type": "object"}}
    for name in ("read_file", "search", "edit_file", "run_tests")
]
SOURCE = "def total(cart):\n    return sum(item.price * item.count for item in cart.items)\n\n" * 12
REPORT = "collected 48 items\n" + "tests/test_cart.py ........ [ 16%]\n" * 30


def use(tool, arguments):
    """Return a tool's result, and whether it failed."""
    time.sleep(0.25 * PACE if tool == "run_tests" else 0.04 * PACE)
    if tool == "run_tests" and arguments["path"] == "tests/test_chekout.py":
        return REPORT + "FAILED tests/test_chekout.py - file not found", True
    results = {
        "read_file": SOURCE,
        "search": "shop/cart.py:14: def total(cart):\nshop/checkout.py:52:     amount = total(cart)",
        "edit_file": "Changed 1 line.",
        "run_tests": REPORT + "48 passed in 1.21s",
    }
    return results[tool], False


def solve(client, task, model):
    messages, notes = [{"role": "user", "content": task}], ""
    while True:
        system = [{"type": "text", "text": RULES + notes + STYLE, "cache_control": {"type": "ephemeral"}}]
        with client.messages.stream(
            model=model, max_tokens=4000, system=system, tools=TOOLS, messages=messages, extra_body=CACHING
        ) as stream:
            reply = stream.get_final_message()
        messages.append({"role": "assistant", "content": [block.to_dict() for block in reply.content]})
        results = []
        for call in (block for block in reply.content if block.type == "tool_use"):
            text, failed = use(call.name, call.input)
            results.append(
                {"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": failed}
            )
            if call.input.get("new") == "round(amount, 2)":
                notes = "Files changed so far: shop/checkout.py\n"
        if not results:
            return
        messages.append({"role": "user", "content": results})


CACHING = {"cache_control": {"type": "ephemeral"}}
TASK, MODEL, PACE = sys.argv[1], sys.argv[2], float(sys.argv[3])
with turntrace.context(session_id="shop-1042", user_id="dev-7"):
    solve(anthropic.Anthropic(max_retries=0), TASK, MODEL)
