"""Every adapter, listed here so that none is imported before the package that it patches."""

import os

# Name: (the adapter's module under `turntrace`, the packages whose import applies it).
# Each package must be a regular one, not a namespace, and hold the modules that are patched.
Table = dict[str, tuple[str, tuple[str, ...]]]

AGENTS: Table = {
    "agent-framework": ("agents.agent_framework", ("agent_framework",)),
    "agno": ("agents.agno", ("agno",)),
    "autogen": ("agents.autogen", ("autogen_agentchat", "autogen_core")),
    "claude-agent-sdk": ("agents.claude_agent_sdk", ("claude_agent_sdk",)),
    "crewai": ("agents.crewai", ("crewai",)),
    "dspy": ("agents.dspy", ("dspy",)),
    "google-adk": ("agents.google_adk", ("google.adk",)),
    "haystack": ("agents.haystack", ("haystack",)),
    "instructor": ("agents.instructor", ("instructor",)),
    "langgraph": (
        "agents.langgraph",
        (
            *("langgraph.pregel", "langgraph.prebuilt", "deepagents"),
            *("langchain", "langchain_core", "langchain_classic"),
        ),
    ),
    "llama-index": ("agents.llama_index", ("llama_index.core", "llama_index.llms.openai", "workflows")),
    "mcp": ("agents.mcp", ("mcp",)),
    "openai-agents": ("agents.openai_agents", ("agents",)),
    "pi-rpc": ("pi.rpc", ("pi_agent",)),
    "pydantic-ai": ("agents.pydantic_ai", ("pydantic_ai",)),
    "smolagents": ("agents.smolagents", ("smolagents",)),
    "strands": ("agents.strands", ("strands",)),
    "tau": ("pi.tau", ("tau_ai", "tau_agent", "tau_coding")),
}

TRANSPORTS: Table = {
    "httpx": ("transports.httpx_tap", ("httpx", "httpx2")),
    "aiohttp": ("transports.aiohttp_tap", ("aiohttp",)),
    "urllib3": ("transports.urllib3_tap", ("urllib3",)),
    "http-client": ("transports.http_client_tap", ()),  # See AT_FIRST_CALL.
    "lm15": ("transports.lm15_tap", ("dspy._vendor.lm15",)),
    "websockets": ("transports.websockets_tap", ("websockets",)),
    "client-retries": (
        "transports.retries",
        (
            *("openai", "anthropic", "groq", "cerebras.cloud.sdk"),
            *("google.genai", "botocore", "aiobotocore", "dspy"),
        ),
    ),
}

# Most programs import it for other reasons, so it is patched only once it carries a model call.
AT_FIRST_CALL: Table = {"http-client": (TRANSPORTS["http-client"][0], ("http.client",))}

WEB: Table = {
    "web": ("web", ("starlette", "flask", "django.core.handlers", "mcp", "engineio", "gradio", "streamlit"))
}

JOBS: Table = {
    "arq": ("process.jobs.arq", ("arq",)),
    "celery": ("process.jobs.celery", ("celery",)),
    "dramatiq": ("process.jobs.dramatiq", ("dramatiq",)),
    "temporal": ("process.jobs.temporal", ("temporalio",)),
}

# Nearly every program imports these, so they are patched only once it imports an SDK.
WITH_AN_SDK: Table = {
    "pools": ("process.pools", ("concurrent.futures", "multiprocessing")),
    "children": ("process.children", ("subprocess", "multiprocessing", "os", "threading")),
    "exit": ("process.exits", ("os", "_signal", "signal")),
    "green-threads": ("process.green_threads", ("gevent", "eventlet")),
    "other-tracers": ("process.tracers", ("opentelemetry.sdk.trace",)),
}

# A request's first block may be entered on one of these threads, which is too late to patch them.
BEFORE_A_CONTEXT: Table = {"anyio": ("process.anyio_threads", ("anyio",))}

# Patched only once the app enters `turntrace.context`.
WITH_A_CONTEXT: Table = {
    "context": (
        "carrying",
        (
            *("threading", "queue", "concurrent.futures", "multiprocessing", "asyncio", "uvloop", "anyio"),
            *("starlette", "sse_starlette", "werkzeug", "django"),
        ),
    ),
}


def at_start() -> Table:
    table = TRANSPORTS | AGENTS | WEB | JOBS
    if os.environ.get("AWS_LAMBDA_FUNCTION_NAME"):
        table["aws-lambda"] = ("process.jobs.aws_lambda", ("awslambdaric", *lambda_handler()[:1]))
    return table


def lambda_handler() -> tuple[str, ...]:
    """The handler's module and function, if the runtime names them."""
    module, _, function = os.environ.get("_HANDLER", "").replace("/", ".").rpartition(".")
    return (module, function) if module else ()
