"""LlamaIndex: agents, workflows, query and chat engines, with their tools, steps and retrievers."""

from turntrace.adapter import Adapter, Patch, Wrap, compaction, model_patch
from turntrace.agents.llama_index import engines, models, templates, workflows
from turntrace.records import Scope

_CORE = "llama_index.core"
_AGENTS = f"{_CORE}.agent.workflow"
_TEAM = f"{_AGENTS}.multi_agent_workflow:AgentWorkflow"
_CHAT_ENGINES = (
    "context:ContextChatEngine",
    "condense_plus_context:CondensePlusContextChatEngine",
    "condense_question:CondenseQuestionChatEngine",
    "multi_modal_context:MultiModalContextChatEngine",
    "multi_modal_condense_plus_context:MultiModalCondensePlusContextChatEngine",
)
_PREDICTIONS = ("predict", "apredict", "stream", "astream", "structured_predict", "astructured_predict")
# OpenAI's models have ways of their own to a structured answer.
_OPENAI = "llama_index.llms.openai"
_OPENAI_PREDICTIONS = (
    "base:OpenAI.structured_predict",
    "base:OpenAI.astructured_predict",
    "responses:OpenAIResponses.structured_predict",
    "responses:OpenAIResponses.astructured_predict",
)
_PROGRAMS = ("llm_program:LLMTextCompletionProgram", "function_program:FunctionCallingProgram")
# These also reach a model past its templates.
_COMPONENTS = (
    "evaluation.multi_modal.faithfulness:MultiModalFaithfulnessEvaluator.evaluate",
    "evaluation.multi_modal.faithfulness:MultiModalFaithfulnessEvaluator.aevaluate",
    "evaluation.multi_modal.relevancy:MultiModalRelevancyEvaluator.evaluate",
    "evaluation.multi_modal.relevancy:MultiModalRelevancyEvaluator.aevaluate",
    "program.multi_modal_llm_program:MultiModalLLMCompletionProgram.__call__",
    "program.multi_modal_llm_program:MultiModalLLMCompletionProgram.acall",
    "extractors.interface:BaseExtractor.aprocess_nodes",
    "postprocessor.rankGPT_rerank:RankGPTRerank._postprocess_nodes",
    "postprocessor.rankGPT_rerank:RankGPTRerank._apostprocess_nodes",
    "postprocessor.structured_llm_rerank:StructuredLLMRerank._postprocess_nodes",
    "indices.property_graph.transformations.schema_llm:SchemaLLMPathExtractor._aextract",
    "response_synthesizers.tree_summarize:TreeSummarize.get_response",
    "response_synthesizers.tree_summarize:TreeSummarize.aget_response",
    "response_synthesizers.refine:DefaultRefineProgram.__call__",
    "response_synthesizers.refine:DefaultRefineProgram.acall",
)

ADAPTER = Adapter(
    requires=["llama-index-core>=0.14.22", "llama-index-workflows>=2.20.0"],
    origin=workflows.ORIGIN,
    pauses=["WaitingForEvent"],
    patches=[
        # Every agent is a workflow.
        Patch("workflows.workflow:Workflow.run", workflows.start_run, workflows.watch_run, opaque=True),
        # Private, but each step, sync or async, is handed to it just before it runs.
        Patch("workflows.runtime.types.step_function:partial", workflows.trace_step),
        Patch(
            "workflows.context.context:Context.wait_for_event",
            lambda call: Scope(),
            raised=workflows.note_wait,
        ),
        *(
            Patch(f"{owner}.call_tool", workflows.start_tool, workflows.finish_tool)
            for owner in (f"{_AGENTS}.base_agent:BaseWorkflowAgent", _TEAM)
        ),
        Patch(f"{_TEAM}.run_agent_step", workflows.note_active_agent),
        *(
            model_patch(f"{_AGENTS}.{owner}.{name}", models.Reader)
            for owner in ("function_agent:FunctionAgent", "react_agent:ReActAgent")
            for name in ("_get_response", "_get_streaming_response")
        ),
        *(
            Patch(
                f"{_CORE}.base.base_retriever:BaseRetriever.{name}",
                engines.start_search,
                engines.finish_search,
            )
            for name in ("retrieve", "aretrieve")
        ),
        *(
            Patch(
                f"{_CORE}.base.base_query_engine:BaseQueryEngine.{name}", engines.start_query, engines.finish
            )
            for name in ("query", "aquery")
        ),
        *(
            Patch(
                f"{_CORE}.response_synthesizers.base:BaseSynthesizer.{name}",
                engines.start_synthesis,
                engines.finish,
            )
            for name in ("synthesize", "asynthesize")
        ),
        *(Patch(f"{_CORE}.llms.llm:LLM.{name}", templates.start_template) for name in _PREDICTIONS),
        *(
            Patch(f"{_CORE}.llms.llm:astream_{kind}_response_to_tokens", templates.note_stream)
            for kind in ("chat", "completion")
        ),
        *(
            Patch(f"{_CORE}.program.{program}.{name}", templates.start_template, optional=True)
            for program in _PROGRAMS
            for name in ("__call__", "acall", "stream_call")
        ),
        *(
            Wrap(f"{_CORE}.program.{program}.astream_call", templates.stream_structured, optional=True)
            for program in _PROGRAMS
        ),
        Patch(f"{_CORE}.llms.llm:LLM.stream_structured_predict", templates.start_template, optional=True),
        Wrap(f"{_CORE}.llms.llm:LLM.astream_structured_predict", templates.stream_structured, optional=True),
        *(
            Patch(f"{_OPENAI}.{name}", templates.start_template, optional=True)
            for name in _OPENAI_PREDICTIONS
        ),
        *(Patch(f"{_CORE}.{target}", templates.start_component, optional=True) for target in _COMPONENTS),
        *(
            Patch(f"{_CORE}.chat_engine.{engine}.{name}", engines.start_chat, engines.finish, optional=True)
            for engine in _CHAT_ENGINES
            for name in ("chat", "achat", "stream_chat", "astream_chat")
        ),
        Patch(
            f"{_CORE}.chat_engine.types:StreamingAgentChatResponse.__post_init__", engines.note_chat_stream
        ),
        *(
            compaction(f"{_CORE}.memory.{target}", optional=True)
            for target in (
                "chat_summary_memory_buffer:ChatSummaryMemoryBuffer._summarize_oldest_chat_history",
                "memory_blocks.fact:FactExtractionMemoryBlock._aput",
            )
        ),
    ],
)
