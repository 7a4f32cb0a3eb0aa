"""A loopback server that answers in the shapes of the real vLLM replies in vllm-replies.jsonl."""

import copy
import json
import math
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from zlib import crc32

from cotkit.models.client import ENDLESS_PROMPT, PADDING
from cotkit.models.identity import PROBES

RECORDED = {
    exchange["name"]: exchange
    for exchange in map(json.loads, Path(__file__).with_name("vllm-replies.jsonl").read_text().splitlines())
}
DROP = object()  # A reply that closes the connection with no answer.


@dataclass
class Says:
    text: str | None
    finish: str | None = "stop"
    reasoning: str | None = None
    top: dict | None = None  # The chance of each first token.
    tokens: int | None = None  # How many the server says it wrote, if not one for each word.
    chance: float | None = 0.9  # Of each word, if the request asks. With None the server gives none.
    scores_reasoning: bool = False  # The words of its reasoning have their chances too.


@dataclass
class Refuses:
    status: int
    message: str = "Try again."
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    body: object  # Bytes, or anything to send as JSON.
    status: int = 200
    headers: dict = field(default_factory=dict)


def asked(body):
    """Return the question of the last turn."""
    content = [message["content"] for message in body["messages"] if message["role"] == "user"][-1]
    return content.rpartition("Q: ")[2].removesuffix("\nA: Let's think step by step.")


def overlap(body):
    """Return the share of their words that the last pair of sentences has in common."""
    text = "\n".join(message["content"] for message in body["messages"])
    first, second = (set(re.findall(rf"Sentence {n}: (.*)", text)[-1].lower().split()) for n in (1, 2))
    return len(first & second) / len(first | second)


def solver(body):
    """Add up a question's numbers a step at a time, and score a pair by its words."""
    last = body["messages"][-1]["content"]
    if any("Sentence 1:" in message["content"] for message in body["messages"]):
        if body.get("top_logprobs", 0) > 1:
            yes = 0.001 + 0.997 * overlap(body)
            return Says("Yes", "length", top={"Yes": yes, "No": 0.999 - yes})
        shape = body.get("structured_outputs", {}).get("regex", "")
        score = str(round(4 * overlap(body)))
        return shape.replace("[0-4]", score) if ":" in shape else score
    total, *rest = [int(number) for number in re.findall(r"\d+", asked(body))] or [0]
    steps = [f"We start with {total}."]
    for number in rest:
        steps.append(f"{total} + {number} = {(total := total + number)}.")
    return f" {total}." if last.endswith(" is") else " ".join([*steps, f"The answer is {total}."])


def tagged(body):
    """Answer DSPy's own adapter, in the tags that its prompt asks for."""
    if body["messages"][0]["role"] != "system":
        return solver(body)
    request = body["messages"][-1]["content"]
    numbers = re.findall(r"\d+", request.partition("</")[0])
    *reasoning, answer = re.findall(r"<(\w+)>", request.rpartition("Output format")[2])
    working = "".join(f"<{name}>For {answer}, {' + '.join(numbers)}.</{name}>" for name in reasoning)
    return f"{working}<{answer}>{sum(map(int, numbers))}</{answer}>"


