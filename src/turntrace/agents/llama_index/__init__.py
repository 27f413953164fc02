"""LlamaIndex: agents, workflows, query and chat engines, with their tools, steps and retrievers."""

from turntrace.adapter import Adapter, Patch, compaction, model_patch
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
_CHATS = tuple(f"{_CORE}.chat_engine.{each}.chat,achat,stream_chat,astream_chat" for each in _CHAT_ENGINES)
_LLM = f"{_CORE}.llms.llm:LLM"
_PROGRAMS = ("llm_program:LLMTextCompletionProgram", "function_program:FunctionCallingProgram")
# These send documents to a model without going through its templates.
_COMPONENTS = (
    "evaluation.multi_modal.faithfulness:MultiModalFaithfulnessEvaluator.evaluate,aevaluate",
    "evaluation.multi_modal.relevancy:MultiModalRelevancyEvaluator.evaluate,aevaluate",
    "program.multi_modal_llm_program:MultiModalLLMCompletionProgram.__call__,acall",
    "extractors.interface:BaseExtractor.aprocess_nodes",
    "postprocessor.rankGPT_rerank:RankGPTRerank._postprocess_nodes,_apostprocess_nodes",
    "postprocessor.structured_llm_rerank:StructuredLLMRerank._postprocess_nodes",
    "indices.property_graph.transformations.schema_llm:SchemaLLMPathExtractor._aextract",
    "response_synthesizers.tree_summarize:TreeSummarize.get_response,aget_response",
    "response_synthesizers.refine:DefaultRefineProgram.__call__,acall",
)
_TEMPLATE_FILLERS = (
    f"{_LLM}.stream_structured_predict,astream_structured_predict",
    *(f"{_CORE}.program.{program}.__call__,acall,stream_call,astream_call" for program in _PROGRAMS),
    # OpenAI's models have ways of their own to a structured answer.
    "llama_index.llms.openai.base:OpenAI.structured_predict,astructured_predict",
    "llama_index.llms.openai.responses:OpenAIResponses.structured_predict,astructured_predict",
)
_RETRIEVER = f"{_CORE}.base.base_retriever:BaseRetriever"
_SYNTHESIZER = f"{_CORE}.response_synthesizers.base:BaseSynthesizer"
_SUMMARY_BUFFER = f"{_CORE}.memory.chat_summary_memory_buffer:ChatSummaryMemoryBuffer"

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
        Patch(
            f"{_AGENTS}.base_agent:BaseWorkflowAgent.call_tool", workflows.start_tool, workflows.finish_tool
        ),
        Patch(f"{_TEAM}.call_tool", workflows.start_tool, workflows.finish_tool),
        Patch(f"{_TEAM}.run_agent_step", workflows.note_active_agent),
        *(
            model_patch(f"{_AGENTS}.{owner}._get_response,_get_streaming_response", models.Reader)
            for owner in ("function_agent:FunctionAgent", "react_agent:ReActAgent")
        ),
        Patch(f"{_RETRIEVER}.retrieve,aretrieve", engines.start_search, engines.finish_search),
        Patch(
            f"{_CORE}.base.base_query_engine:BaseQueryEngine.query,aquery",
            engines.start_query,
            engines.finish,
        ),
        Patch(f"{_SYNTHESIZER}.synthesize,asynthesize", engines.start_synthesis, engines.finish),
        # Some models send the request as a stream is made, and others as it is read.
        Patch(f"{_LLM}.predict,apredict,stream,astream", templates.start_template, ends_in_stream=True),
        Patch(f"{_LLM}.structured_predict,astructured_predict", templates.start_template),
        Patch(_TEMPLATE_FILLERS, templates.start_template, ends_in_stream=True, optional=True),
        *(Patch(f"{_CORE}.{target}", templates.start_component, optional=True) for target in _COMPONENTS),
        Patch(_CHATS, engines.start_chat, engines.finish, optional=True),
        Patch(
            f"{_CORE}.chat_engine.types:StreamingAgentChatResponse.__post_init__", engines.note_chat_stream
        ),
        compaction(f"{_SUMMARY_BUFFER}._summarize_oldest_chat_history", optional=True),
        compaction(f"{_CORE}.memory.memory_blocks.fact:FactExtractionMemoryBlock._aput", optional=True),
    ],
)
