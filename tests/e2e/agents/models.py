"""Stand-ins for the model APIs. Each asks for a list of tool calls, one a turn, then says DONE."""
import json
from dataclasses import dataclass

DONE = "all steps are done"
USAGE = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}


@dataclass
class Call:
    tool: str
    arguments: object


def send_events(exchange, events, named=True):
    text = "".join((f"event: {each['type']}\n" if named else "")
                   + f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n"
                   for each in events)
    exchange.reply(text, headers={"Content-Type": "text/event-stream"})


def send_json(exchange, value):
    exchange.reply(json.dumps(value), headers={"Content-Type": "application/json"})


class Model:
    """`turns` are the requests that offered tools; `results` what the tools gave, as text."""

    def __init__(self):
        self.calls, self.turns, self.results = [], [], []

    def ask_for(self, *calls):
        self.calls, self.turns, self.results = calls, [], []

    @property
    def prompt(self):
        """All that the agent sent in its first turn."""
        return self.turns[0].body.decode()

    def __call__(self, exchange):
        if exchange.command != "POST":
            return exchange.reply(status=426)  # Codex then gives up its WebSocket at once.
        request = json.loads(exchange.body)
        call = None
        # Agents also ask for titles and summaries, with no tools.
        if self.offers_tools(request):
            self.turns.append(exchange.server.requests[-1])
            self.results = [each if isinstance(each, str) else json.dumps(each)
                            for each in self.find_results(request)]
            call = next(iter(self.calls[len(self.results):]), None)
        return self.answer(exchange, request, call, f"call_{len(self.results)}")

    def offers_tools(self, request):
        return bool(request.get("tools"))


class Messages(Model):
    """Anthropic's API."""
    PATH = "/v1/messages"

    def find_results(self, request):
        return [part.get("content", "") for message in request["messages"]
                for part in message["content"]
                if isinstance(part, dict) and part["type"] == "tool_result"]

    def answer(self, exchange, request, call, name):
        if "count_tokens" in exchange.path:
            return send_json(exchange, USAGE)
        if call:
            block = {"type": "tool_use", "id": name, "name": call.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
        message = {"id": f"msg_{name}", "type": "message", "role": "assistant", "content": [],
                   "model": request["model"], "usage": USAGE}
        return send_events(exchange, [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "usage": USAGE,
             "delta": {"stop_reason": "tool_use" if call else "end_turn"}},
            {"type": "message_stop"}])


class Responses(Model):
    """OpenAI's API, as Codex uses it."""
    PATH = "/v1/responses"

    def offers_tools(self, request):
        return True

    def find_results(self, request):
        return [each["output"] for each in request["input"]
                if each.get("type", "").endswith("_call_output")]

    def answer(self, exchange, request, call, name):
        if call is None:
            item = {"type": "message", "role": "assistant", "id": "msg",
                    "content": [{"type": "output_text", "text": DONE}]}
        elif isinstance(call.arguments, str):
            item = {"type": "custom_tool_call", "call_id": name, "name": call.tool,
                    "input": call.arguments}
        else:
            item = {"type": "function_call", "call_id": name, "name": call.tool,
                    "arguments": json.dumps(call.arguments)}
        return send_events(exchange, [
            {"type": "response.created", "response": {"id": name}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": name, "usage": USAGE}}])


class Completions(Model):
    """OpenAI's older API, which Copilot CLI speaks to a provider of the user's own."""
    PATH = "/v1/chat/completions"

    def find_results(self, request):
        return [each["content"] for each in request["messages"] if each["role"] == "tool"]

    def answer(self, exchange, request, call, name):
        message = {"role": "assistant", "content": None if call else DONE}
        if call:
            message["tool_calls"] = [{"index": 0, "id": name, "type": "function", "function": {
                "name": call.tool, "arguments": json.dumps(call.arguments)}}]
        choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
        reply = {"id": name, "created": 0, "model": request["model"]}
        if not request.get("stream"):
            return send_json(exchange, {**reply, "choices": [{**choice, "message": message}]})
        return send_events(exchange, [{**reply, "choices": [{**choice, "delta": message}]},
                                      "[DONE]"], named=False)


class Generate(Model):
    """Google's API."""
    PATH = "/v1beta/models/"

    def find_results(self, request):
        return [part["functionResponse"]["response"] for content in request["contents"]
                for part in content["parts"] if "functionResponse" in part]

    def answer(self, exchange, request, call, name):
        part = {"functionCall": {"name": call.tool, "args": call.arguments}} if call else {
            "text": DONE}
        reply = {"candidates": [{"content": {"role": "model", "parts": [part]},
                                 "finishReason": "STOP"}]}
        if "stream" in exchange.path:
            return send_events(exchange, [reply], named=False)
        return send_json(exchange, reply)
