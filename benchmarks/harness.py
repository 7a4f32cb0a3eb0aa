"""Time commands in turn. A server that does no work, and questions for it, let a client be timed alone."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import Process
from pathlib import Path
from statistics import median

MODEL = "instant"
COTKIT = [sys.executable, "-m", "cotkit"]
CHECKOUT = Path(__file__).resolve().parents[1]
ZERO_SHOT = ("--method", "zero-shot")
BUSY = "The server is busy."  # A prompt that holds this gets a 503 the first time.
LABELS = ("billing", "shipping", "returns", "account", "other")
CLASSIFY = ("--method", "classify", "--instruction", "Route the ticket.", "--choices", ",".join(LABELS))

# The tags are those of DSPy's own adapter, so that every client can read the reply.
_TEXT = f"<plan>{'First we add the two amounts, so 2 + 3 = 5. ' * 12}</plan>\n<answer>5</answer>"
_MODELS = {"data": [{"id": MODEL, "owned_by": "vllm", "max_model_len": 4096}]}
_TOP_TOKENS = [f" {word}" for word in (*LABELS, *"CDEFGHIJKLMNPQT")]


@dataclass
class Done:
    output: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def measured(command: list[str], folder: Path, checkout: Path = CHECKOUT) -> Done:
    """Run a command with the cotkit of `checkout`, and with its caches and its MLflow store in `folder`."""
    own = dict.fromkeys(["COTKIT_CACHE_DIR", "DSPY_CACHEDIR", "HF_DATASETS_CACHE"], str(folder))
    own["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder / 'mlflow.db'}"
    own |= {"HF_HUB_OFFLINE": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    own["PYTHONPATH"] = str(checkout.resolve(strict=True) / "src")
    with (folder / "out.txt").open("w+") as output, (folder / "errors.txt").open("w+") as errors:
        started = time.monotonic()
        process = subprocess.Popen(command, cwd=folder, env=os.environ | own, stdout=output, stderr=errors)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
    if process.returncode:
        raise SystemExit((folder / "errors.txt").read_text()[-2000:])
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Done((folder / "out.txt").read_text(), seconds, cpu_seconds, usage.ru_maxrss * 1024)


def spread(values: list[float], form: str) -> str:
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def write_questions(folder: Path, rows: int) -> str:
    name = f"questions-{rows}.jsonl"
    questions = (f"Stall {row} has 2 pears and gets 3 more. How many has it now?" for row in range(rows))
    (folder / name).write_text("".join(json.dumps({"question": q, "answer": "5"}) + "\n" for q in questions))
    return name


def write_tickets(folder: Path, rows: int) -> str:
    """Write rows for `CLASSIFY`."""
    name = f"tickets-{rows}.jsonl"
    tickets = (f"I was charged twice for order {row}. Please send the money back." for row in range(rows))
    (folder / name).write_text("".join(json.dumps({"text": t, "label": LABELS[0]}) + "\n" for t in tickets))
    return name


@contextmanager
def server(delay: float = 0.0, *, scores_text: bool = False) -> Iterator[str]:
    """Yield the URL of a process that answers every request after `delay` seconds.

    A request for 20 alternatives gets a label. With `scores_text`, a worked answer has the log-probability
    of each token where they are asked for, as from vLLM. `requests` under the URL counts all other requests.
    """
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        process = Process(target=_serve, args=(listener, delay, scores_text), daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            process.kill()


def _serve(listener: socket.socket, delay: float, scores_text: bool) -> None:
    top = [_token(token, -0.3 - 2 * rank) for rank, token in enumerate(_TOP_TOKENS)]
    scores = [_token(token, -0.1) | {"top_logprobs": []} for token in re.findall(r"\s*\S+", _TEXT)]
    models = _response(_MODELS)
    label = _completion(top[0]["token"], 1, [top[0] | {"top_logprobs": top}])
    text = _completion(_TEXT, 180)
    scored_text = _completion(_TEXT, 180, scores) if scores_text else text
    refused: set[bytes] = set()
    requests = 0

    def reply_to(head: bytes, body: bytes) -> bytes:
        nonlocal requests
        if head.startswith(b"GET /v1/requests "):
            return _response(requests)
        requests += 1
        if head.startswith(b"GET"):
            return models
        if BUSY.encode() in body and body not in refused:
            refused.add(body)
            return _response({"error": {"message": BUSY}}, b"503 Service Unavailable")
        if re.search(rb'"top_logprobs": *20', body):
            return label
        return scored_text if re.search(rb'"logprobs": *true', body) else text

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                body = b""
                if length := re.search(rb"(?i)content-length: *(\d+)", head):
                    body = await reader.readexactly(int(length[1]))
                    await asyncio.sleep(delay)
                writer.write(reply_to(head, body))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def listen() -> None:
        await (await asyncio.start_server(answer, sock=listener, backlog=1024)).serve_forever()

    asyncio.run(listen())


def _token(token: str, logprob: float) -> dict:
    return {"token": token, "logprob": logprob, "bytes": list(token.encode())}


def _completion(text: str, tokens: int, logprobs: list[dict] | None = None) -> bytes:
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
    choice["logprobs"] = logprobs and {"content": logprobs}
    usage = {"prompt_tokens": 40, "completion_tokens": tokens, "total_tokens": 40 + tokens}
    head = {"id": "1", "object": "chat.completion", "created": 0, "model": MODEL}
    return _response(head | {"choices": [choice], "usage": usage})


def _response(body: object, status: bytes = b"200 OK") -> bytes:
    content = json.dumps(body).encode()
    return b"HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (
        status,
        len(content),
        content,
    )
