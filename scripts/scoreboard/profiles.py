"""The rows that are judged in process: the built-in profiles, and the AI SDK's adapter."""

import json
from dataclasses import dataclass
from importlib.metadata import version

from scripts.scoreboard.environments import ROOT

# By framework: its packages, and the script under scripts/ that confirms its findings.
FRAMEWORKS = {
    "LangChain": (("langchain", "langchain-core"), "confirm/on_langchain.py"),
    "LangGraph": (("langgraph",), "confirm/on_langgraph.py"),
    "Pydantic AI": (("pydantic-ai-slim",), "confirm/on_pydantic_ai.py"),
    "OpenAI Agents": (("openai-agents",), "confirm/on_openai_agents.py"),
    "AI SDK": (("ai",), "../examples/typescript/src/ai-sdk/confirm.ts"),
}
_STOCK, _HARDENED, _GUARDED = "as it comes", "with our fixes", "with [the guard](guard.md)"


@dataclass(frozen=True)
class Profile:
    name: str
    framework: str
    about: str

    @property
    def key(self) -> str:
        """A program has some of the same names."""
        return f"profile:{self.name}"

    @property
    def target(self) -> list[str]:
        if self.framework != "AI SDK":
            return [self.name]
        adapter = "node examples/typescript/dist/ai-sdk/adapter.js"
        return ["--cmd", f"{adapter} {self.name.partition(':')[2]}".strip()]

    def versions(self) -> dict[str, str]:
        packages, _ = FRAMEWORKS[self.framework]
        if self.framework != "AI SDK":
            return {package: version(package) for package in packages}
        lock = json.loads((ROOT / "examples/typescript/package-lock.json").read_bytes())["packages"]
        return {package: lock[f"node_modules/{package}"]["version"] for package in packages}


PROFILES = (
    Profile("langchain", "LangChain", _STOCK),
    Profile("langchain:retry", "LangChain", "with `ToolRetryMiddleware()`"),
    Profile("langchain:hardened", "LangChain", _HARDENED),
    Profile("langchain:guarded", "LangChain", _GUARDED),
    Profile("langgraph", "LangGraph", _STOCK),
    Profile("langgraph:retry", "LangGraph", "with `RetryPolicy()`"),
    Profile("langgraph:hardened", "LangGraph", _HARDENED),
    Profile("langgraph:guarded", "LangGraph", _GUARDED),
    Profile("pydantic-ai", "Pydantic AI", _STOCK),
    Profile("pydantic-ai:hardened", "Pydantic AI", _HARDENED),
    Profile("pydantic-ai:guarded", "Pydantic AI", _GUARDED),
    Profile("openai-agents", "OpenAI Agents", _STOCK),
    Profile("openai-agents:retry", "OpenAI Agents", "with `max_retry_attempts=2`"),
    Profile("openai-agents:hardened", "OpenAI Agents", _HARDENED),
    Profile("openai-agents:guarded", "OpenAI Agents", _GUARDED),
    Profile("ai-sdk", "AI SDK", _STOCK),
    Profile("ai-sdk:json-schema", "AI SDK", "with `jsonSchema()`"),
    Profile("ai-sdk:hardened", "AI SDK", _HARDENED),
)
