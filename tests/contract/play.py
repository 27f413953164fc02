"""The launched program: plays the scenarios that a plan names, and writes down what happened."""

import asyncio
import importlib.util
import json
import os
import sys
import time
import traceback
from pathlib import Path

from examples.scripted_model import ScriptedModel

from .app import App
from .scenarios import SCENARIOS, entry_point
from .stage import Stage


class KeepingLoop(asyncio.SelectorEventLoop):
    """Keeps its connections from the garbage collector.

    A dropped AsyncOpenAI would have its sockets closed twice, by the collector and by its finalizer. The
    second time, the loop stops watching whichever connection has taken the descriptor, which then times out.
    """

    def __init__(self):
        super().__init__()
        self.connections = []

    async def create_connection(self, *args, **kwargs):
        connection = await super().create_connection(*args, **kwargs)
        self.connections.append(connection)
        return connection


def load_app(path):
    sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location("contract_app", path)
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    (kind,) = (
        each
        for each in vars(module).values()
        if isinstance(each, type) and issubclass(each, App) and each.__module__ == spec.name
    )
    return kind


async def play(plan, app, model):
    parts, stages, results = {}, [], {}
    for name in plan["scenarios"]:
        stage = Stage(name, app, plan["lacks"], parts)
        stages.append(stage)
        model.script = stage.reply_to
        result = results[name] = {"start_ns": time.time_ns(), "output": None, "crash": None}
        try:
            function = SCENARIOS[name][0] if name in SCENARIOS else entry_point
            # A task of its own, so that what an SDK leaves in the context stays in the scenario.
            result["output"] = await asyncio.wait_for(asyncio.create_task(function(stage)), 90)
        except (Exception, asyncio.CancelledError):
            result["crash"] = traceback.format_exc()
        result["end_ns"] = time.time_ns()
        stage.over.set()
    for stage in stages:
        results[stage.name] |= {"requests": stage.report(), "notes": stage.notes}
    return results


def main():
    plan = json.loads(sys.argv[1])
    with ScriptedModel() as model:
        os.environ.update({name: value.replace("{url}", model.url) for name, value in plan["env"].items()})
        kind = load_app(Path(plan["app"]))
        kind.model = plan["model"]
        with asyncio.Runner(loop_factory=KeepingLoop) as runner:
            results = runner.run(play(plan, kind(), model))
    Path(plan["results"]).write_text(json.dumps(results, default=repr))


if __name__ == "__main__":
    main()
