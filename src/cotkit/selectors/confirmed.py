"""Beyond the paper: short demos on which the model agrees with itself, and a vote across sets of them."""

from itertools import pairwise
from typing import Any

import dspy

from cotkit.programs.voting import Vote
from cotkit.selectors.budget import Fit
from cotkit.selectors.picking import Filter, Pick
from cotkit.selectors.published import PatternSelector
from cotkit.selectors.reasoner import reasoners_of
from cotkit.selectors.retelling import CANDIDATES_PER_DEMO, Confirm
from cotkit.selectors.selector import DEFAULT_K
from cotkit.selectors.trial import HELD_OUT, Try

VOTING_SETS = 3
_SETTLING_LEAD = 2
_SHORTLIST = Pick(lambda trace: len(trace.rationale), per_demo=CANDIDATES_PER_DEMO)


class PACoTPlus(PatternSelector):
    """Keep PA-CoT's variety of patterns, with demos that are short and likely to be right. No labels.

        solver = cotkit.PACoTPlus(k=8).compile(cotkit.CoT(), trainset=questions)

    A demo has no false equation or guess, and the model gives its outputs twice more when steered to be
    brief. If fewer than `k` pass, those are used, with a warning. If zero-shot does better, it gets none.

    It takes the arguments of `PACoT`, and:
        demo_tokens: the most tokens for a prompt's demos. By default, half the room beside the reply.
        held_out: the most questions of the pool on which to try the demos against none; 0 keeps them untried.
    """

    def __init__(
        self, k: int = DEFAULT_K, *, demo_tokens: int | None = None, held_out: int = HELD_OUT, **options: Any
    ) -> None:
        super().__init__(k, **options)
        self.steps = [
            Filter(needs_k=False),
            *self.grouping,
            _SHORTLIST,
            Confirm(),
            Fit(demo_tokens),
            Try(held_out),
        ]


class PACoTVote(PatternSelector):
    """Have three sets of up to `k` demos, picked as by `PACoTPlus`, vote with the zero-shot program.

        solver = cotkit.PACoTVote().compile(cotkit.CoT(), trainset=questions)
        solver(question="...").confidence

    The vote ends once every output's answer leads by two. `field` names one output to vote on alone.
    There is no trial, as zero-shot has a say on every question.
    """

    def __init__(
        self, k: int = DEFAULT_K, *, field: str | None = None, demo_tokens: int | None = None, **options: Any
    ) -> None:
        super().__init__(k, **options)
        self.steps = [Filter(), *self.grouping, _SHORTLIST, Confirm(VOTING_SETS)]
        self.budget = Fit(demo_tokens)  # For each voter, so it waits until the demos are dealt.
        self.field = field

    def shell(self, student: dspy.Module) -> dspy.Module:
        return Vote([student] * (VOTING_SETS + 1), lead=_SETTLING_LEAD, field=self.field)

    def compile(self, student: dspy.Module, **sources: Any) -> dspy.Module:
        self.shell(student)  # A wrong `field` is refused before the pool is drawn.
        for reasoner in reasoners_of(student, self.reasoning).values():
            self.budget.check(reasoner)
        compiled = super().compile(student, **sources)
        selections = vars(compiled).pop("selections")
        sets = min(VOTING_SETS, *(len(selection.choices) for selection in selections.values()))
        shares = {name: _even_shares(len(selection.choices), sets) for name, selection in selections.items()}
        first, *others = (
            self._voter(compiled, {name: each[at] for name, each in shares.items()}) for at in range(sets)
        )
        # The zero-shot voter differs most from the rest, so it has a say before the vote can end.
        voters = [first, self._voter(compiled, dict.fromkeys(selections, slice(0))), *others]
        vote = Vote(voters, lead=_SETTLING_LEAD, field=self.field)
        vote.selections = selections
        return vote

    def _voter(self, compiled: dspy.Module, shares: dict[str, slice]) -> dspy.Module:
        voter = compiled.deepcopy()
        for name, reasoner in reasoners_of(voter, self.reasoning).items():
            reasoner.predictor.demos = reasoner.predictor.demos[shares[name]]
            self.budget.apply(reasoner)
        return voter


def _even_shares(count: int, shares: int) -> list[slice]:
    """Cut `count` items into runs whose lengths differ by one at most.

    >>> [list(range(7))[share] for share in _even_shares(7, 3)]
    [[0, 1], [2, 3], [4, 5, 6]]
    """
    return [slice(*ends) for ends in pairwise(count * at // shares for at in range(shares + 1))]
