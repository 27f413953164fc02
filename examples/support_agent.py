"""A help desk on OpenAI Agents. It has no tracing code, and a bug that breaks the prompt cache."""

import asyncio
from datetime import datetime

from agents import Agent, Runner, SQLiteSession, function_tool

HANDBOOK = "\n".join(
    f"Rule {number}: orders of class {number} may be returned within {number % 30 + 14} days."
    for number in range(600)
)
QUESTIONS = ["Where is order 1042?", "And order 1043?", "Has order 1044 shipped?"]


def instructions(context, agent):
    # The bug: the time comes first, so no request starts like the one before it.
    return f"You are the support desk. It is {datetime.now():%H:%M:%S.%f}. Follow the handbook.\n{HANDBOOK}"


@function_tool
async def find_order(number: int) -> str:
    """Where an order is."""
    await asyncio.sleep(0.1)
    return f"Order {number} has shipped, and arrives on Friday."


@function_tool
def refund_order(number: int, reason: str) -> str:
    """Pay an order back."""
    return f"Order {number} is refunded: {reason}"


async def main():
    agent = Agent(name="support", model="gpt-5", instructions=instructions, tools=[find_order, refund_order])
    session = SQLiteSession("ticket-7")
    for question in QUESTIONS:
        print((await Runner.run(agent, question, session=session)).final_output)


if __name__ == "__main__":
    asyncio.run(main())
