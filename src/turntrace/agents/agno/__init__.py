"""Agno: agents, teams and workflows, with their tools, steps and knowledge searches."""

from turntrace.adapter import Adapter, ContentOrigin, Patch, compaction, keep_output, model_patch
from turntrace.agents.agno import models, runs, work

_WORKFLOW = "agno.workflow.workflow:Workflow"
_MODEL = "agno.models.base:Model"
_RUN_READERS = (runs.finish_run, runs.read_event, runs.note_stop)


def _expand(*patterns: str) -> list[str]:
    """Return each target without and with its `{a}` and `{stream}`: sync and async, plain and streamed."""
    forms = [{"a": a, "stream": stream} for a in ("", "a") for stream in ("", "_stream")]
    return [*dict.fromkeys(pattern.format_map(form) for pattern in patterns for form in forms)]


_RUNS = _expand("agno.agent._run:_{a}run{stream}", "agno.team._run:_{a}run{stream}")
_CONTINUED_RUNS = _expand("agno.agent.agent:Agent.{a}continue_run", "agno.team.team:Team.{a}continue_run")
_WORKFLOWS = _expand(_WORKFLOW + "._{a}execute{stream}", _WORKFLOW + "._{a}continue_execute{stream}")
_WORKFLOW_AGENTS = _expand(_WORKFLOW + "._{a}execute_workflow_agent")
_STEPS = _expand("agno.workflow.step:Step.{a}execute{stream}")
_SEARCHES = _expand(
    "agno.agent._messages:{a}get_relevant_docs_from_knowledge",
    "agno.team._default_tools:{a}get_relevant_docs_from_knowledge",
)
_TOOLS = _expand("agno.tools.function:FunctionCall.{a}execute")
_MODEL_CALLS = _expand(_MODEL + "._{a}invoke{stream}_with_retry")
_SUMMARIES = _expand(
    "agno.compression.manager:CompressionManager.{a}compress",
    "agno.session.summary:SessionSummaryManager.{a}create_session_summary",
)

ADAPTER = Adapter(
    requires=["agno>=2.6.7"],
    # Knowledge, dependencies, a tool's media and the answer that a parser model reads go as user text.
    origin=ContentOrigin(mixed_roles=True, mixed_system=False),
    patches=[
        # Private, but a background run passes here too, and the run has its ids by now.
        *(Patch(target, runs.start_run, *_RUN_READERS) for target in _RUNS),
        # A team resumes its members before it comes to any private function.
        *(Patch(target, runs.start_continued_run, *_RUN_READERS) for target in _CONTINUED_RUNS),
        *(Patch(target, runs.start_workflow, *_RUN_READERS) for target in _WORKFLOWS),
        *(Patch(target, runs.start_workflow_agent, *_RUN_READERS) for target in _WORKFLOW_AGENTS),
        *(
            Patch(target, runs.start_naming_session, runs.finish_naming_session, optional=True)
            for target in (
                "agno.agent._session:initialize_session",
                "agno.agent._run:initialize_session",
                "agno.team._init:_initialize_session",
                f"{_WORKFLOW}._initialize_session",
            )
        ),
        *(
            Patch(each, work.start_step, work.finish_step, work.finish_step, runs.note_stop)
            for each in _STEPS
        ),
        *(Patch(target, work.start_search, keep_output) for target in _SEARCHES),
        *(Patch(target, work.start_tool, work.finish_tool, raised=runs.note_stop) for target in _TOOLS),
        # A tool's result holds only the text of its exception.
        Patch("agno.tools.function:log_exception", work.note_exception, optional=True),
        Patch(f"{_MODEL}.get_function_calls_to_run", work.start_choosing_tools, work.finish_choosing_tools),
        Patch(f"{_MODEL}.create_function_call_result", work.start_refused_tool),
        *(model_patch(target, models.ModelCall) for target in _MODEL_CALLS),
        *map(compaction, _SUMMARIES),
        compaction("agno.compaction.compaction:Compaction.compact", optional=True),
        compaction("agno.compaction.compaction:Compaction.acompact", optional=True),
    ],
)
