"""Copy each output from the row, so that no value can be made up."""

import dataclasses
import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import dspy

from cotkit.answers import as_json
from cotkit.answers.types import ListOf
from cotkit.data.formats.cells import input_text
from cotkit.models import LM
from cotkit.programs.adapter import NO_THINKING, Ask, Call, Dialogue, Reply, Turn, count_tokens
from cotkit.programs.classify import Classify, is_closed_choice
from cotkit.programs.closed_questions import IS_STATED, ask_yes_or_no
from cotkit.programs.cot import Direct
from cotkit.programs.grounding import ENOUGH_ODDS, UNREAD, Candidate, Finding, ground, is_null
from cotkit.programs.predict import format_prompt, warn_once
from cotkit.programs.quoting import (
    Quote,
    Quotes,
    demo_turn,
    grammar_for,
    is_copied,
    prompt_for,
    read_quotes,
    texts_of,
)
from cotkit.programs.signatures import RATIONALE, Signature, default_of, is_missing
from cotkit.programs.spans import Piece, pieces_of, size_of, whole_row
from cotkit.programs.templates import AnswerField, Values, template_of

_ODDS_IF_REQUIRED = 1.5  # A type that allows no None is the user's word that the row has a value.
# How far the log-odds may be below or above `ENOUGH_ODDS`, and still leave a doubt.
_BELOW_IF_TAUGHT, _ABOVE_IF_SHOWN = 2.0, 0.75
_FIRM_NO, _MOST_LEAN = -5.0, 4.0  # In log-odds. The default model's firmest No is milder.

# In bytes. In a longer text a model overlooks more, and the grammar is slow to compile.
_LARGEST_PIECE, _SMALLEST_PIECE = 6000, 200
_QUESTION_TOKENS = 700  # Of the closed question, with its examples.


class _Demo(NamedTuple):
    turn: Turn
    stated: list[str]  # The fields that have a value.
    is_own: bool  # The model wrote it, so it knows no better than the model.


@dataclass(frozen=True)
class _Example:
    """A row and its values as the key of a cache, which knows them by how they are `written`."""

    written: str
    row: Piece = dataclasses.field(compare=False)
    values: Values = dataclasses.field(compare=False)


