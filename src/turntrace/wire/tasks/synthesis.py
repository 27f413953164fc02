"""DashScope's image and video synthesis. They run in the background, and the usage comes with a fetch."""

from msgspec import Raw

from turntrace.model.calls import Request
from turntrace.model.messages import Prompt
from turntrace.wire.decoding import ABSENT, Count, Decoder, Number, Shape, Word
from turntrace.wire.errors import Problem, note_problem
from turntrace.wire.normalize import read_texts
from turntrace.wire.requests import CommonBody
from turntrace.wire.tasks.results import Measures, Result, ResultReader


class _Input(Shape):
    prompt: Raw = ABSENT


class Body(CommonBody):
    input: _Input | None = None


def read_request(path: str, body: Body) -> Request | None:
    if not (body.model and body.input):
        return None
    return Request(
        operation="video_generation" if "video-synthesis" in path else "image_generation",
        background=True,
        prompt=Prompt(history=[body.input.prompt], read_entry=read_texts),
    )


class _Task(Problem):
    task_id: str | None = None
    task_status: Word = None


class _Measures(Measures):
    duration: Number = None  # Of all the video.
    video_duration: Number = None  # Of each.
    video_count: Count = None


class _Progress(Result):
    output: _Task | None = None
    usage: _Measures | None = None


class Reader(ResultReader[_Progress]):
    decode = Decoder(_Progress)

    def read_result(self, result: _Progress) -> bool:
        reply, task, usage = self.reply, result.output or _Task(), result.usage or _Measures()
        reply.id = task.task_id
        if task.task_status == "SUCCEEDED":
            reply.finish_reasons = [task.task_status]
        elif task.code:
            note_problem(reply, task)
        seconds = usage.duration or (usage.video_duration or 0) * (usage.video_count or 1)
        reply.note_quantities(output_video_seconds=seconds)
        return result.output is not None
