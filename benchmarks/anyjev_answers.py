"""Label texts with AnyJev, on the same model and in the same precision as cotkit's own methods.

AnyJev gets all that its manual offers without golds: every rotation of the options, and the labels' prior
from all the scored rows at once.
"""

import json
import logging
from collections.abc import Sequence

import numpy as np
from anyjev import Decider, Question
from dspy.lm15 import Config, Message, Request
from transformers import AutoTokenizer

from cotkit.execution.parallel import parallel_map
from cotkit.models import LM
from cotkit.models.embedded.generation import MAX_LOGPROBS


class Backend:
    """AnyJev's `Backend` protocol. Its rotations share a prefix, and the reply cache keeps their scores."""

    def __init__(self, lm: LM) -> None:
        self.name, self._lm = lm.backend.name, lm
        # AnyJev hands over rendered prompts. These stay messages, for the model to render with its template.
        self.tokenizer = AutoTokenizer.from_pretrained(self.name, chat_template="{{ messages | tojson }}")

    def next_token_logprobs(
        self, prompts: Sequence[str], token_ids: Sequence[Sequence[int]]
    ) -> list[np.ndarray]:
        return parallel_map(lambda asked: self._scores(*asked), zip(prompts, token_ids, strict=True))

    def _scores(self, prompt: str, token_ids: Sequence[int]) -> np.ndarray:
        system, user = (message["content"] for message in json.loads(prompt))
        letters, known = [self.tokenizer.decode(token) for token in token_ids], {}
        # A letter that is too unlikely to be listed is scored when the reply is held to it.
        while missing := [letter for letter in letters if letter not in known]:
            config = Config(
                temperature=0,
                max_tokens=1,
                logprobs=MAX_LOGPROBS,
                extensions={"structured_outputs": {"choice": missing}},
            )
            [chosen] = self._lm(Request(self._lm.model, [Message.user(user)], system, config=config)).logprobs
            known |= {each.token: each.logprob for each in (*chosen.top, chosen)}
        return np.array([known[letter] for letter in letters])


def answers(lm: LM, instruction: str, labels: list[str], texts: list[str]) -> list[str]:
    logging.getLogger("dspy.clients.lm").setLevel(logging.ERROR)  # Every reply is cut at one token.
    decider = Decider(Backend(lm), level="L0", prior="batch")
    return [decision.argmax for decision in decider.decide_batch(texts, Question.choice(instruction, labels))]
