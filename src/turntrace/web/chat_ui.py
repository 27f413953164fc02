"""Gradio and Streamlit run the app's code apart from the request that asked, so that code is the unit."""

from contextlib import ExitStack
from pathlib import PurePath
from typing import Any

import wrapt

from turntrace.adapter import Call, Unit, guard, is_outermost, unit
from turntrace.patching.unit_calls import following_as
from turntrace.records import CONTEXT
from turntrace.web.request import SOURCE


def prepare_gradio_handler(prepare: Any, _: None, args: Any, kwargs: Any) -> Any:
    handler = prepare(*args, **kwargs)
    with guard("reading a Gradio handler"):
        call = Call(prepare, None, args, kwargs)
        own = call.arg("fn")
        # One call of a batched handler serves many users.
        if not any(each.batch and each.fn is own for each in call.arg("blocks").fns.values()):
            return wrapt.FunctionWrapper(handler, _run_gradio_handler)
    return handler


def _run_gradio_handler(handler: Any, _: Any, args: Any, kwargs: Any) -> Any:
    following = None
    with guard("beginning a Gradio handler"):
        if is_outermost():
            following = following_as(Unit(handler.__name__, SOURCE), CONTEXT.get())
    if following is None:
        return handler(*args, **kwargs)
    return following.call(Call(handler, None, args, kwargs))


def run_streamlit_script(run: Any, _: None, args: Any, kwargs: Any) -> Any:
    """Run the script, or the fragments that an event reruns, with their callbacks."""
    with ExitStack() as stay:
        made = None
        with guard("beginning a Streamlit script"):
            script = Call(run, None, args, kwargs).arg("ctx").main_script_path
            made = stay.enter_context(unit(PurePath(script).name, SOURCE))
        result = run(*args, **kwargs)
        with guard("reading a Streamlit script's outcome"):
            if made is not None and isinstance(result[-1], Exception):  # It is shown on the page.
                made.error = result[-1]
        return result
