"""What columns are usually called, and the layouts of the public sets that call them something else."""

import re
from string import ascii_lowercase
from typing import NamedTuple

# In order of preference, and in the form that `key` gives.
_USUAL_NAMES = {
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
USUAL = {role: names.split() for role, names in _USUAL_NAMES.items()}
# What a question is asked about. The model sees these before it, in this order.
_BACKGROUND = "systemprompt taskprefix instruction passage context contexts retrievedcontexts paragraph "
BACKGROUND = (_BACKGROUND + "article document story scenario premise body").split()
_FROM_0, _FROM_1 = (range(first, first + len(ascii_lowercase)) for first in (0, 1))
# The names of columns that hold one option each.
OPTION_SERIES = [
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
ROLES = (*USUAL, *COUNTED_FROM)

_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


class Layout(NamedTuple):
    """The columns of a public set. A table has its layout if it has all but, perhaps, the gold.

    Attributes:
        inputs: What the model sees, in order.
        gold: The right answer, if its name is not a usual one.
        options: One column that lists them, or a column for each.
        first: The position of the first option, where the gold is a position.
        also_right: Further right answers, as a list or between semicolons.
        beside: Columns that only tell the layout from others.
    """

    inputs: tuple[str, ...] = ()
    gold: str | None = None
    options: tuple[str, ...] = ()
    first: int | None = None
    also_right: str | None = None
    beside: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.inputs, *self.options, *self.beside)


class LabelHeadings(NamedTuple):
    """What the columns of a file of labels are called, the likeliest first."""

    name: list[str]
    description: list[str]
    number: list[str]


_LABEL_HEADINGS = (
    "label labels labelname name names classname class classes intent intents category categoryname "
    "categories choice choices option options team teams topic topics tag tags department departments queue "
    "type types value title text key",
    "description descriptions desc definition meaning about details explanation whentouse example examples "
    "keywords beschreibung descripción descrizione omschrijving",
    "number no nr id index idx code classid labelid categoryid classnumber classindex label class value key",
)
LABEL_HEADINGS = LabelHeadings(*map(str.split, _LABEL_HEADINGS))

# The first that fits is taken. One with no inputs finds them by their usual names.
LAYOUTS = {
    "Alpaca": Layout(("instruction", "input")),
    "Dolly": Layout(("instruction", "context")),
    "CommonsenseQA, ARC": Layout(("question.stem",), options=("question.choices",)),
    "OpenBookQA": Layout(("question_stem",)),
    "MMLU": Layout(first=0, beside=("question", "subject", "choices")),
    "HellaSwag": Layout(("ctx",), options=("endings",), first=0),
    "SWAG": Layout(("startphrase",), beside=("ending0",)),
    "SWAG, in parts": Layout(("sent1", "sent2"), beside=("ending0",)),
    "PIQA": Layout(("goal",), options=("sol1", "sol2"), first=0),
    "WinoGrande": Layout(("sentence",), options=("option1", "option2"), first=1),
    "COPA": Layout(("premise", "question"), options=("choice1", "choice2"), first=0),
    "Balanced COPA": Layout(("p", "asks-for"), "most-plausible-alternative", ("a1", "a2"), first=1),
    "Social IQa": Layout(("context", "question"), options=("answerA", "answerB", "answerC"), first=1),
    "MedMCQA": Layout(gold="cop", options=("opa", "opb", "opc", "opd")),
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


def key(heading: str) -> str:
    """Return a heading without what does not matter in it.

    >>> key(" Final_Answer:")
    'finalanswer'
    """
    return _NOT_ALPHANUMERIC.sub("", heading[:200]).casefold()
