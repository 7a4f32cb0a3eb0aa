"""Yes-or-no questions on a row: whether it has a value for an output, and whether a label fits it.

Asked outright, a small model makes a value up, seldom picks a label such as "other", and writes a poor list.
It does better at Yes or No, which is read from the log-probabilities of one token.
The examples are of other tasks, so that no user's row is a demo.
"""

import math
import re
from collections.abc import Generator, Iterable, Mapping

from dspy.adapters import Prompt

from cotkit.answers.types import ListOf
from cotkit.programs.adapter import NO_THINKING, Ask, Reply, Turn, chat
from cotkit.programs.templates import AnswerField

WITH_LOGPROBS = {"temperature": 0.0, "logprobs": True, "top_logprobs": 20}
ONE_TOKEN = {"max_tokens": 1} | WITH_LOGPROBS
ODDS_OF_A_WORD = {"yes": math.inf, "no": -math.inf}
_INSTRUCTION = "Answer Yes or No."
# Of Yes and No together. Even SmolLM2-135M-Instruct gives them more than half.
_LEAST_CHANCE = 0.25

Texts = Mapping[str, str]  # A row's inputs, by name.


def ask_yes_or_no(prompt: Prompt, *, scored: bool) -> Generator[Ask, Reply, float | None]:
    """Return the log-odds of Yes: infinite if they were read from a word, and None if it was neither."""
    reply = yield Ask(prompt, ONE_TOKEN if scored else {}, vllm_options=NO_THINKING)
    if (log_odds := log_odds_of_yes(reply)) is not None:
        return log_odds
    if scored and (lists_alternatives(reply) or is_thinking(reply)):
        reply = yield Ask(prompt, vllm_options=NO_THINKING)  # With room for a model that thinks first.
    return ODDS_OF_A_WORD.get(re.split(r"[.,!\n]", reply.text.lower())[0].strip("* "))


def chance_of(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))


def is_thinking(reply: Reply) -> bool:
    # A reasoning parser may file a lone Yes or No as a thought.
    has_thought = reply.opens_a_thought or reply.thought.lower() not in ("", *ODDS_OF_A_WORD)
    return has_thought or (reply.cut_off and not (reply.text or reply.logprobs))


def lists_alternatives(reply: Reply) -> bool:
    return bool(reply.logprobs and reply.logprobs[0].top)


def log_odds_of_yes(reply: Reply) -> float | None:
    """Return None when the model would say something else: the odds of two unlikely words are noise."""
    if is_thinking(reply) or not lists_alternatives(reply):
        return None
    likeliest = reply.logprobs[0].top
    yes, no = (
        sum(math.exp(top.logprob) for top in likeliest if top.token.strip(" \n▁Ġ").lower() == word)
        for word in ("yes", "no")
    )
    if yes + no < _LEAST_CHANCE:
        return None
    # A word that is not listed is at most as likely as what the list leaves over, or its last entry.
    chances = [math.exp(top.logprob) for top in likeliest]
    unlisted = max(min(*chances, 1 - sum(chances)), 1e-12)
    return math.log(yes or unlisted) - math.log(no or unlisted)


class PresenceQuestion:
    """Asks whether a row has a value. An example is a row, what is wanted of it, a task, and the reply."""

    def __init__(
        self, wording: str, examples: Iterable[tuple[Texts, str, str, str]], of_a_list: str = "{}"
    ) -> None:
        self._wording = wording
        self._of_a_list = of_a_list
        self._turns = [(self._question(row, wanted, task), said) for row, wanted, task, said in examples]

    def prompt(self, field: AnswerField, row: Texts, instruction: str) -> Prompt:
        wanted = self._of_a_list.format(_wanted(field)) if isinstance(field.type, ListOf) else _wanted(field)
        # A description says what is wanted. A bare name, such as `result`, may mean nothing without the task.
        task = "" if field.description else instruction
        return chat(self._turns, self._question(row, wanted, task), _INSTRUCTION)

    def _question(self, row: Texts, wanted: str, task: str) -> str:
        question = self._wording.format(row=" or the ".join(row).replace("_", " "), wanted=wanted)
        return _with_task(task, f"{quoted_row(row)}\n{question}")


def quoted_row(row: Texts) -> str:
    return "\n".join(f'{name.replace("_", " ").capitalize()}: "{text}"' for name, text in row.items())


def _with_task(task: str, question: str) -> str:
    return f"Task: {task}\n{question}" if task else question


