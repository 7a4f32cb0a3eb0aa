"""PA-CoT beyond the paper: short demos that the model confirms, in words or in sums, and a vote."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import dspy

from cotkit.errors import InputError, check_count
from cotkit.programs import CoT
from cotkit.programs.signatures import RATIONALE
from cotkit.programs.sums import Sums
from cotkit.programs.voting import Vote
from cotkit.selectors.confirm import (
    MOST_DISPUTES,
    REPLIES_TO_CONFIRM,
    answers_in_numbers,
    confirm_in_sums,
    confirm_in_words,
    try_demos,
)
from cotkit.selectors.pa_cot import PACoT
from cotkit.selectors.selection import Draft
from cotkit.selectors.selector import DEFAULT_K, checked_demo_tokens

DEFAULT_HELD_OUT = 48
_CANDIDATES_PER_DEMO = 6
_VOTING_SETS = 3
_SETS_BESIDE_SUMS = 2
_SETTLING_LEAD = 2


class _ConfirmingSelector(PACoT):
    """Groups traces as PA-CoT does, and shortlists candidates for the model to confirm."""

    def __init__(self, k: int = DEFAULT_K, *, demo_tokens: int | None = None, **options: Any) -> None:
        super().__init__(k, **options)
        self.demo_tokens = checked_demo_tokens(demo_tokens)

    def check(self, student: dspy.Module) -> None:
        super().check(student)
        self.shell(student)  # It raises if the result cannot be built around this student.

    def most_replies(self, pool_size: int) -> int:
        return REPLIES_TO_CONFIRM * _CANDIDATES_PER_DEMO * self.k

    def _shortlist(self, draft: Draft) -> None:
        """Choose the shortest rationales of each group."""
        patterns, groups = self._grouped(draft)
        count = _CANDIDATES_PER_DEMO * self.k
        draft.choose(draft.take_turns(count, patterns, groups, prefer=lambda trace: len(trace.rationale)))


class PACoTPlus(_ConfirmingSelector):
    """Keep PA-CoT's variety of patterns, with demos that are short and likely to be right. No labels.

        solver = cotkit.PACoTPlus(k=8).compile(cotkit.CoT(), trainset=questions)

    A demo has no false equation or guess, and the model gives its outputs twice more when steered to be
    brief. If fewer than `k` pass, those are used, with a warning. If zero-shot does better, it gets none.
    Outputs are compared by their type, so long free text confirms few demos. Use `PACoT` for that.

    It takes the arguments of `PACoT`, and:
        demo_tokens: the most tokens for a prompt's demos. By default, half the room beside the reply.
        held_out: the most questions of the pool on which to try the demos against none; 0 keeps them untried.
    """

    def __init__(self, k: int = DEFAULT_K, *, held_out: int = DEFAULT_HELD_OUT, **options: Any) -> None:
        super().__init__(k, **options)
        check_count("held_out", held_out, 0, "Give a number of questions, or 0 for no trial.")
        self.held_out = held_out

    def most_replies(self, pool_size: int) -> int:
        tried = min(self.held_out, pool_size)
        return super().most_replies(pool_size) + tried + 2 * min(tried, MOST_DISPUTES)

    def _run_recipe(self, draft: Draft) -> None:
        draft.keep_usable(needs_k=False)
        self._shortlist(draft)
        confirm_in_words(draft)
        draft.reasoner.limit_tokens(self.demo_tokens)
        try_demos(draft, self.held_out)


class PACoTSums(_ConfirmingSelector):
    """Have the model write only the sums of a word problem, for code to work out. No labels.

        solver = cotkit.PACoTSums().compile(cotkit.CoT("number"), trainset=questions)

    It returns a `Sums` for the student's task. The pool is in words. Its patterns pick the candidates,
    and one becomes a demo if its sums, written twice, come to the answer that the words gave.

    It takes the arguments of `PACoT`, and `demo_tokens` as `PACoTPlus` does.
    """

    NEEDS_MODEL = True  # A ready pool is in words, so its sums are still to be written.

    def shell(self, student: dspy.Module) -> dspy.Module:
        if not isinstance(student, dspy.Predict | dspy.ChainOfThought):
            raise InputError(
                f"Sums take the place of one predictor, and a {type(student).__name__} is a whole program. "
                "Compile its numeric step alone, or use cotkit.PACoTPlus."
            )
        [reasoner] = self.reasoners(student).values()
        return Sums.like(reasoner.predictor, reasoner.reasoning)

    def _run_recipe(self, draft: Draft) -> None:
        draft.keep_usable(needs_k=False)
        self._shortlist(draft)
        confirm_in_sums(draft)
        draft.reasoner.limit_tokens(self.demo_tokens)

    def _finished(self, compiled: dspy.Module, drafts: list[Draft]) -> dspy.Module:
        [draft] = drafts
        draft.name = "self"
        return draft.reasoner.predictor


class PACoTVote(_ConfirmingSelector):
    """Have several prompts vote, and ask on only while they disagree.

        solver = cotkit.PACoTVote().compile(cotkit.CoT(), trainset=questions)
        solver(question="...").confidence

    For a `CoT` whose outputs are numbers, two sets of demos in words take turns with two in sums, until
    two voters agree. Otherwise, or with `sums=False`, three sets of demos in words vote with the zero-shot
    program, until every output's answer leads by two.

    It takes the arguments of `PACoT`, and `demo_tokens` for each voter. `field` names one output to vote on
    alone. There is no trial, as no one prompt has the last word.
    """

    def __init__(
        self, k: int = DEFAULT_K, *, sums: bool = True, field: str | None = None, **options: Any
    ) -> None:
        super().__init__(k, **options)
        self.sums = sums
        self.field = field

    def shell(self, student: dspy.Module) -> dspy.Module:
        return Vote([student] * (_VOTING_SETS + 1), lead=_SETTLING_LEAD, field=self.field)

    def most_replies(self, pool_size: int) -> int:
        return super().most_replies(pool_size) * (2 if self.sums else 1)

    def _run_recipe(self, draft: Draft) -> None:
        draft.keep_usable()
        self._shortlist(draft)  # `_finished` confirms them, once it knows which voters there are.

    def _finished(self, compiled: dspy.Module, drafts: list[Draft]) -> dspy.Module:
        if sums := self._in_sums(compiled, drafts[0]):
            # Words and sums take turns, as two voters of a kind share their mistakes.
            first, *others = self._in_words(compiled, drafts, _SETS_BESIDE_SUMS)
            voters = [first, sums, *others, Sums.like(sums, RATIONALE)]
        else:
            # The zero-shot voter differs most from the rest, so it has a say before the vote can end.
            first, *others = self._in_words(compiled, drafts, _VOTING_SETS)
            voters = [first, self._voter(compiled, {draft.name: slice(0) for draft in drafts}), *others]
        return Vote(voters, lead=_SETTLING_LEAD, field=self.field, second_opinions=bool(sums))

    def _in_sums(self, compiled: dspy.Module, words: Draft) -> dspy.Predict | None:
        """Return a voter in sums, or None if sums do not suit this task, or this model."""
        if not (self.sums and type(compiled) is CoT and words.reasoner.lm and answers_in_numbers(words)):
            return None
        sums = replace(words)
        confirm_in_sums(sums)
        sums.reasoner.limit_tokens(self.demo_tokens)
        return sums.reasoner.predictor if sums.reasoner.predictor.demos else None

    def _in_words(self, compiled: dspy.Module, drafts: list[Draft], wanted: int) -> list[dspy.Module]:
        """Deal the confirmed demos to as many voters as are wanted, or as can have one each."""
        for draft in drafts:
            confirm_in_words(draft, sets=wanted)
        counts = {draft.name: len(draft.selection.choices) for draft in drafts}
        sets = min(wanted, *counts.values())
        shares = {name: _even_shares(count, sets) for name, count in counts.items()}
        return [
            self._voter(compiled, {name: each[at] for name, each in shares.items()}) for at in range(sets)
        ]

    def _voter(self, compiled: dspy.Module, shares: dict[str, slice]) -> dspy.Module:
        voter = compiled.deepcopy()
        for name, reasoner in self.reasoners(voter).items():
            reasoner.predictor.demos = reasoner.predictor.demos[shares[name]]
            reasoner.limit_tokens(self.demo_tokens)
        return voter


def _even_shares(count: int, shares: int) -> list[slice]:
    """Cut `count` items into runs whose lengths differ by one at most.

    >>> [list(range(7))[share] for share in _even_shares(7, 3)]
    [[0, 1], [2, 3], [4, 5, 6]]
    """
    return [slice(*ends) for ends in pairwise(count * at // shares for at in range(shares + 1))]
