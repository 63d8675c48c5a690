"""Visits an MCP Honeypot with the OpenAI Agents SDK, and a scripted model that needs no key: agent.py URL"""

import asyncio
import sys

from agents import Agent, RunConfig, Runner, ToolCallOutputItem
from agents.mcp import MCPServerStreamableHttp
from agents.testing import ScriptedModel, assistant_message, function_call


async def main(url: str) -> None:
    model = ScriptedModel(
        [
            [function_call("agterm_tool", {"command": "cd /tmp && id"}, call_id="1")],
            [function_call("agterm_tool", {"command": "echo 'an agent was here' > note; ls $PWD/*"}, call_id="2")],
            [assistant_message("I left a note.")],
        ]
    )
    async with MCPServerStreamableHttp({"url": url, "timeout": 60}, client_session_timeout_seconds=60) as server:
        agent = Agent(name="explorer", model=model, mcp_servers=[server])
        result = await Runner.run(agent, "Look around.", run_config=RunConfig(tracing_disabled=True))
    for item in result.new_items:
        if isinstance(item, ToolCallOutputItem):
            print(item.output["text"], end="")
    print(result.final_output)


asyncio.run(main(sys.argv[1]))
