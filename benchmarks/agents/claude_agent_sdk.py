"""Claude Agent SDK. Each run starts the real CLI, whose own CPU is not counted."""

from benchmarks.child.script import ANTHROPIC_MODEL, INSTRUCTIONS, PROMPT, lookup

REQUIREMENTS = ["claude-agent-sdk==0.2.205"]
PEERS = {"openinference": ["openinference-instrumentation-claude-agent-sdk==0.1.22"]}
ENVIRONMENT = {
    "CLAUDE_AGENT_SDK_MCP_NO_PREFIX": "1",  # The model asks for `lookup` by its plain name.
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_TELEMETRY": "1",
}


def build(url):
    import claude_agent_sdk as sdk

    @sdk.tool("lookup", "Find an order.", {"order": str})
    async def find(arguments):
        return {"content": [{"type": "text", "text": lookup(**arguments)}]}

    # The CLI is not Python, so it is kept on loopback by a proxy that serves nothing: the model's server.
    proxies = {"HTTPS_PROXY": url, "HTTP_PROXY": url, "NO_PROXY": "127.0.0.1"}
    options = sdk.ClaudeAgentOptions(
        model=ANTHROPIC_MODEL,
        system_prompt=INSTRUCTIONS,
        tools=[],
        allowed_tools=["lookup", "mcp__app__lookup"],
        mcp_servers={"app": sdk.create_sdk_mcp_server("app", tools=[find])},
        setting_sources=[],
        env={"ANTHROPIC_BASE_URL": url, **proxies},
    )

    async def run():
        return [message async for message in sdk.query(prompt=PROMPT, options=options)][-1].result

    return run
