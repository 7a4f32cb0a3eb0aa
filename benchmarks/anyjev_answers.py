"""Label texts with AnyJev. label_peers.py runs this in AnyJev's own environment, which needs no cotkit.

It reads a job as JSON from standard input, and prints the labels. AnyJev gets all that its manual offers
without golds: every rotation of the options, and the labels' prior from all the scored rows at once.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from anyjev import Decider, Question
from anyjev.backends.hf import HFBackend


class Remembering:
    """AnyJev's backend, with each prompt's scores kept in a file, so that a stopped job carries on."""

    def __init__(self, backend: HFBackend, path: Path) -> None:
        self.backend, self.path = backend, path
        self.name, self.tokenizer = backend.name, backend.tokenizer

    def next_token_logprobs(self, prompts: list[str], token_ids: list[list[int]]) -> list[np.ndarray]:
        known = json.loads(self.path.read_text()) if self.path.exists() else {}
        waiting = [each for each in zip(prompts, token_ids, strict=True) if each[0] not in known]
        waiting.sort(key=lambda each: len(each[0]))  # Less padding.
        for start in range(0, len(waiting), self.backend.batch_size):
            batch, ids = zip(*waiting[start : start + self.backend.batch_size], strict=True)
            scores = self.backend.next_token_logprobs(batch, ids)
            known |= {prompt: each.tolist() for prompt, each in zip(batch, scores, strict=True)}
            draft = self.path.with_suffix(".draft")
            draft.write_text(json.dumps(known))
            draft.replace(self.path)
        return [np.array(known[prompt]) for prompt in prompts]


def main() -> None:
    job = json.load(sys.stdin)
    backend = HFBackend(
        job["model"], device="cuda" if torch.cuda.is_available() else "cpu", dtype=job["dtype"]
    )
    decider = Decider(Remembering(backend, Path(job["memory"])), level="L0", prior="batch")
    decisions = decider.decide_batch(job["texts"], Question.choice(job["instruction"], job["labels"]))
    print(json.dumps([decision.argmax for decision in decisions]))


if __name__ == "__main__":
    main()