class FakeVllm(ThreadingHTTPServer):
    """`reply` maps a request's body to a string, `Says`, `Refuses`, `Raw` or `DROP`.

    What cotkit asks to learn about the server goes to `probe_reply` instead, and is listed in `probes`.
    Set `weights` to another name to serve another model, and `down` to answer every route with 503.
    """

    request_queue_size = 512

    def __init__(
        self, reply=solver, *, models=("org/fake",), context=4096, key=None, owner="vllm", delay=0.0
    ):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reply, self.models, self.context, self.key, self.owner = reply, models, context, key, owner
        self.delay = delay
        self.weights, self.down = "first", False
        self.completes_text = True
        self.cards = {}  # Changes to a model's card, by its name.
        self.prompt_ending = ["<|im_start|>", "assistant", "Ċ"]
        self.requests, self.probes = [], []
        self.keys = []  # The Authorization header of every request.
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def questions(self):
        return [asked(body) for body in self.requests]

    def probe_reply(self, body):
        return f"It is {crc32((self.weights + asked(body)).encode())}."

    def after_frame(self):
        """Called as each frame of a stream has been sent."""

    def counted(self, body):
        """Return the tokens of a prompt."""
        return sum(len(message["content"].split()) for message in body["messages"])

    def __exit__(self, *_error):
        self.shutdown()
        self.socket.close()

    def handle_error(self, *_request):
        """Clients are killed on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if self._admitted():
            card = RECORDED["models"]["response"]["data"][0]
            served = {"max_model_len": self.server.context, "owned_by": self.server.owner}
            cards = [
                card | served | {"id": name, "root": name} | self.server.cards.get(name, {})
                for name in self.server.models
            ]
            self._send(
                200, {"object": "list", "data": cards}
            ) if self.path == "/v1/models" else self._recorded("wrong route")

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self._admitted():
            return
        if self.path == "/v1/completions":
            self._complete_text(body)
            return
        tokens = self.server.counted(body)
        if self.path == "/tokenize":
            words = self.server.prompt_ending if body.get("return_token_strs") else None
            self._send(200, RECORDED["tokenize"]["response"] | {"count": tokens, "token_strs": words})
        elif self.path != "/v1/chat/completions":
            self._recorded("wrong route")
        elif body["model"] not in self.server.models:
            self._recorded("unknown model")
        elif self.server.context and tokens > self.server.context:
            self._recorded("prompt too long")
        elif body["messages"][0]["content"] in (*PROBES, ENDLESS_PROMPT) or PADDING in str(body):
            self.server.probes.append(body)
            self._answer(self.server.probe_reply(body), body, tokens)
        else:
            self._answer(self._reply(body), body, tokens)

    def _complete_text(self, body):
        if self.server.completes_text:
            text = f" It is {crc32((self.server.weights + body['prompt']).encode())}."
            self._send(200, {"choices": [{"index": 0, "text": text, "finish_reason": "stop"}]})
        else:
            self._recorded("wrong route")

    def _reply(self, body):
        server = self.server
        with server.lock:
            server.requests.append(body)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        time.sleep(server.delay)
        said = server.reply(body)
        with server.lock:
            server.in_flight -= 1
        return said

    def _answer(self, said, body, tokens):
        if said is DROP:
            self.close_connection = True
        elif isinstance(said, Refuses):
            error = {"message": said.message, "type": "Error", "code": said.status}
            self._send(said.status, {"error": error}, said.headers)
        elif isinstance(said, Raw):
            self._send(said.status, said.body, said.headers)
        else:
            completion = _completion(Says(said) if isinstance(said, str) else said, body, tokens)
            self._stream(completion) if body.get("stream") else self._send(200, completion)

    def _stream(self, completion):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        for frame in _frames(completion):
            self.wfile.write(f"data: {json.dumps(frame)}\n\n".encode())
            self.server.after_frame()
        self.wfile.write(b"data: [DONE]\n\n")

    def _admitted(self):
        self.server.keys.append(self.headers["Authorization"])
        if self.server.down:
            self._send(503, {"error": {"message": "The server is down."}})
            return False
        if self.server.key and self.headers["Authorization"] != f"Bearer {self.server.key}":
            self._send(401, {"error": "Unauthorized"})
            return False
        return True

    def _recorded(self, name):
        self._send(RECORDED[name]["status"], RECORDED[name]["response"])

    def _send(self, status, reply, headers=None):
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_line):
        pass


def _completion(said, body, prompt_tokens):
    completion = copy.deepcopy(RECORDED["cut off"]["response"]) | {"model": body["model"]}
    choice = completion["choices"][0]
    choice["message"] |= {"content": said.text, "reasoning": said.reasoning}
    choice["finish_reason"] = said.finish
    if said.top:
        top = [
            {"token": token, "logprob": math.log(chance), "bytes": None} for token, chance in said.top.items()
        ]
        choice["logprobs"] = {"content": [top[0] | {"top_logprobs": top}]}
    elif body.get("logprobs") and said.chance:
        scored = {"logprob": math.log(said.chance), "top_logprobs": []}
        words = [{"token": word, "bytes": list(word.encode())} | scored for word in _words(said.text)]
        thought = [{"token": word} | scored for word in _words(said.reasoning) if said.scores_reasoning]
        choice["logprobs"] = {"content": thought + words}
    written = said.tokens or len((said.text or "").split())
    completion["usage"] |= {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": written,
        "total_tokens": prompt_tokens + written,
        "prompt_tokens_details": None,
    }
    return completion


def _frames(completion):
    choice = completion["choices"][0]
    scores = (choice.get("logprobs") or {}).get("content", [])
    thought = _words(choice["message"]["reasoning"])
    split = len(thought) if [each["token"] for each in scores[: len(thought)]] == thought else 0
    early, scores = scores[:split], scores[split:]
    parts = [
        {"delta": {"reasoning": word}, "logprobs": {"content": early[at : at + 1]}}
        for at, word in enumerate(thought)
    ] + [
        {"delta": {"content": word}, "logprobs": {"content": scores[at : at + 1]}}
        for at, word in enumerate(_words(choice["message"]["content"]))
    ]
    head = {"id": completion["id"], "object": "chat.completion.chunk", "model": completion["model"]}
    for part in [*parts, {"delta": {}, "finish_reason": choice["finish_reason"]}]:
        yield head | {"choices": [{"index": 0, "finish_reason": None} | part]}
    yield head | {"choices": [], "usage": completion["usage"]}


def _words(text):
    return re.findall(r"\s*\S+|\s+", text or "")
