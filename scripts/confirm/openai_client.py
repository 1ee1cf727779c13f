"""LangChain's real OpenAI client, with a canned reply in place of the network."""

import httpx
from langchain_openai import ChatOpenAI


def calling_with(arguments: str) -> ChatOpenAI:
    call = {"id": "a", "type": "function", "function": {"name": "pay", "arguments": arguments}}
    choice = {"index": 0, "message": {"role": "assistant", "tool_calls": [call]}}
    reply = {"choices": [{**choice, "finish_reason": "tool_calls"}]}
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=reply))
    return ChatOpenAI(
        model="gpt-4o",
        api_key=lambda: "dummy",
        base_url="http://127.0.0.1/v1",
        http_async_client=httpx.AsyncClient(transport=transport),
    )
