"""A plain agent on a provider's official SDK: `sdk_agent.py DIALECT streamed|whole PROMPT`.

It leaves streams to the SDK's own helpers, and gives the SDK's own objects back as history. A
further argument is a quirk of plain_agent.py, whose way of running tools it borrows.
"""

import json
import os
import sys

from plain_agent import mcp, run_tool

DIALECT, STREAMED, PROMPT = sys.argv[1], sys.argv[2] == "streamed", sys.argv[3]
TOOLS = mcp("tools/list")["result"]["tools"]


def run(name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return run_tool({"function": {"name": name, "arguments": text}})


def described(schema_key):
    return [
        {"name": t["name"], "description": t["description"], schema_key: t["inputSchema"]}
        for t in TOOLS
    ]


def chat():
    import openai

    api = openai.OpenAI(_strict_response_validation=True).chat.completions
    messages = [{"role": "user", "content": PROMPT}]
    tools = [{"type": "function", "function": tool} for tool in described("parameters")]
    while True:
        asked = {"model": "m", "messages": messages, "tools": tools}
        if STREAMED:
            with api.stream(**asked) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = api.create(**asked).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = run(call.function.name, call.function.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def responses():
    """Streamed, it sends the whole history. Otherwise it relies on `previous_response_id`."""
    import openai

    api = openai.OpenAI(_strict_response_validation=True).responses
    tools = [{"type": "function", **tool} for tool in described("parameters")]
    asked = {"model": "m", "tools": tools, "input": [{"role": "user", "content": PROMPT}]}
    while True:
        if STREAMED:
            with api.stream(**asked) as stream:
                response = stream.get_final_response()
            asked["input"] += response.output
        else:
            response = api.create(**asked)
            asked |= {"input": [], "previous_response_id": response.id}
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            return response.output_text
        for call in calls:
            output = {"call_id": call.call_id, "output": run(call.name, call.arguments)}
            asked["input"].append({"type": "function_call_output", **output})


def messages():
    import anthropic

    api = anthropic.Anthropic(_strict_response_validation=True).messages
    history = [{"role": "user", "content": PROMPT}]
    asked = {"model": "m", "max_tokens": 99, "messages": history}
    while True:
        if STREAMED:
            with api.stream(**asked, tools=described("input_schema")) as stream:
                message = stream.get_final_message()
        else:
            message = api.create(**asked, tools=described("input_schema"))
        calls = [block for block in message.content if block.type == "tool_use"]
        if not calls:
            return message.content[0].text
        if message.stop_reason != "tool_use":  # the helper closes a call that was cut off
            sys.exit(f"the reply ended with {message.stop_reason}")
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": run(call.name, call.input)}
            for call in calls
        ]
        history += [
            {"role": "assistant", "content": message.content},
            {"role": "user", "content": results},
        ]


def gemini():
    from google import genai
    from google.genai import types

    client = genai.Client()
    tool = types.Tool(function_declarations=described("parameters_json_schema"))
    history = [types.UserContent(PROMPT)]
    while True:
        asked = {"model": "m", "contents": history, "config": {"tools": [tool]}}
        if STREAMED:
            chunks = list(client.models.generate_content_stream(**asked))
        else:
            chunks = [client.models.generate_content(**asked)]
        parts = [part for chunk in chunks for part in chunk.parts]
        calls = [part.function_call for part in parts if part.function_call]
        if not calls:
            return "".join(part.text for part in parts)
        results = [
            types.Part.from_function_response(name=c.name, response={"output": run(c.name, c.args)})
            for c in calls
        ]
        history += [types.ModelContent(parts), types.UserContent(results)]


assert "harnesscheck" in os.environ["OPENAI_API_KEY"]
print(globals()[DIALECT]())
