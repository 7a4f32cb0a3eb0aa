"""Try demos against none, on the rest of the pool. A majority of the model's replies stands in for labels."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

from cotkit.execution.rows import ask_each
from cotkit.programs.validation import check_count
from cotkit.selectors.steps import Draft, Step
from cotkit.selectors.traces import Reasoner, Trace, shuffled

DEFAULT_HELD_OUT = 48
_FIRST_LOOK = 12  # Or a quarter of the questions, if that is more.
_MOST_DISPUTES = 16

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrialResult:
    """Of the questions on which the two prompts differ, how many the demos won and lost."""

    questions: int
    won: int
    lost: int

    @property
    def harmful(self) -> bool:
        """Whether the demos trail by more than a standard error. Short of that, their brevity decides.

        >>> TrialResult(48, won=3, lost=6).harmful, TrialResult(48, won=3, lost=7).harmful
        (False, True)
        """
        return self.lost - self.won > sqrt(self.lost + self.won)

    def __str__(self) -> str:
        return (
            f"on {self.questions} other questions of the pool, the majority of replies sided with "
            f"zero-shot {self.lost} times and with the demos {self.won}"
        )


@dataclass(frozen=True)
class TryDemos(Step):
    """Withdraw the demos if they do worse than none on up to `held_out` other questions."""

    held_out: int = DEFAULT_HELD_OUT

    def __post_init__(self) -> None:
        check_count("held_out", self.held_out, 0, "Give a number of questions, or 0 for no trial.")

    def __call__(self, draft: Draft) -> None:
        if not (draft.reasoner.predictor.demos and draft.reasoner.lm):
            return
        # Unusable traces count too, or zero-shot would be judged by its successes alone.
        pool = shuffled(draft.pool.traces_for(draft.name), draft.seed)
        trial = _run_trial(draft.reasoner, draft.held_out(pool)[: self.held_out], draft.concurrency)
        if trial.harmful:
            logger.warning("Using no demos: %s. Set held_out to 0 to keep them.", trial)
            draft.choose([], note=str(trial))
        else:
            logger.info("Keeping the demos: %s.", trial)

    def most_replies(self, k: int, pool_size: int) -> int:
        questions = min(self.held_out, pool_size)
        return questions + 2 * min(questions, _MOST_DISPUTES)


def _run_trial(shown: Reasoner, held_out: Sequence[Trace], concurrency: int) -> TrialResult:
    """Answer with the demos and without. Where the two differ, a sample of each decides, output by output.

    Demos that do not trail on the first few questions are kept then, as the rest seldom overturn that.
    """
    bare = shown.with_demos([])

    def both_replies(trace: Trace) -> tuple[Trace, Trace]:
        return shown.ask(trace), bare.ask(trace) if trace.borrowed else bare.adapted(trace)

    def sample(asked: tuple[Reasoner, Trace]) -> Trace:
        return asked[0].ask(asked[1], sampled=True)

    def support(reply: Trace, ballots: Sequence[Trace]) -> int:
        return sum(sum(shown.agreement(reply, ballot)) for ballot in ballots)

    def differ(first: Trace, second: Trace) -> bool:
        # An output that is missing agrees with nothing, so one that both lack is no dispute.
        return not support(first, [second]) == support(first, [first]) == support(second, [second])

    first = max(len(held_out) // 4, _FIRST_LOOK)
    answered = 0
    leads: list[int] = []
    for traces in (held_out[:first], held_out[first:]):
        pairs = list(
            filter(None, ask_each(both_replies, traces, concurrency, "trying demos", shown.predictor))
        )
        disputes = [pair for pair in pairs if differ(*pair)][: _MOST_DISPUTES - len(leads)]
        # All at once, and the long zero-shot replies first, so that few requests are left to run alone.
        asked = [(reasoner, without) for reasoner in (bare, shown) for _, without in disputes]
        samples = ask_each(sample, asked, concurrency, "settling disputes", shown.predictor)
        for at, (with_demos, without) in enumerate(disputes):
            ballots = [with_demos, without, *filter(None, samples[at :: len(disputes)])]
            leads.append(support(with_demos, ballots) - support(without, ballots) if len(ballots) == 4 else 0)
        answered += len(pairs)
        won, lost = sum(lead > 0 for lead in leads), sum(lead < 0 for lead in leads)
        if lost <= won or len(leads) == _MOST_DISPUTES:
            break
    return TrialResult(answered, won, lost)
