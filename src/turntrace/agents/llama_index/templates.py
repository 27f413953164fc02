"""LlamaIndex: components that send documents to a model as user text, with no engine around them."""

import re

from turntrace.adapter import Call, enclosing
from turntrace.records import Run, Scope, Tool

# The template variables that synthesizers, index builders, extractors, rerankers and evaluators fill,
# and the names that an app's own templates are apt to give a document.
_DOCUMENTS = re.compile("text|response|answer|schema|history|doc|content|chunk|passage|node")


def start_component(call: Call) -> Scope | None:
    if (run := enclosing(Run)) is None:
        return Scope(purpose="documents")
    mix_roles(run)
    return None


def mix_roles(run: Run) -> None:
    if enclosing(Tool) is None:  # Under a tool, all is tool I/O already.
        run.mixed_roles = run.mixed_system = True


def start_template(call: Call) -> Scope | None:
    return start_component(call) if any(map(_DOCUMENTS.search, call.kwargs)) else None
