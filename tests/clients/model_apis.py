"""The three vendors' streaming formats, as far as a tool call, its result and a last word need them.

`call` looks its tool up in the request, so it fails if the client did not offer that tool to the model.
"""

import json


def _offered(tools, name):
    assert name in tools, f"the client offers no {name}, only {', '.join(tools)}"
    return tools[name]


def _text(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


class VendorApi:
    @classmethod
    def search(cls, body, tool):
        """The call that loads a tool, where the client holds it back until the model asks."""


class AnthropicMessages(VendorApi):
    PATH = "/v1/messages"

    @classmethod
    def search(cls, body, tool):
        name = f"mcp__codeweir__{tool}"
        if all(each["name"] != name for each in body["tools"]):
            return cls._use(f"search_{tool}", "ToolSearch", {"query": f"select:{name}", "max_results": 1})
        return None

    @classmethod
    def call(cls, body, id, tool, arguments):
        name = _offered({each["name"]: each for each in body["tools"]}, f"mcp__codeweir__{tool}")["name"]
        return cls._use(id, name, arguments)

    @classmethod
    def _use(cls, id, name, arguments):
        block = {"type": "tool_use", "id": id, "name": name, "input": {}}
        return cls._stream(block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}, "tool_use")

    @classmethod
    def say(cls, text):
        return cls._stream({"type": "text", "text": ""}, {"type": "text_delta", "text": text}, "end_turn")

    @staticmethod
    def result(body, id):
        blocks = [block for said in body["messages"] if isinstance(said["content"], list) for block in said["content"]]
        (content,) = [block["content"] for block in blocks if block.get("tool_use_id") == id]
        return _text(content)

    @staticmethod
    def _stream(block, delta, stop_reason):
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage}
        return [
            {"type": "message_start", "message": message | {"id": f"msg_{block.get('id', 'text')}"}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
            {"type": "message_stop"},
        ]


class OpenAIResponses(VendorApi):
    PATH = "/responses"

    @classmethod
    def call(cls, body, id, tool, arguments):
        namespace = _offered({each.get("name", each["type"]): each for each in body["tools"]}, "mcp__codeweir")
        _offered({each["name"]: each for each in namespace["tools"]}, tool)
        call = {"type": "function_call", "call_id": id, "namespace": namespace["name"], "name": tool}
        return cls._stream(call | {"arguments": json.dumps(arguments)})

    @classmethod
    def say(cls, text):
        return cls._stream({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})

    @staticmethod
    def result(body, id):
        (output,) = [item["output"] for item in body["input"] if item.get("call_id") == id and "output" in item]
        return _text(output)

    @staticmethod
    def _stream(item):
        return [
            {"type": "response.created", "response": {"id": "response"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "response"}},
        ]


class GeminiContent(VendorApi):
    PATH = ":streamGenerateContent"

    @classmethod
    def call(cls, body, id, tool, arguments):
        tools = {each["name"]: each for group in body["tools"] for each in group.get("functionDeclarations", ())}
        declared = _offered(tools, f"mcp_codeweir_{tool}")
        # The client adds this to each tool's schema, so a real model sends it.
        if "wait_for_previous" in declared["parametersJsonSchema"]["properties"]:
            arguments = arguments | {"wait_for_previous": True}
        return cls._stream({"functionCall": {"id": id, "name": declared["name"], "args": arguments}})

    @classmethod
    def say(cls, text):
        return cls._stream({"text": text})

    @staticmethod
    def result(body, id):
        results = [part.get("functionResponse", {}) for said in body["contents"] for part in said["parts"]]
        (response,) = [result["response"] for result in results if result.get("id", "").endswith(id)]
        return response.get("output") or response["error"]

    @staticmethod
    def _stream(part):
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]
