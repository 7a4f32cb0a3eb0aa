"""Beyond the paper: short demos on which the model agrees with itself, and a vote across sets of them."""

import logging
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, cast

import dspy

from cotkit.errors import InputError
from cotkit.programs.parallel import in_order
from cotkit.programs.voting import Vote
from cotkit.selectors.budget import fit_demos
from cotkit.selectors.published import PACoT
from cotkit.selectors.recipes import shuffled
from cotkit.selectors.retelling import brief_copy, retell
from cotkit.selectors.selection import REASON, Choice, Selection
from cotkit.selectors.selector import DEFAULT_K
from cotkit.selectors.traces import Trace, question_key, reasoning_field
from cotkit.selectors.trial import HELD_OUT, try_demos

CANDIDATES_PER_DEMO = 6
VOTING_SETS = 3
_SETTLING_LEAD = 2

logger = logging.getLogger(__name__)


class PACoTPlus(PACoT):
    """Keep PA-CoT's variety of patterns, with demos that are short and likely to be right. No labels.

        solver = cotkit.PACoTPlus(k=8).compile(cotkit.CoT(), trainset=questions)

    A demo has no false equation or guess, and the model gives its answer twice more when steered to be brief.
    If fewer than `k` pass, those are used, with a warning. If the model does better with none, it gets none.

    Args:
        demo_tokens: the most tokens for a prompt's demos. By default, half the room beside the reply.
        held_out: the most questions of the pool on which to try the demos against none; 0 keeps them untried.
        options: those of `PACoT`.
    """

    NEEDS_K_TRACES = False

    def __init__(
        self, k: int = DEFAULT_K, *, demo_tokens: int | None = None, held_out: int = HELD_OUT, **options: Any
    ) -> None:
        super().__init__(k, **options)
        self.recipe = replace(self.recipe, prefer=lambda trace: len(trace.rationale))
        if not isinstance(held_out, int) or held_out < 0:
            raise InputError(f"held_out is {held_out!r}. Give a number of questions, or 0 for no trial.")
        self.demo_tokens = demo_tokens
        self.held_out = held_out

    def select(self, traces: list[Trace], predictor: dspy.Predict) -> Selection:
        if not traces:
            return Selection([])
        vocabulary, process = self._process(traces)
        questions = len({question_key(trace.question) for trace in traces})
        shortlisted = min(CANDIDATES_PER_DEMO * self.k, questions)
        selection = self._select(traces, process, shortlisted, partial(self._vetted, predictor=predictor))
        return replace(selection, vocabulary=vocabulary)

    def _reviewed(self, selection: Selection, predictor: dspy.Predict, pool: list[Trace]) -> Selection:
        if predictor.demos:
            fit_demos(predictor, self.demo_tokens)
        if not (predictor.demos and (predictor.lm or dspy.settings.lm)):
            return selection
        # Unusable traces count too, or zero-shot would be judged by its successes alone.
        taken = {question_key(choice.trace.question) for choice in selection.choices}
        others = {question_key(trace.question): trace for trace in shuffled(pool, self.seed)}
        held_out = [trace for question, trace in others.items() if question not in taken][: self.held_out]
        reasoning = cast(str, reasoning_field(predictor, self.reasoning))
        trial = try_demos(predictor, reasoning, held_out, self.concurrency)
        if not trial.harmful:
            logger.info("Keeping the demos: %s.", trial)
            return selection
        logger.warning("Using no demos: %s. Set held_out to 0 to keep them.", trial)
        predictor.demos = []
        return selection.withdrawn(str(trial))

    def _vetted(self, shortlist: list[Choice], predictor: dspy.Predict) -> list[Choice]:
        confirmed = self._confirmed(shortlist, predictor, sets=1)
        if len(confirmed) < self.k:
            logger.warning(
                "Using %d demos, not %d: the other %d candidates had a false equation or a guess, or were "
                "not confirmed by further replies. A larger pool or a stronger model gives more.",
                len(confirmed),
                self.k,
                len(shortlist) - len(confirmed),
            )
        return confirmed

    def _confirmed(self, shortlist: list[Choice], predictor: dspy.Predict, sets: int) -> list[Choice]:
        """Confirm up to `sets` times `k` demos, trying first the clusters that have the fewest."""
        waiting = [choice for choice in shortlist if not choice.trace.unsound]
        if not (predictor.lm or dspy.settings.lm):
            return [
                replace(each, note="No model was set to confirm it.") for each in waiting[: sets * self.k]
            ]
        again = partial(retell, brief_copy(predictor), cast(str, reasoning_field(predictor, self.reasoning)))
        confirmed: list[Choice] = []
        while waiting and len(confirmed) < sets * self.k:
            demos_of = Counter(choice.cluster for choice in confirmed)
            waiting.sort(key=lambda choice: demos_of[choice.cluster])
            missing = self.k - len(confirmed) % self.k
            asked, waiting = waiting[:missing], waiting[missing:]
            retold = in_order(again, [choice.trace for choice in asked], self.concurrency)
            confirmed += [
                replace(each, trace=trace) for each, trace in zip(asked, retold, strict=True) if trace
            ]
        return confirmed


