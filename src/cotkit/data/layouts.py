"""What columns are usually called, the layouts of public sets that call them something else, and chats."""

from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

from cotkit.data.formats.cells import cell_text, heading_key, most, parse_literal, reads_as_text, values_in
from cotkit.data.formats.table import Column, Table

PAIR = ("sentence1", "sentence2")
# In order of preference, and in the form that `heading_key` gives.
_NAMES_BY_ROLE = {
    "question": "question questions problem problems input prompt query questiontext q instruction "
    "userinput messages conversations text inputs sentence",
    # Beside a name that can only be the gold's, `answer` is the reply of some system.
    "answer": "groundtruth groundtruths gold goldanswer correctanswer expected expectedanswer expectedoutput "
    "expectedresponse referenceanswer trueanswer ideal idealanswer answernumber "
    "answer answers finalanswer answerkey label labels target correct solution output "
    "goldlabel targets goldenanswers possibleanswers correctanswers bestanswer completion "
    "correctoption correctchoice answerletter answeridx answerindex",
    "choices": "choices options answerchoices targetscores mc1targets",
    "rationale": "rationale reasoning chainofthought",
    "sentence1": "sentence1 sentencea text1 texta sent1 s1 question1",
    "sentence2": "sentence2 sentenceb text2 textb sent2 s2 question2",
    "score": "score similarity similarityscore relatednessscore relatedness goldscore gold label target",
}
USUAL_NAMES = {role: names.split() for role, names in _NAMES_BY_ROLE.items()}
# What a question is asked about. The model sees these before it, in this order.
_BACKGROUND = "systemprompt taskprefix instruction passage context contexts retrievedcontexts paragraph "
BACKGROUND = (_BACKGROUND + "article document story scenario premise body").split()
_FROM_0, _FROM_1 = (range(first, first + len(ascii_lowercase)) for first in (0, 1))
# The names of columns that hold one option each.
CHOICE_SERIES = [
    [f"{prefix}{mark}" for mark in marks]
    for marks, prefixes in [
        (ascii_lowercase, ("", "option", "choice", "answer")),
        (_FROM_0, ("option", "choice", "answer", "ending")),
        (_FROM_1, ("option", "choice")),
    ]
    for prefix in prefixes
]
# Names that are the gold's only beside another, and when no usual one is there.
GOLD_BESIDE = {
    "reference": {"response", "prediction", "userinput", "answer", "output"},
    "response": {"instruction", "systemprompt"},
    "a": {"q"},
}
# The gold's column, where it holds an option's position and does not show what the first one is.
COUNTED_FROM = {"answer_from_0": 0, "answer_from_1": 1}
ROLES = (*USUAL_NAMES, *COUNTED_FROM)
_SPEAKERS = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}


class Layout(NamedTuple):
    """The columns of a public set. A table has its layout if it has all but, perhaps, the gold."""

    inputs: tuple[str, ...] = ()  # What the model sees, in order.
    gold: str | None = None  # The right answer, if its name is not a usual one.
    choices: tuple[str, ...] = ()  # One column that lists them, or a column for each.
    first: int | None = None  # The position of the first option, where the gold is a position.
    also_right: str | None = None  # Further right answers, as a list or between semicolons.
    beside: tuple[str, ...] = ()  # Columns that only tell the layout from others.

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.inputs, *self.choices, *self.beside)


