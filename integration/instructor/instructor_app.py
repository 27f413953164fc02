"""The contract's app on instructor, which has no tools: each call asks for one object."""

import instructor
from openai import AsyncOpenAI
from pydantic import BaseModel

from examples.scripted_model import Reply, ToolCall
from tests.contract.app import App


class Weather(BaseModel):
    city: str
    degrees: int


class InstructorApp(App):
    async def structured(self, agent, prompt):
        messages = [{"role": "system", "content": agent.instructions}, {"role": "user", "content": prompt}]
        async with AsyncOpenAI(max_retries=0) as client:
            create = instructor.from_openai(client).create
            weather = await create(model=self.model, messages=messages, response_model=Weather, max_retries=2)
        return weather.model_dump()

    run = structured

    def structured_reply(self, request, value):
        return Reply(tool_calls=[ToolCall("Weather", value)])