class PACoTVote(PACoTPlus):
    """Have three sets of up to `k` demos, picked as by `PACoTPlus`, vote with the zero-shot program.

        solver = cotkit.PACoTVote().compile(cotkit.CoT(), trainset=questions)
        solver(question="...").confidence

    The vote ends once an answer leads by two. `field` names the output to vote on.
    """

    NEEDS_K_TRACES = True

    def __init__(self, k: int = DEFAULT_K, *, field: str = "answer", **options: Any) -> None:
        super().__init__(k, held_out=0, **options)
        self.field = field

    def shell(self, student: dspy.Module) -> dspy.Module:
        return Vote([student])

    def compile(self, student: dspy.Module, **sources: Any) -> dspy.Module:
        vote = self._assembled(super().compile(student, **sources))
        for predictor in vote.predictors():
            if any(REASON in demo for demo in predictor.demos):
                fit_demos(predictor, self.demo_tokens)
        return vote

    def _reviewed(self, selection: Selection, predictor: dspy.Predict, pool: list[Trace]) -> Selection:
        """Hold no trial: zero-shot has a say on every question."""
        return selection

    def _assembled(self, compiled: dspy.Module) -> dspy.Module:
        selections = vars(compiled).pop("selections")
        sets = min(VOTING_SETS, *(len(selection.choices) for selection in selections.values()))
        shares = {name: _even_shares(len(selection.choices), sets) for name, selection in selections.items()}
        first, *others = (
            _with_demos(compiled, {name: each[at] for name, each in shares.items()}) for at in range(sets)
        )
        # The zero-shot voter differs most from the rest, so it has a say before the vote can end.
        voters = [first, _with_demos(compiled, dict.fromkeys(selections, slice(0))), *others]
        vote = Vote(voters, lead=_SETTLING_LEAD, field=self.field)
        vote.selections = selections
        return vote

    def _vetted(self, shortlist: list[Choice], predictor: dspy.Predict) -> list[Choice]:
        """Give every voter a demo, as two with the same prompt would agree by design."""
        confirmed = self._confirmed(shortlist, predictor, VOTING_SETS)
        taken = {choice.trace.question for choice in confirmed}
        spare = [
            replace(choice, note="Not confirmed; it keeps its voter apart from the others.")
            for choice in shortlist
            if choice.trace.question not in taken
        ]
        return (confirmed + spare)[: max(len(confirmed), VOTING_SETS)]


def _even_shares(count: int, shares: int) -> list[slice]:
    """Cut `count` items into runs whose lengths differ by one at most.

    >>> [list(range(7))[share] for share in _even_shares(7, 3)]
    [[0, 1], [2, 3], [4, 5, 6]]
    """
    return [slice(*ends) for ends in pairwise(count * at // shares for at in range(shares + 1))]


def _with_demos(compiled: dspy.Module, shares: dict[str, slice]) -> dspy.Module:
    voter = compiled.deepcopy()
    for name, predictor in voter.named_predictors():
        if name in shares:
            predictor.demos = predictor.demos[shares[name]]
    return voter