def _wanted(field: AnswerField) -> str:
    name, note = f"the{spaced_words(field.name)}".rstrip(), " ".join(field.description.split()).rstrip(".")
    if note.lower().startswith("the "):
        return f"the {note[4:]}"
    return f"{name} ({note})" if note else name


def spaced_words(text: str) -> str:
    """Return a text's words between spaces, without "the", so that one is found in another only whole."""
    words = re.findall(r"[^\W_]+", text.casefold())
    return f" {' '.join(word for word in words if word != 'the')} "


_ADVERT = {"advert": "Bike for sale, barely used. Ring Priya after 6."}
_LETTER = {"letter": "Has invoice 2291 been paid yet?"}
_GIVEN_EXAMPLES = [
    (_ADVERT, "the price of the bike", "", "No"),
    (_ADVERT, "the seller's name", "", "Yes"),
    ({"email": "I want to change my flight, please."}, "the day of the flight", "", "No"),
    ({"order": "Three chairs at $40 each, please."}, "the cost", "", "Yes"),
    ({"note": "Sounds good, thanks!"}, "the city", "Find where the writer lives.", "No"),
    ({"post": "Our cat has learnt to open the fridge."}, "the title", "Write a title for the post.", "Yes"),
    ({"email": "My parcel came on Monday and it was broken."}, "the sender's name", "", "No"),
    ({"comment": "What a dull film, I left early."}, "the score", "Score the film out of ten.", "Yes"),
    ({"question": "Who painted the Mona Lisa?"}, "the answer", "", "Yes"),
    (_LETTER, "the code", "Extract the invoice number.", "Yes"),
    ({"essay": "Bees matter. They is good for flower."}, "the grade (from 1 to 10)", "", "Yes"),
    ({"report": "The driver left the depot with the goods."}, "the number of boxes", "", "No"),
    ({"email": "we fly to oslo next monday"}, "the day of the flight", "", "Yes"),
]
_STATED_EXAMPLES = [
    (_ADVERT, "the price of the bike", "", "No"),
    (_ADVERT, "the seller's name", "", "Yes"),
    ({"email": "I want to change my flight, please."}, "the day of the flight", "", "No"),
    ({"order": "three chairs please"}, "the number of chairs", "", "Yes"),
    (_LETTER, "the code", "Extract the invoice number.", "Yes"),
    (_LETTER, "the amount that is owed", "", "No"),
    ({"note": "Sounds good, thanks!"}, "any of the cities", "", "No"),
    ({"email": "we fly to oslo next monday"}, "the day of the flight", "", "Yes"),
    ({"report": "The driver left at 4 with the goods."}, "the number of boxes", "", "No"),
    ({"report": "Rain in Leeds, and snow further north."}, "any of the cities", "", "Yes"),
]
# `CoT` may work a value out, judge it or write it. `Extract` can only copy it.
IS_GIVEN = PresenceQuestion("Does the {row} give {wanted}, or enough to work it out?", _GIVEN_EXAMPLES)
IS_STATED = PresenceQuestion("Does the {row} state {wanted}?", _STATED_EXAMPLES, of_a_list="any of {}")


def fit_question(task: str, lines: str, label: str, description: str = "") -> str:
    """The label comes last, so that a row's questions share all that stands before it."""
    about = f" ({description})" if description else ""
    return _with_task(task, f'{lines}\nDoes it fit the label "{label.replace("_", " ")}"{about}?')


_REVIEW = "Tag the review.", "Review: The soup was cold, and the waiter ignored us."
_TICKET = "", "Ticket: Why does the app crash when I log in?"
_ROUTE = "Route the email."
_SUITCASE = "Email: Hello, my suitcase never came."
_FIT_EXAMPLES = [
    (fit_question(*_REVIEW, "service"), "Yes"),
    (fit_question(*_REVIEW, "price"), "No"),
    (fit_question(_ROUTE, "Email: Can I move my flight to Friday?", "cancel flight"), "No"),
    (fit_question(_ROUTE, _SUITCASE, "lost baggage", "a bag is missing"), "Yes"),
    (fit_question("", "Note: Tuesday, around five", "complaint", "is unhappy with something"), "No"),
    (fit_question("Name the mood.", "Post: At last, I passed my driving test!", "joy"), "Yes"),
    (fit_question(*_TICKET, "question", "asks for information"), "Yes"),
    (fit_question(*_TICKET, "forgot password"), "No"),
]


def fit_prompt(demos: Iterable[Turn], question: str) -> Prompt:
    return chat([*_FIT_EXAMPLES, *demos], question, _INSTRUCTION)