class Extract(Direct):
    """Find each output in the row. A value that is not there is None, and a list of none is empty.

        booking = Extract("message -> name: str | None, guests: int | None")("Table for five, under Okafor.")
        booking.guests            # 5
        booking.spans["guests"]   # [{"input": "message", "start": 10, "end": 14, "confidence": 0.93}]

    A text is the row's own characters, and a number or a date is parsed from them. A `Literal`, an `Enum`
    or a `bool` is decided as `Classify` does, and has no span. Offsets count characters; those of an input
    that is no string are in its `input_text`.

    A prediction also has `confidences` for each output, and their product as `confidence`. There are none
    if the server gives no log-probabilities. An output is unread, and not absent, if the row lacks it and
    its type allows no None, or if its words are no value of its type, as "tomorrow" is no date.
    Numbers and months in words are read in English only. An item of a list that lacks a required part is
    left out, and a list that runs past `max_tokens` is unread.

    A long row is read in overlapping pieces. A single value comes from the surest, and a list from all.

    Args:
        signature: any that `CoT` takes. An output for its reasoning is left out.
        instructions: what to do with each row, in place of the signature's own.
        config: options for every request.
    """

    INSTRUCTIONS = "Copy each output from the inputs."

    @property
    def requests(self) -> tuple[int, int]:
        """A long row takes as many for each of its pieces."""
        copied = len(_copied_fields(self.signature))
        deciding = [each.requests for each in _classifiers(self.signature).values()]
        fewest, most = sum(fewest for fewest, _ in deciding), sum(most for _, most in deciding)
        return fewest + copied, most + copied + bool(copied)

    def prompt(self, *positional: Any, **inputs: Any) -> str:
        """Return the request that copies the values, as text."""
        call = Call(self.signature, self.demos, self._named(positional, inputs))
        [piece, *_] = pieces_of(row_of(self.signature, call.inputs), _LARGEST_PIECE) or [[]]
        return format_prompt(self._copying(call, self._demos(call), piece).prompt)

    def prompt_tokens(self, lm: LM, /, **inputs: Any) -> int | None:
        """Return the length of that request without the row, which is cut to fit beside it."""
        call = Call(self.signature, self.demos, inputs, self.config, lm)
        return count_tokens(call, self._copying(call, self._demos(call), []))

    def can_show(self, example: Mapping[str, Any]) -> bool:
        """Say whether an example can be a demo: it has every output, and each stands in its row."""
        return _demo(self.signature, example) is not None

    def _with_program_fields(self, signature: Signature) -> Signature:
        for name, field in signature.output_fields.items():
            if (name == RATIONALE or field.annotation is dspy.Reasoning) and len(signature.output_fields) > 1:
                signature = signature.delete(name)
        return super()._with_program_fields(signature)

    def _dialogue(self, call: Call) -> Dialogue:
        template, demos = call.template, self._demos(call)
        pieces = self._pieces(call, demos)
        candidates: list[Candidate] = []
        replies: list[Reply] = []
        for piece in pieces:
            candidates += yield from self._candidates(call, demos, piece, replies)
        findings = ground(_copied_fields(call.signature), candidates)
        for field, classifier in _classifiers(call.signature).items():
            findings[field.name] = yield from _classified(call, field, classifier, pieces)

        read = template.assemble({name: each.value for name, each in findings.items() if each.is_read})
        spans: dict[str, list[Any]] = {name: [] for name in template.outputs}
        confidences = dict.fromkeys(template.outputs, 0.0)
        for output in read:
            own = [each for name, each in findings.items() if name.partition(".")[0] == output]
            spans[output] = [span for each in own for span in each.spans]
            confidences[output] = round(math.prod(each.confidence or 0 for each in own), 4)
        is_scored = call.gives_logprobs and all(each.confidence is not None for each in findings.values())
        return template.result(
            read,
            spans=spans,
            confidences=confidences if is_scored else None,
            confidence=round(math.prod(confidences.values()), 4) if is_scored else None,
            cut_off=any(reply.cut_off for reply in replies),
            reply="\n".join(reply.text for reply in replies),
        )

    def _candidates(
        self, call: Call, demos: Sequence[_Demo], piece: Piece, replies: list[Reply]
    ) -> Generator[Ask, Reply, list[Candidate]]:
        """Return what the model copies from a piece for each field, with the odds that the piece states it.

        The closed question settles whether there is a value, unless it leaves a doubt. Left to itself, a
        small model fills every field, or behind demos overlooks a third of them.
        """
        fields, odds = _copied_fields(call.signature), {}
        for field in (each for each in fields if is_copied(each.type)):
            if (own := (yield from self._odds_of(call, field, piece))) is not None:
                odds[field.name] = own
        odds = _without_lean(odds)
        doubts = {name: _doubt(name, demos) for name in odds}
        stated = {
            name: odds[name] >= ENOUGH_ODDS
            for name, (below, above) in doubts.items()
            if not -below <= odds[name] - ENOUGH_ODDS < above
        }

        quotes: dict[str, Quotes] = {name: Quote(None, 1.0) for name in stated if not stated[name]}
        if len(quotes) < len(fields):
            constraint = {"grammar": grammar_for(fields, piece, stated)}
            replies.append((yield replace(self._copying(call, demos, piece), constraint=constraint)))
            quotes = read_quotes(replies[-1], fields) | quotes
        for name in (odds.keys() & quotes.keys()) - stated.keys():
            if not is_null(quotes[name]):  # It could have written null, and so has answered the doubt.
                odds[name] += doubts[name][0]
        return [Candidate(each, piece, quotes.get(each.name), odds.get(each.name)) for each in fields]

    def _odds_of(self, call: Call, field: AnswerField, piece: Piece) -> Generator[Ask, Reply, float | None]:
        """Return the log-odds that a piece states a field, or None if the model said neither Yes nor No."""
        if field.type.is_number and not any(passage.numbers for passage in piece):
            return -math.inf
        prompt = IS_STATED.prompt(field, texts_of(piece), self._instruction(call))
        odds = yield from ask_yes_or_no(prompt, scored=call.gives_logprobs)
        is_required = not (field.optional or field.type.is_compound)
        return odds + _ODDS_IF_REQUIRED * is_required if odds else None

    def _copying(self, call: Call, demos: Sequence[_Demo], piece: Piece) -> Ask:
        fields, turns = _copied_fields(call.signature), [demo.turn for demo in demos]
        return Ask(prompt_for(fields, self._instruction(call), turns, piece), vllm_options=NO_THINKING)

    def _demos(self, call: Call) -> list[_Demo]:
        complete = self._shown_demos(call)
        demos = list(filter(None, (_demo(call.signature, each) for each in complete)))
        if lost := len(complete) - len(demos):
            warn_once(f"Left out {lost} of {len(complete)} demos that have a value that is not in their row.")
        return demos

    def _pieces(self, call: Call, demos: Sequence[_Demo]) -> list[Piece]:
        """Cut the row so that each piece fits the model's context, beside the demos and the reply."""
        row, lm = row_of(call.signature, call.inputs), call.lm
        if not (isinstance(lm, LM) and lm.backend.context_length):
            return pieces_of(row, _LARGEST_PIECE)
        blank = self._copying(call, demos, [])
        room = lm.backend.context_length - ((lm.kwargs | call.config).get("max_tokens") or 0)
        tokens = len(format_prompt(blank.prompt).encode())
        if max(tokens, _QUESTION_TOKENS) + size_of(row) > room:  # Counting may take a request.
            tokens = count_tokens(call, blank) or tokens // 2
        size = min(room - max(tokens, _QUESTION_TOKENS), _LARGEST_PIECE)
        return pieces_of(row, max(size, _SMALLEST_PIECE))


