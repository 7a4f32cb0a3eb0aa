"""Chain-of-thought prompting, after Kojima et al. (2022) and Wei et al. (2022)."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any, Literal, get_args

import dspy

from cotkit import answers
from cotkit.answers import KINDS, Answer, Kind
from cotkit.errors import unknown
from cotkit.programs.dialogue import Ask, Dialogue
from cotkit.programs.predict import PlainPredict

Layout = Literal["turns", "block"]

THINK = "A: Let's think step by step."
ANSWER_TOKENS = 32
_SENTENCE_END = re.compile(r"[.!?](?=\s)|\n")


class AnswerDirectly(dspy.Signature):
    """Answer the question."""

    question: str = dspy.InputField()
    choices: list[str] | tuple[str, ...] | None = dspy.InputField(
        default=None, desc="options, if not in the question"
    )
    answer: Answer | None = dspy.OutputField(desc="None when the reply holds no answer")


class ReasonThenAnswer(dspy.Signature):
    """Reason step by step, then answer the question."""

    question: str = dspy.InputField()
    choices: list[str] | tuple[str, ...] | None = dspy.InputField(
        default=None, desc="options, if not in the question"
    )
    rationale: str = dspy.OutputField()
    answer: Answer | None = dspy.OutputField(desc="None when the reply holds no answer")


class CoT(PlainPredict):
    """Reason step by step, then answer: zero-shot without demos, and few-shot with them.

    >>> print(CoT(kind="number").prompt(question="What is 6 * 7?"))
    [user]
    Q: What is 6 * 7?
    A: Let's think step by step.

    A prediction has `rationale`, `answer`, `cut_off`, the raw `reply`, and a thinking model's `thought`.

    Args:
        kind: "number", "choice", "yes_no" or "text". By default each question and reply tells it.
        layout: demos as chat "turns", or as the paper's single "block".
        always_ask: ask for the answer in a second request, even if the first reply marks one or is cut off.
        config: options for every request, such as `temperature`.
    """

    SIGNATURE = ReasonThenAnswer
    SETTINGS = ("kind", "layout", "always_ask")

    def __init__(
        self, kind: Kind | None = None, *, layout: Layout = "turns", always_ask: bool = False, **config: Any
    ) -> None:
        super().__init__(**config)
        if layout not in get_args(Layout):
            raise unknown("layout", str(layout), get_args(Layout))
        self.kind = _checked(kind)
        self.layout = layout
        self.always_ask = always_ask

    def _dialogue(
        self, signature: type[dspy.Signature], demos: list[Any], inputs: dict[str, Any]
    ) -> Dialogue:
        question, choices = _question_and_choices(inputs)
        ask = self._first_ask(signature, self._complete_demos(demos, "rationale", label="answer"), question)
        reply = yield ask

        rationale = answers.trim_run_on(reply.text).strip()
        # A model that ran on into a question of its own had finished with ours.
        cut_off = reply.cut_off and rationale == reply.text
        kind = self.kind or ("choice" if choices else answers.kind_of_replies([rationale]))
        answer = answers.read_marked_answer(
            _whole_sentences(rationale) if cut_off else rationale, kind, choices
        )
        raw = reply.text
        if rationale and (self.always_ask or (answer is None and not cut_off)):
            cue = f"Therefore, {_answer_cue(kind, choices)}"
            ending = (yield ask.after(rationale, cue, ANSWER_TOKENS)).continuation
            answer = answers.read_continuation(ending, kind, choices)
            raw = f"{raw}\n{cue} {ending}"
        rationale = f"{reply.thought}\n\n{rationale}".strip()
        return {
            "rationale": rationale,
            "answer": answer,
            "cut_off": cut_off,
            "reply": raw,
            "thought": reply.thought,
        }

    def _first_ask(self, signature: type[dspy.Signature], demos: list[Any], question: str) -> Ask:
        turns = [(f"Q: {_question_and_choices(demo)[0]}\n{THINK}", _worked_answer(demo)) for demo in demos]
        if self.layout == "turns":
            return Ask(self._chat(signature, turns, f"Q: {question}\n{THINK}"))
        # Left in the user's message, the cue is often all that a chat model says back.
        block = "".join(f"{asked} {said}\n\n" for asked, said in turns)
        return Ask(self._chat(signature, [], f"{block}Q: {question}"), prefill=THINK)


class Direct(PlainPredict):
    """Answer with no reasoning: the control that shows what reasoning adds."""

    SIGNATURE = AnswerDirectly
    SETTINGS = ("kind",)

    def __init__(self, kind: Kind | None = None, **config: Any) -> None:
        super().__init__(**config)
        self.kind = _checked(kind)

    def _dialogue(
        self, signature: type[dspy.Signature], demos: list[Any], inputs: dict[str, Any]
    ) -> Dialogue:
        question, choices = _question_and_choices(inputs)
        kind = self.kind or ("choice" if choices else "text")
        cue = _answer_cue(kind, choices)
        cue = f"A: {cue[0].upper()}{cue[1:]}"
        turns = [
            (f"Q: {_question_and_choices(demo)[0]}", f"{cue} {answers.format_answer(demo['answer'])}.")
            for demo in self._complete_demos(demos, "question", label="answer")
        ]
        prompt = self._chat(signature, turns, f"Q: {question}")
        reply = yield Ask(prompt, prefill=cue, vllm_options={"max_tokens": ANSWER_TOKENS})
        answer = answers.read_continuation(reply.continuation, kind, choices)
        return {"answer": answer, "cut_off": reply.cut_off and answer is None, "reply": reply.continuation}


def _checked(kind: Kind | None) -> Kind | None:
    if kind is not None and kind not in KINDS:
        raise unknown("answer kind", str(kind), KINDS)
    return kind


def _question_and_choices(fields: Any) -> tuple[str, Sequence[str]]:
    question = str(fields["question"])
    listed = answers.listed_choices(question)
    given = [str(choice) for choice in fields.get("choices") or ()]
    return answers.with_choices(question, given) if given and not listed else question, given or listed


def _answer_cue(kind: Kind, choices: Sequence[str]) -> str:
    if kind == "choice" and choices:
        return f"among A through {ascii_uppercase[len(choices) - 1]}, the answer is"
    return {"number": "the answer (arabic numerals) is", "yes_no": "the answer (Yes or No) is"}.get(
        kind, "the answer is"
    )


def _worked_answer(demo: Any) -> str:
    rationale = str(demo["rationale"]).strip()
    conclusion = f"The answer is {answers.format_answer(demo['answer'])}."
    if rationale.endswith(conclusion):
        return rationale
    return f"{rationale}\n{conclusion}" if "\n" in rationale else f"{rationale} {conclusion}"


def _whole_sentences(text: str) -> str:
    """Drop the unfinished end of a cut-off reply: its "12" may have been on the way to 125."""
    return text[: max((end.end() for end in _SENTENCE_END.finditer(text)), default=0)]