# The first that fits is taken. One with no inputs finds them by their usual names.
LAYOUTS = {
    "Alpaca": Layout(("instruction", "input")),
    "Dolly": Layout(("instruction", "context")),
    "CommonsenseQA, ARC": Layout(("question.stem",), choices=("question.choices",)),
    "OpenBookQA": Layout(("question_stem",)),
    "MMLU": Layout(first=0, beside=("question", "subject", "choices")),
    "HellaSwag": Layout(("ctx",), choices=("endings",), first=0),
    "SWAG": Layout(("startphrase",), beside=("ending0",)),
    "SWAG, in parts": Layout(("sent1", "sent2"), beside=("ending0",)),
    "PIQA": Layout(("goal",), choices=("sol1", "sol2"), first=0),
    "WinoGrande": Layout(("sentence",), choices=("option1", "option2"), first=1),
    "COPA": Layout(("premise", "question"), choices=("choice1", "choice2"), first=0),
    "Balanced COPA": Layout(("p", "asks-for"), "most-plausible-alternative", ("a1", "a2"), first=1),
    "Social IQa": Layout(("context", "question"), choices=("answerA", "answerB", "answerC"), first=1),
    "MedMCQA": Layout(gold="cop", choices=("opa", "opb", "opc", "opd")),
    "Belebele": Layout(
        ("flores_passage", "question"), "correct_answer_num", tuple(f"mc_answer{n}" for n in "1234"), first=1
    ),
    "MAWPS": Layout(("sQuestion",), "lSolutions"),
    "PubMedQA": Layout(gold="final_decision", beside=("question", "final_decision")),
    "TruthfulQA": Layout(gold="best_answer", also_right="correct_answers", beside=("best_answer",)),
    "LangSmith": Layout(("inputs.question",), "outputs.answer"),
    "MNLI": Layout(("premise", "hypothesis")),
    "QNLI": Layout(("sentence", "question")),
}


def layout_of(table: Table, no_header: bool) -> Layout:
    """Return the table's layout, which is empty if it has no known one."""
    keys = set(map(heading_key, table.header.values()))

    def fits(layout: Layout) -> bool:
        drops_question = "question" in keys and not any("question" in name for name in layout.inputs)
        found = (
            heading_key(name) in keys or ("." in name and table.find_column(name)) for name in layout.columns
        )
        return not (layout.inputs and drops_question) and all(found)

    return _positional_layout(table) if no_header else next(filter(fits, LAYOUTS.values()), Layout())


def _positional_layout(table: Table) -> Layout:
    """Return the layout of a table with no header, if it is MMLU's or MGSM's."""
    if len(table.header) < 2:
        return Layout()
    first, *choices, last = table.header
    golds = [cell_text(row.get(last)) for row in table.rows]
    if choices:
        letters = set(ascii_uppercase[: len(choices)])
        fits = len(choices) > 1 and most(gold in letters for gold in golds)
    else:
        are_questions = most(reads_as_text(row.get(first)) for row in table.rows)
        fits = are_questions and not most(map(reads_as_text, golds))
    return Layout((first,), last, tuple(choices)) if fits else Layout()


class Chat(NamedTuple):
    """A system message that all rows share is the instruction, and a row's last reply is its gold."""

    instruction: str | None
    asked: Column
    replies: Column


class _Turn(NamedTuple):
    speaker: str
    text: str


def read_chat(column: Column) -> Chat | None:
    """Return the parts of a column of conversations, or None if it holds none."""
    rows = [_turns(cell) for cell in column.cells]
    if not any(rows):
        return None
    replies = []
    for turns in rows:
        # All that follows the last question is its answer, which must not be shown.
        last = max((at for at, turn in enumerate(turns) if turn.speaker in ("user", "system")), default=-1)
        replies.append(turns[-1].text if turns[last + 1 :] else None)
        del turns[last + 1 :]
    openings = {turns[0] if len(turns) > 1 else None for turns in rows}
    shared = openings.pop() if len(openings) == 1 else None
    instruction = shared.text if shared and shared.speaker == "system" else None
    asked = [
        _transcript(turns[1:] if instruction else turns) if turns or reply is not None else cell
        for turns, reply, cell in zip(rows, replies, column.cells, strict=True)
    ]
    return Chat(
        instruction, Column((*column.path, "user"), asked), Column((*column.path, "assistant"), replies)
    )


def _turns(cell: object) -> list[_Turn]:
    messages = parse_literal(cell)
    if not isinstance(messages, list | tuple):
        return []
    turns = []
    for message in messages:
        speaker = message.get("role") or message.get("from") if isinstance(message, dict) else None
        if not isinstance(speaker, str) or not {"content", "value"} & set(message):
            return []
        text = "\n".join(map(cell_text, values_in(message) or ()))
        turns.append(_Turn(_SPEAKERS.get(speaker.lower(), speaker.lower()), text))
    return turns


def _transcript(turns: list[_Turn]) -> str:
    if any(turn.speaker == "assistant" for turn in turns):
        return "\n".join(f"{turn.speaker.capitalize()}: {turn.text}" for turn in turns)
    return "\n\n".join(turn.text for turn in turns)