def row_of(signature: Signature, inputs: Mapping[str, Any]) -> Piece:
    """Return the texts in which a row's values are looked for."""
    given = {name: inputs.get(name, default_of(info)) for name, info in template_of(signature).inputs.items()}
    shown = ((name, value) for name, value in given.items() if not is_missing(value))
    return whole_row({name: value if isinstance(value, str) else input_text(value) for name, value in shown})


def _classified(
    call: Call, field: AnswerField, classifier: Classify, pieces: Sequence[Piece]
) -> Generator[Ask, Reply, Finding]:
    """Classify each piece. Any label or Yes outweighs None or No, and then the surest piece decides."""
    template, [output] = call.template, classifier.outputs
    labelled = ((demo, template.demo_values(demo)) for demo in call.demos)
    demos = [{**demo, output: values[field.name]} for demo, values in labelled if values]
    findings = []
    for piece in pieces:
        inputs = call.inputs | dict.fromkeys(template.inputs, "") | texts_of(piece)
        own = replace(call, signature=classifier.signature, demos=demos, inputs=inputs)
        outputs = yield from classifier._dialogue(own)
        if not outputs.unread:
            findings.append(Finding(outputs.read[output], outputs.remarks.get("confidence")))
    if not findings:
        return UNREAD if pieces else Finding.of_nothing(field, 1.0)
    if field.type.is_compound:
        labels = [label for each in findings for label in each.value or ()]
        return replace(findings[0], value=field.type.convert(labels) if labels else findings[0].value)
    return max(findings, key=lambda each: (each.value not in (None, False, "no"), each.confidence or 0))


def _demo(signature: Any, example: Mapping[str, Any]) -> _Demo | None:
    values, row = template_of(signature).demo_values(example), row_of(signature, example)
    turn = values and row and _turn(signature, _Example(repr((row, as_json(values))), row, values))
    if not (values and turn):
        return None
    stated = [name for name, value in values.items() if value not in (None, [])]
    return _Demo(turn, stated, is_own=bool(example.get("augmented")))


@lru_cache(maxsize=128)  # Every row has the same demos, and finding their values is slow.
def _turn(signature: Any, example: _Example) -> Turn | None:
    return demo_turn(_copied_fields(signature), example.values, example.row)


def _without_lean(odds: Mapping[str, float]) -> dict[str, float]:
    """Raise a row's log-odds by as much as its firmest No goes beyond a usual one.

    Some models lean so far to No that a mild one means Yes.

    >>> _without_lean({"name": -1.0, "date": -8.0}), _without_lean({"name": -1.0, "date": -3.0})
    ({'name': 2.0, 'date': -5.0}, {'name': -1.0, 'date': -3.0})
    """
    firmest = min(filter(math.isfinite, odds.values()), default=0)
    lean = min(max(_FIRM_NO - firmest, 0), _MOST_LEAN)
    return {name: each + lean for name, each in odds.items()}


def _doubt(name: str, demos: Sequence[_Demo]) -> tuple[float, float]:
    """Return how far below and above `ENOUGH_ODDS` the closed question leaves a field in doubt.

    Within that range the grammar allows both a value and null, so the model chooses as it copies.
    """
    showing = [demo for demo in demos if name in demo.stated]
    below = 0 if all(demo.is_own for demo in showing) else _BELOW_IF_TAUGHT
    return below, _ABOVE_IF_SHOWN if showing else 0


def _copied_fields(signature: Signature) -> list[AnswerField]:
    """Lists come last, so that one that runs out of tokens takes no other field with it."""
    fields = [field for field in template_of(signature).fields if field not in _classifiers(signature)]
    return sorted(fields, key=lambda field: isinstance(field.type, ListOf))


def _make_classifiers(signature: Signature) -> dict[AnswerField, Classify]:
    """Return a `Classify` for each field that one can decide."""
    template, classifiers = template_of(signature), {}
    instruction = None if signature.instructions == Extract.INSTRUCTIONS else signature.instructions
    for field in (each for each in template.fields if not is_copied(each.type)):
        annotation = field.type.annotation | None if field.optional else field.type.annotation
        output = annotation, dspy.OutputField(desc=field.description)
        alone = dspy.make_signature(template.inputs | {field.name.replace(".", "_"): output})
        if is_closed_choice(alone):
            classifiers[field] = Classify(alone, instructions=instruction)
    return classifiers


_classifiers: Callable[[Any], dict[AnswerField, Classify]] = lru_cache(maxsize=256)(_make_classifiers)
