"""The attribute names that several modules write or read. A name that only one uses stays there."""

from typing import Final

# Every span of a trace.
SESSION_ID: Final = "session.id"
CONVERSATION_ID: Final = "gen_ai.conversation.id"
USER_ID: Final = "user.id"
TENANT: Final = "turntrace.tenant"
TRACE_NAME: Final = "langfuse.trace.name"
TAGS: Final = "langfuse.trace.tags"
METADATA_PREFIX: Final = "langfuse.trace.metadata."
ENVIRONMENT: Final = "langfuse.environment"
RELEASE: Final = "langfuse.release"

# What a span is, and how it ended.
OPERATION: Final = "gen_ai.operation.name"
OBSERVATION_TYPE: Final = "langfuse.observation.type"
OBSERVATION_MODEL: Final = "langfuse.observation.model.name"
COMPLETION_START_TIME: Final = "langfuse.observation.completion_start_time"
IS_APP_ROOT: Final = "langfuse.internal.is_app_root"
IS_OBSERVED_ROOT: Final = "turntrace.observed_root"  # Our first span under one of Langfuse's SDK.
LEVEL: Final = "langfuse.observation.level"
STATUS_MESSAGE: Final = "langfuse.observation.status_message"
OBSERVATION_METADATA_PREFIX: Final = "langfuse.observation.metadata."
INFERRED: Final = "turntrace.inferred"
INTERRUPTED: Final = "turntrace.interrupted"
AGENT_NAME: Final = "gen_ai.agent.name"
WORKFLOW_NAME: Final = "gen_ai.workflow.name"
PROMPT_NUMBER: Final = "turntrace.prompt_number"
TOOL_NAME: Final = "gen_ai.tool.name"
TOOL_TYPE: Final = "gen_ai.tool.type"  # `extension` for one that the provider ran.
TOOL_CALL_ID: Final = "gen_ai.tool.call.id"
OUTCOME: Final = "turntrace.outcome"
ERROR_TYPE: Final = "error.type"
TERMINATED_BY: Final = "turntrace.terminated_by"
SCORE_PREFIX: Final = "turntrace.score."

# A model call.
PROVIDER: Final = "gen_ai.provider.name"
API: Final = "turntrace.api"
PURPOSE: Final = "turntrace.purpose"
PARAMETER_PREFIX: Final = "gen_ai.request."
REQUEST_MODEL: Final = "gen_ai.request.model"
RESPONSE_MODEL: Final = "gen_ai.response.model"
FINISH_REASONS: Final = "gen_ai.response.finish_reasons"
STATUS_CODE: Final = "http.response.status_code"
TIME_TO_FIRST_AUDIO: Final = "turntrace.time_to_first_audio"
TIME_TO_FIRST_CHUNK: Final = "gen_ai.response.time_to_first_chunk"
TIME_TO_FIRST_TOKEN: Final = "turntrace.time_to_first_token"

# Usage and cost.
INPUT_TOKENS: Final = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS: Final = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS: Final = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS: Final = "gen_ai.usage.cache_write.input_tokens"
REASONING_TOKENS: Final = "gen_ai.usage.reasoning.output_tokens"
USAGE_DETAILS: Final = "langfuse.observation.usage_details"
NO_USAGE: Final = '{"total":0}'  # As its value, this stops Langfuse from estimating tokens and cost.
USAGE_MISSING: Final = "turntrace.usage.missing"
USAGE_PARTIAL: Final = "turntrace.usage.partial"
COST: Final = "gen_ai.usage.cost"
COST_DETAILS: Final = "langfuse.observation.cost_details"
COST_EXCLUDES: Final = "turntrace.cost.excludes"
CACHE_SAVING: Final = "turntrace.usage.cache_saving"
CACHE_WRITE_PREMIUM: Final = "turntrace.usage.cache_write_premium"

# Findings. A root lists all of its trace's codes.
FINDINGS: Final = "turntrace.findings"
CACHE_MISS: Final = "turntrace.cache.miss"
CACHE_MISS_AT: Final = "turntrace.cache.miss_at"
CACHE_MISS_CHANGE: Final = "turntrace.cache.miss_change"
CACHE_MISSED_TOKENS: Final = "turntrace.cache.missed_tokens"
CACHE_MISS_COST: Final = "turntrace.cache.miss_cost"
CACHE_EARLIER_CALL: Final = "turntrace.cache.earlier_call"  # `TRACE-SPAN` in hex, within one conversation.
LOOP_LENGTH: Final = "turntrace.loop.length"  # The calls in a cycle, on each from the one with the finding.
ADDED_BY: Final = "turntrace.context.added_by"
ADDED_TOKENS: Final = "turntrace.context.added_tokens"
# Only in the local store, on a call that offers tools.
REQUEST_BYTES: Final = "turntrace.request.bytes"
OFFERED_TOOLS: Final = "turntrace.request.tools"  # A JSON object: each definition's bytes, by tool name.
REQUESTED_TOOLS: Final = "turntrace.response.tools"  # Those of them that the reply asks for.

# Content.
SYSTEM_INSTRUCTIONS: Final = "gen_ai.system_instructions"
INPUT_MESSAGES: Final = "gen_ai.input.messages"
OUTPUT_MESSAGES: Final = "gen_ai.output.messages"
TOOL_DEFINITIONS: Final = "gen_ai.tool.definitions"
TOOL_ARGUMENTS: Final = "gen_ai.tool.call.arguments"
TOOL_RESULT: Final = "gen_ai.tool.call.result"
OBSERVATION_INPUT: Final = "langfuse.observation.input"
OBSERVATION_OUTPUT: Final = "langfuse.observation.output"
