"""Try demos against none, on the rest of the pool. A majority of the model's replies stands in for labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Any

import dspy

from cotkit.programs.parallel import in_order
from cotkit.programs.voting import agree
from cotkit.selectors.asking import ask
from cotkit.selectors.traces import Trace

HELD_OUT = 48
_MOST_DISPUTES = 16


@dataclass(frozen=True)
class Trial:
    """Of the questions on which the two prompts differ, how many the demos won and lost."""

    questions: int
    won: int
    lost: int

    @property
    def harmful(self) -> bool:
        """Whether the demos trail by more than a standard error. Short of that, their brevity decides.

        >>> Trial(48, won=3, lost=6).harmful, Trial(48, won=3, lost=7).harmful
        (False, True)
        """
        return self.lost - self.won > sqrt(self.lost + self.won)

    def __str__(self) -> str:
        return (
            f"on {self.questions} other questions of the pool, the majority of replies sided with "
            f"zero-shot {self.lost} times and with the demos {self.won}"
        )


def most_replies(questions: int) -> int:
    """Return the most that a trial asks for, when the pool is the student's own."""
    return questions + 2 * min(questions, _MOST_DISPUTES)


def try_demos(predictor: dspy.Predict, reasoning: str, held_out: Sequence[Trace], concurrency: int) -> Trial:
    """Answer with the predictor's demos and without. Where the two differ, a sample of each decides."""
    bare = predictor.deepcopy()
    bare.demos = []

    def answer(asked: dspy.Predict, trace: Trace, *, sampled: bool = False) -> Any:
        reply = ask(asked, reasoning, trace, sampled=sampled)
        return reply and reply.answer

    def both_answers(trace: Trace) -> tuple[Trace, Any, Any]:
        return trace, answer(predictor, trace), answer(bare, trace) if trace.borrowed else trace.answer

    def lead_of_demos(dispute: tuple[Trace, Any, Any]) -> int:
        trace, with_demos, without = dispute
        samples = [answer(asked, trace, sampled=True) for asked in (predictor, bare)]
        ballots = [with_demos, without, *samples]
        return sum(agree(with_demos, ballot) - agree(without, ballot) for ballot in ballots)

    answered = in_order(both_answers, held_out, concurrency)
    disputes = [each for each in answered if each[1] != each[2] and not agree(*each[1:])]
    leads = in_order(lead_of_demos, disputes[:_MOST_DISPUTES], concurrency)
    return Trial(len(held_out), won=sum(lead > 0 for lead in leads), lost=sum(lead < 0 for lead in leads))
