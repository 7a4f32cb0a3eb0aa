"""A model for the fake server whose every reply has a known chance, so that probabilities can be checked."""

import math
import re
from collections import Counter
from dataclasses import dataclass

from tests.fake_vllm import Raw

END = b"<|im_end|>"


def tokens(text):
    """Split as tokenizers do: words with their space, digits and signs alone, and other scripts by bytes."""
    return [*re.findall(rb" ?[A-Za-z]{1,6}|.", text.encode(), re.DOTALL), END]


@dataclass
class LabelModel:
    """`replies` maps a request's body to the chance of each whole reply, or is that for every request."""

    replies: object
    listed: int = 20
    continues: bool = True
    sends_bytes: bool = True
    lists_end: bool = True

    def __call__(self, body):
        replies = self.replies(body) if callable(self.replies) else self.replies
        last = body["messages"][-1]
        begun = last["content"].partition(":")[2] if last["role"] == "assistant" and self.continues else ""
        if hint := re.search(r'starts with "(.*)"', last["content"]):
            replies = {text: chance for text, chance in replies.items() if text.strip().startswith(hint[1])}
        paths = [(tokens(text), chance) for text, chance in replies.items()]
        said, steps = tokens(begun)[:-1], []
        while len(steps) < body["max_tokens"] and said[-1:] != [END]:
            following = Counter()
            for path, chance in paths:
                if path[: len(said)] == said:
                    following[path[len(said)]] += chance
            top = [
                self._entry(token, chance / following.total()) for token, chance in following.most_common()
            ]
            steps.append(top[0] | {"top_logprobs": top[: min(self.listed, body.get("top_logprobs", 0))]})
            said.append(following.most_common(1)[0][0])
        ended = said[-1] == END
        choice = {
            "index": 0,
            "message": {
                "role": "assistant",
                "content": b"".join(said[-len(steps) :]).removesuffix(END).decode(errors="replace"),
            },
            "finish_reason": "stop" if ended else "length",
        }
        if self.listed and body.get("logprobs"):
            choice["logprobs"] = {"content": steps[:-1] if ended and not self.lists_end else steps}
        usage = {"prompt_tokens": 1, "completion_tokens": len(steps)}
        return Raw({"id": "reply", "model": body["model"], "choices": [choice], "usage": usage})

    def _entry(self, token, chance):
        text = token.decode(errors="replace")
        spelt = list(token if self.sends_bytes else text.encode())
        return {"token": text, "logprob": math.log(chance), "bytes": spelt}
