"""Puts each tool under the model call that asked for it."""

from turntrace.pipeline.items import Next
from turntrace.records import Generation, Run, Tool

# For each run, which may never end: the tool calls that it remembers, and the tools that wait for theirs.
MAX_TOOL_CALLS = 1000


class ToolPlacement:
    def __init__(self, then: Next) -> None:
        self._next = then
        self._waiting: dict[Run, list[Tool]] = {}

    def place(self, tool: Tool, may_wait: bool = True) -> None:
        run = tool.run
        if run is not None and tool.live is None:
            asker = run.asker_of(tool)
            since = asker.start_ns if asker else 0
            may_wait = may_wait and len(self._waiting.get(run, ())) < MAX_TOOL_CALLS
            # A tool can finish before the stream that asked for it does, and ids can repeat.
            if may_wait and any(since < call.start_ns < tool.start_ns for call in list(run.unread)):
                self._waiting.setdefault(run, []).append(tool)
                return
            tool.parent = asker or tool.parent
        self._next(tool)

    def learn(self, generation: Generation) -> None:
        run = generation.run
        if run is None:
            return
        run.unread.pop(generation, None)
        if generation.reply is not None and not generation.silent:
            for key in (hash(call.id or call.name) for call in generation.reply.tool_calls):
                run.asked.pop(key, None)  # An id that comes again is the newest.
                run.asked[key] = generation
            while len(run.asked) > MAX_TOOL_CALLS + len(generation.reply.tool_calls):
                del run.asked[next(iter(run.asked))]
        for tool in self._waiting.pop(run, ()):
            self.place(tool)

    def release(self, only: Run | None = None) -> None:
        """Place the waiting tools now: those of one run, or all."""
        for run in [only] if only else list(self._waiting):
            for tool in self._waiting.pop(run, ()):
                self.place(tool, may_wait=False)
