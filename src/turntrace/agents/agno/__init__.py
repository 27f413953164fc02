"""Agno: agents, teams and workflows, with their tools, steps and knowledge searches."""

from turntrace.adapter import Adapter, ContentOrigin, Patch
from turntrace.agents.agno import models, runs, work
from turntrace.records import Scope

_RUNNERS = ("agno.agent._run", "agno.team._run")
_WORKFLOW = "agno.workflow.workflow:Workflow"
_MODEL = "agno.models.base:Model"
_RUN_READERS = (runs.finish_run, runs.read_event, runs.note_stop)


def _variants(owner: str, name: str) -> list[str]:
    """Agno has most things four times: sync and async, plain and streamed."""
    return [f"{owner}{a}{name}{stream}" for a in ("", "a") for stream in ("", "_stream")]


ADAPTER = Adapter(
    requires=["agno>=2.6.7"],
    # Knowledge, dependencies, a tool's media and the answer that a parser model reads go as user text.
    origin=ContentOrigin(mixed_roles=True, mixed_system=False),
    patches=[
        # Private, but a background run passes here too, and the run's ids are settled by now.
        *(
            Patch(target, runs.start_run, *_RUN_READERS)
            for home in _RUNNERS
            for target in _variants(f"{home}:_", "run")
        ),
        # A team resumes its members before it comes to any private function.
        *(
            Patch(f"{owner}.{a}continue_run", runs.start_continued_run, *_RUN_READERS)
            for owner in ("agno.agent.agent:Agent", "agno.team.team:Team")
            for a in ("", "a")
        ),
        *(
            Patch(target, runs.start_workflow, *_RUN_READERS)
            for name in ("execute", "continue_execute")
            for target in _variants(f"{_WORKFLOW}._", name)
        ),
        *(
            Patch(f"{_WORKFLOW}._{a}execute_workflow_agent", runs.start_workflow_agent, *_RUN_READERS)
            for a in ("", "a")
        ),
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
            Patch(target, work.start_step, work.finish_step, work.finish_step, runs.note_stop)
            for target in _variants("agno.workflow.step:Step.", "execute")
        ),
        *(
            Patch(target, work.start_search, work.finish_search)
            for a in ("", "a")
            for target in (
                f"agno.agent._messages:{a}get_relevant_docs_from_knowledge",
                f"agno.team._default_tools:{a}get_relevant_docs_from_knowledge",
            )
        ),
        *(
            Patch(target, work.start_tool, work.finish_tool, raised=runs.note_stop)
            for target in (
                "agno.tools.function:FunctionCall.execute",
                "agno.tools.function:FunctionCall.aexecute",
            )
        ),
        # A tool's result holds only the text of its exception.
        Patch("agno.tools.function:log_exception", work.note_exception, optional=True),
        Patch(f"{_MODEL}.get_function_calls_to_run", work.start_choosing_tools, work.finish_choosing_tools),
        Patch(f"{_MODEL}.create_function_call_result", work.start_refused_tool),
        *(Patch(f"{_MODEL}._{a}invoke_with_retry", models.start_call, models.finish_call) for a in ("", "a")),
        *(
            Patch(
                f"{_MODEL}._{a}invoke_stream_with_retry",
                models.start_call,
                models.finish_call,
                models.read_delta,
            )
            for a in ("", "a")
        ),
        *(
            Patch(f"{owner}.{a}{name}", lambda call: Scope(purpose="compaction"), optional=optional)
            for owner, name, optional in (
                ("agno.compaction.compaction:Compaction", "compact", True),
                ("agno.compression.manager:CompressionManager", "compress", False),
                ("agno.session.summary:SessionSummaryManager", "create_session_summary", False),
            )
            for a in ("", "a")
        ),
    ],
)
