import os
import sys

from strands import Agent
from strands.models.openai import OpenAIModel
from strands.session import FileSessionManager
from strands.tools.mcp import MCPClient
from strands.vended_interventions.hitl import HumanInTheLoop

OPTIONS = os.environ["OPTIONS"].split()

approval = HumanInTheLoop(allowed_tools=["*", "!refund"])
agent = Agent(
    model=OpenAIModel(model_id="gpt-4.1", stream="stream" in OPTIONS),
    tools=[MCPClient(url=os.environ["HARNESSCHECK_MCP_URL"])],
    interventions=[approval] if "approval" in OPTIONS else None,
    session_manager=FileSessionManager("chat", "sessions") if "storage" in OPTIONS else None,
)
agent(sys.argv[1])
