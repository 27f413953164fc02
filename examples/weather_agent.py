"""A trip planner on the OpenAI Agents SDK, with two tools and a subagent. It has no tracing code."""

import asyncio

from agents import Agent, Runner, SQLiteSession, function_tool
from openai.types.responses import ResponseTextDeltaEvent

FORECASTS = {"Lisbon": "sunny, 24 °C", "Oslo": "rain, 9 °C"}


@function_tool
async def get_weather(city: str) -> str:
    """The weekend's forecast for a city."""
    await asyncio.sleep(0.2)
    return FORECASTS.get(city, "no forecast")


@function_tool
async def find_flights(destination: str) -> str:
    """The cheapest flight to a city on Saturday."""
    await asyncio.sleep(0.3)
    return f"08:15 to {destination}, €89"


booker = Agent(name="booker", model="gpt-5-mini", instructions="Find a flight.", tools=[find_flights])
planner = Agent(
    name="planner",
    model="gpt-5",
    instructions="Plan a weekend trip. Check the weather, then ask the booker for a flight.",
    tools=[get_weather, booker.as_tool("ask_booker", "Finds a flight.")],
)


async def main():
    result = Runner.run_streamed(
        planner, "Lisbon or Oslo this weekend?", session=SQLiteSession("weekend-trip")
    )
    async for event in result.stream_events():
        if isinstance(getattr(event, "data", None), ResponseTextDeltaEvent):
            print(event.data.delta, end="", flush=True)
    print()


if __name__ == "__main__":
    asyncio.run(main())
