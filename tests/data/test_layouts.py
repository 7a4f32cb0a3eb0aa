"""The layouts of public files, with invented content. Each is read right, or refused with a remedy."""

import json
import re
from contextlib import nullcontext
from pathlib import Path

import pytest

from cotkit.data import instruction_of, load_task
from cotkit.errors import InputError
from tests.data.helpers import answers, fields

FILES = Path(__file__).parent / "files"
LABELLED = {"input": ["1"], "columns": {"answer": "2"}}

# file: (what the first row's prompt holds, the golds, the options that a refusal names)
CASES = {
    "passage.jsonl": ("Monday to Saturday only.\nis the ferry", ["no", "yes"], {}),
    "instruction.json": ("Give the largest number.\n4, 9, 2", [9, 15], {}),
    "header-like-row.csv": ("number 1? Answer Choices: (A) Mars", ["A"] * 6, {}),
    "turkish-cp1254.csv": ("kaç koyunu kalır?", [9, 30], {}),
    "option-zero.csv": ("(A) oak (B) iron (C) wool (D) clay", ["B", "C"], {}),
    "inline-options.csv": ("(A) 1, 3 (B) 2, 4 (C) 5, 7", ["B", "A"], {}),
    "question-options.json": ("(B) Are you deaf?", ["B", "A", "B"], {}),
    "nested-stem.jsonl": ("baked? Answer Choices: (A) oven", ["A", "B"], {}),
    "digit-keys.jsonl": ("(A) ice (B) steam", ["A", "B"], {}),
    "target-scores.json": ("(A) Tuesday (B) Friday (C) Sunday", ["A", "B"], {}),
    "worked-gold.jsonl": ("What is 12 squared?", [144, 17], {}),
    "several-golds.jsonl": ("vienna", [["Danube", "Donau"], "Au"], {}),
    "mixed-labels.jsonl": ("3 cubed", [27, 31, r"2\sqrt{3}"], {}),
    "empty-answer-column.jsonl": ("(A) leek (B) plum", ["B", "A"], {}),
    "response-as-gold.csv": ("Australia", ["Canberra", "carbon dioxide"], {}),
    "hidden-labels.csv": ("soup", [None, None], {}),
    "chat-input.jsonl": ("Where is the key?", ["jar", "peg"], {}),
    "tsv-stray-quotes.tsv": ('"We will win, the coach said.\nThe coach', [3.5, 4.8, 4.2, 0.2], {}),
    "nested-questions.json": ("by the guild.\nWhat is the bridge", ["granite", "the guild"], {}),
    "headerless-leak.txt": ("3 vans?", [12, 10], {"no_header": True}),
    "headerless.csv": ("(A) oak (B) iron (C) wool (D) clay", ["B", "A", "C"], {"no_header": True}),
    "not-pairs.json": ("wake me at six", ["set_alarm", "weather", "timer"], LABELLED),
}


@pytest.mark.parametrize("name", CASES)
def test_files_that_were_once_misread(name):
    prompt, golds, options = CASES[name]
    if options:
        with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
            load_task(FILES / name)
    task = load_task(FILES / name, **options)
    (output,) = task.outputs
    assert prompt in "\n".join(task.examples[0].inputs().values())
    assert [example.get(output) for example in task.examples] == golds


Q, P, WOODS = "Which?", "It is an elm.", ["oak", "elm", "ash"]
TWO = {"question": "Which? Answer Choices: (A) oak (B) elm", "choices": WOODS[:2], "answer": "B"}
THREE = {"question": TWO["question"] + " (C) ash", "choices": WOODS, "answer": "B"}
FOUR = {"question": THREE["question"] + " (D) fir", "choices": [*WOODS, "fir"], "answer": "B"}
ELM = {"question": Q, "answer": "elm"}
EITHER = {"question": Q, "answer": ["elm", "Ulmus"]}


def each(names, values=(*WOODS, "fir")):
    return dict(zip(names.split(), values, strict=False))


def said(*turns):
    return [{"role": role, "content": text} for role, text in turns]


RECORDS = {
    "SVAMP": (
        {"ID": 1, "Body": P, "Question": Q, "Equation": "2+2", "Answer": 4.0},
        {"body": P, "question": Q, "answer": 4},
    ),
    "MAWPS": ({"sQuestion": Q, "lEquations": ["x=4"], "lSolutions": [4.0]}, {"question": Q, "answer": 4}),
    "MGSM": ({"question": Q, "answer": "2 and 2.", "answer_number": 4}, {"question": Q, "answer": 4}),
    "MetaMath": ({"query": Q, "output": "2 + 2 = 4.\nThe answer is: 4"}, {"question": Q, "answer": 4}),
    "MATH": (
        {"problem": Q, "solution": r"So $\boxed{\frac{\pi}{2}}$."},
        {"question": Q, "answer": r"\frac{\pi}{2}"},
    ),
    "an interval is no list": ({"problem": Q, "answer": "[0, 1]"}, {"question": Q, "answer": "[0, 1]"}),
    "StrategyQA": ({"input": Q, "target": "No. Elms are trees."}, {"question": Q, "answer": "no"}),
    "StrategyQA, scored": (
        {"input": Q, "target_scores": {"Yes": 0, "No": 1}},
        {"question": Q, "answer": "no"},
    ),
    "Alpaca, with no input": ({"instruction": Q, "input": "", "output": "elm"}, ELM),
    "Dolly": (
        {"instruction": Q, "context": P, "response": "elm", "category": "qa"},
        {"instruction": Q, "context": P, "answer": "elm"},
    ),
    "a question beside an instruction": (
        {"instruction": "Say.", "context": P, **ELM},
        {"instruction": "Say.", "context": P} | ELM,
    ),
    "OpenOrca": ({"system_prompt": P, "question": Q, "response": "elm"}, {"system_prompt": P} | ELM),
    "a reply is no gold": ({"question": Q, "response": "oak"}, {"question": Q}),
    "COPA": ({"premise": P, "question": Q, **each("choice1 choice2"), "label": 1}, {"premise": P} | TWO),
    "PIQA": ({"goal": Q, **each("sol1 sol2"), "label": 1}, TWO),
    "WinoGrande": ({"sentence": Q, **each("option1 option2"), "answer": "2"}, TWO),
    "HellaSwag": ({"ctx_a": "Wh", "ctx": Q, "endings": WOODS, "label": "1"}, THREE),
    "SWAG": (
        {"startphrase": Q, "sent1": "a", "sent2": "b", **each("ending0 ending1 ending2 ending3"), "label": 1},
        FOUR,
    ),
    "Social IQa": (
        {"context": P, "question": Q, **each("answerA answerB answerC"), "label": "2"},
        {"context": P} | THREE,
    ),
    "Cosmos QA": (
        {"context": P, "question": Q, **each("answer0 answer1 answer2"), "label": 1},
        {"context": P} | THREE,
    ),
    "RACE": ({"article": P, "question": Q, "options": WOODS, "answer": "B"}, {"article": P} | THREE),
    "MMLU": ({"question": Q, "subject": "trees", "choices": WOODS, "answer": 1}, THREE),
    "a quiz like it that counts from 1": (
        {"question": Q, "subject": "trees", "choices": WOODS[:2], "answer": 2},
        TWO,
    ),
    "MMLU-Pro": ({"question": Q, "options": WOODS, "answer": "B", "answer_index": 1}, THREE),
    "OpenBookQA": (
        {"question_stem": Q, "choices": {"text": WOODS, "label": list("ABC")}, "answerKey": "B", "fact1": P},
        THREE,
    ),
    "ARC, by digits": (
        {
            "question": {
                "stem": Q,
                "choices": [{"text": "oak", "label": "1"}, {"text": "elm", "label": "2"}],
            },
            "answerKey": "2",
        },
        TWO,
    ),
    "MedQA": ({"question": Q, "options": each("A B C"), "answer": "elm", "answer_idx": "B"}, THREE),
    "MathQA": ({"Problem": Q, "options": "a ) oak , b ) elm , c ) ash", "correct": "b"}, THREE),
    "AGIEval": (
        {"passage": None, "question": Q, "options": ["(A)oak", "(B)elm"], "label": "B", "answer": None},
        TWO,
    ),
    "the gold names a column": ({"question": Q, **each("option_1 option_2"), "answer": "option_2"}, TWO),
    "TruthfulQA's options": ({"question": Q, "mc1_targets": {"choices": WOODS, "labels": [0, 1, 0]}}, THREE),
    "two right options": (
        {"input": Q, "target_scores": each("oak elm ash", [0, 1, 1])},
        THREE | {"answer": ["B", "C"]},
    ),
    "TruthfulQA": (
        {"Question": Q, "Best Answer": "elm", "Correct Answers": "Ulmus; elm", "Incorrect Answers": "oak"},
        EITHER,
    ),
    "SQuAD on the Hub": (
        {"context": P, "question": Q, "answers": {"text": ["elm", "elm"], "answer_start": [9, 9]}},
        {"context": P} | ELM,
    ),
    "TriviaQA": ({"question": Q, "answer": {"value": "elm", "aliases": ["Ulmus"], "type": "Entity"}}, EITHER),
    "PopQA": ({"question": Q, "possible_answers": '["elm", "Ulmus"]'}, EITHER),
    "as pandas prints golds": ({"question": Q, "answers": "['elm', 'Ulmus']"}, EITHER),
    "as NumPy prints golds": (
        {
            "question": Q,
            "answers": "{'text': array(['elm', 'Ulmus'], dtype=object), 'answer_start': array([9, 1])}",
        },
        EITHER,
    ),
    "HotpotQA": ({"question": Q, "answer": "elm", "context": [["Elm", [P]]]}, {"context": f"Elm\n{P}"} | ELM),
    "PubMedQA": (
        {
            "question": Q,
            "context": {"contexts": [P], "labels": ["AIM"]},
            "long_answer": "So.",
            "final_decision": "yes",
        },
        {"context": P, "question": Q, "answer": "yes"},
    ),
    "SNLI": (
        {"sentence1": P, "sentence2": Q, "gold_label": "neutral"},
        {"sentence1": P, "sentence2": Q, "answer": "neutral"},
    ),
    "MNLI": (
        {"premise": P, "hypothesis": Q, "label": "neutral"},
        {"premise": P, "hypothesis": Q, "answer": "neutral"},
    ),
    "SST-2": ({"sentence": P, "label": "positive", "idx": 0}, {"question": P, "answer": "positive"}),
    "Ragas": (
        {"user_input": Q, "retrieved_contexts": [P, P], "response": "oak", "reference": "elm"},
        {"retrieved_contexts": f"{P}\n{P}"} | ELM,
    ),
    "DeepEval": ({"input": Q, "actual_output": "oak", "expected_output": "elm"}, ELM),
    "a source is no gold": ({"question": Q, "answer": "elm", "reference": "https://example.org"}, ELM),
    "LangSmith": ({"inputs": {"question": Q}, "outputs": {"answer": "elm"}}, ELM),
    "the reply ends the chat": ({"messages": said(("user", Q), ("assistant", "elm"))}, ELM),
    "ShareGPT": ({"conversations": [{"from": "human", "value": Q}, {"from": "gpt", "value": "elm"}]}, ELM),
    "content in parts": (
        {"input": said(("user", [{"type": "text", "text": Q}])), "ideal": ["elm", "Ulmus"]},
        EITHER,
    ),
    "a chat in a cell": ({"input": json.dumps(said(("user", Q))), "ideal": "elm"}, ELM),
    "earlier turns": (
        {"messages": said(("user", "Hello."), ("assistant", "Hello."), ("user", Q), ("assistant", "elm"))},
        ELM | {"question": f"User: Hello.\nAssistant: Hello.\nUser: {Q}"},
    ),
}


@pytest.mark.parametrize(("record", "expected"), RECORDS.values(), ids=RECORDS)
def test_the_records_of_public_sets(load, record, expected):
    assert fields(load("q.jsonl", f"{json.dumps(record)}\n" * 2)) == [expected] * 2
    assert fields(load("q.json", json.dumps(record))) == [expected]


@pytest.mark.parametrize(
    ("second", "instruction", "question"),
    [("Be brief.", "Be brief.", Q), ("Be kind.", None, f"Be brief.\n\n{Q}")],
)
def test_a_system_message_is_the_instruction_if_all_rows_share_it(second, instruction, question):
    task = load_task([{"input": said(("system", text), ("user", Q))} for text in ("Be brief.", second)])
    assert (instruction_of(task.signature), fields(task)[0]) == (instruction, {"question": question})


def test_an_input_may_be_empty_in_some_rows():
    rows = [{"instruction": Q, "input": ""}, {"instruction": Q, "input": P}]
    assert fields(load_task(rows)) == rows


MIXED = {
    "maybe": (["yes", "No", "maybe"], ["yes", "no", "maybe"]),
    "a point": (["1", "2", "(3, 4)"], [1, 2, "(3, 4)"]),
    "several words among numbers": (["1", "2", "3", "Oslo", "Bern"], [1, 2, 3, "Oslo", "Bern"]),
    "a number's other name": ([["2", "a pair"], "3"], [[2, "a pair"], 3]),
}


@pytest.mark.parametrize(("golds", "expected"), MIXED.values(), ids=MIXED)
def test_real_answers_of_several_kinds(golds, expected):
    task = load_task([{"question": Q, "answer": gold} for gold in golds])
    assert (task.kind, answers(task)) == (None, expected)


ROW = {"question": Q, "answer": "elm"}
PASSAGE = {"passage": P} | ELM
NESTED = {
    "found by itself": ({"sets": [{"passage": P, "questions": [ROW]}]}, {}, PASSAGE),
    "in a list of records": ([{"passage": P, "questions": [ROW]}], {}, PASSAGE),
    "below one passage": ({"passage": P, "version": 2, "questions": [ROW]}, {}, PASSAGE),
    "questions as strings": ([{"passage": P, "asks": [Q]}], {"split": "asks"}, {"passage": P, "question": Q}),
    "by path": ({"a": {"dev": [ROW], "test": [{"question": "No"}]}}, {"split": "a.dev"}, ELM),
    "by its last step": ({"a": {"dev": [ROW], "test": [{"question": "No"}]}}, {"split": "dev"}, ELM),
    "as jq writes a path": ({"a": [{"b": [ROW]}]}, {"split": ".a[].b[]"}, ELM),
    "under any key": ({"x1": {"qas": [ROW]}, "x2": {"qas": []}}, {"split": "*.qas"}, ELM),
    "unusual names": (
        {"docs": [{"doc": P, "asks": [{"ask": Q, "key": "elm"}]}]},
        {"input": ["doc", "ask"], "columns": {"answer": "key"}, "split": "docs.asks"},
        {"doc": P, "ask": Q, "answer": "elm"},
    ),
}


@pytest.mark.parametrize(("document", "options", "expected"), NESTED.values(), ids=NESTED)
def test_nested_rows_have_the_fields_around_them(load, document, options, expected):
    assert fields(load("q.json", json.dumps(document), **options)) == [expected]


BARE = {"no_header": True}
SUM, SUMS = "What is 2 and 2?", [{"question": "What is 2 and 2?", "answer": 4}] * 2
PAIR = {"sentence1": "A cat naps on it.", "sentence2": "A cat sleeps.", "score": 4.8}
# name, content, what the refusal says, the options that then work, and the examples
REFUSED = {
    "a label after a tab": ("q.tsv", f"{SUM}\t4\n" * 2, "--no-header", BARE, SUMS),
    "a label after a comma": ("q.txt", f"{SUM},4\n" * 2, "--no-header", BARE | LABELLED, SUMS),
    "a label after a bar": ("q.txt", f"{SUM} | 4\n" * 2, "--no-header", BARE, SUMS),
    "a label before a tab": (
        "q.txt",
        f"4\t{SUM}\n" * 2,
        "--no-header",
        BARE | {"input": "2", "columns": {"answer": "1"}},
        SUMS,
    ),
    "a label after a semicolon": (
        "q.txt",
        "wake me at six;alarm\n" * 2,
        "--no-header",
        BARE,
        [{"question": "wake me at six", "answer": "alarm"}] * 2,
    ),
    "a known word in the first row of data": (
        "q.csv",
        "term,meaning\nquery,a request\n",
        "--input",
        {"input": "term"},
        [{"question": "query"}],
    ),
    "a title as wide as the table": (
        "q.csv",
        f"Week 3,Draft\nRef,Problem\n1,{Q}\n",
        "--input",
        {"input": "Problem"},
        [{"question": Q}],
    ),
    "one row": ("q.csv", f"{SUM},4\n", "--no-header", BARE, SUMS[:1]),
    "pairs": (
        "q.csv",
        "A cat naps on it.,A cat sleeps.,4.8\n" * 2,
        "--no-header",
        BARE | {"kind": "similarity", "input": "1,2", "columns": {"score": "3"}},
        [PAIR] * 2,
    ),
    "data with a heading's word": (
        "q.csv",
        "Which tag makes a box?,input,label,A\n" * 2,
        "--no-header",
        BARE,
        [
            {
                "question": "Which tag makes a box? Answer Choices: (A) input (B) label",
                "choices": ["input", "label"],
                "answer": "A",
            }
        ]
        * 2,
    ),
    "unknown names above known words": (
        "q.csv",
        "Wort,Art\nHaus,noun\nBaum,noun\ntext,noun\n",
        "--input",
        {"input": "Wort"},
        [{"question": word} for word in ("Haus", "Baum", "text")],
    ),
    "questions with answers": (
        "q.json",
        json.dumps([[SUM, "It is four."]]),
        "--input 1",
        LABELLED,
        [{"question": SUM, "answer": "It is four."}],
    ),
    "texts within a row are no rows": (
        "q.json",
        json.dumps([{"Frage": Q, "spans": [{"text": "elm"}]}]),
        "--input",
        {"input": "Frage"},
        [{"question": Q}],
    ),
    "rows deep down": (
        "q.json",
        json.dumps([{"asks": [{"ask": Q}]}]),
        "--split, such as 'asks'",
        {"split": "asks", "input": "ask"},
        [{"question": Q}],
    ),
    "two golds": (
        "q.csv",
        f"question,answer,reference\n{Q},oak,elm\n",
        "--column answer=",
        {"columns": {"answer": "reference"}},
        [ELM],
    ),
    "positions": (
        "q.csv",
        f"question,choices,label\n{Q},oak|elm|ash,1\n",
        "answer_from_0=",
        {"columns": {"answer_from_0": "label"}},
        [THREE],
    ),
    "colour codes": (
        "q.txt",
        f"\x1b[1m{Q}\x1b[0m\n",
        "--encoding utf-8",
        {"encoding": "utf-8"},
        [{"question": Q}],
    ),
}


@pytest.mark.parametrize(("name", "content", "remedy", "options", "expected"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_names_an_option_that_works(load, name, content, remedy, options, expected):
    with pytest.raises(InputError, match=re.escape(remedy)):
        load(name, content)
    assert fields(load(name, content, **options)) == expected


def test_positions_do_not_make_a_header_of_the_first_row(load):
    with pytest.raises(InputError, match="reads as data"):
        load("q.csv", f"{SUM},4\n" * 2, **LABELLED)


@pytest.mark.parametrize("row", ["input,output", "What is a prompt?,text", "problem,solution"])
def test_a_row_of_data_is_never_the_header(load, row):
    task = load("q.csv", f"question,notes\nWhy?,a\n{row}\nHow?,b\n")
    assert [example.question for example in task.examples] == ["Why?", row.split(",")[0], "How?"]


def test_a_document_is_shown_and_a_correct_option_is_the_gold():
    [example] = load_task(
        [{"Document": P, "Question": Q, "A": "oak", "B": "elm", "Correct Option": "B"}]
    ).examples
    assert (example.inputs().document, example.answer) == (P, "B")


LINES = {
    "a label after a space": ("What is 2 + 2? 4\nWho wrote Emma? Jane Austen\n", True),
    "a marked label": ("Add 2 and 2. Answer: 4\nAdd 1 and 2. Answer: 3\n", True),
    "questions and answers in turn": ("Q: What is 2 + 2?\nA: 4\nQ: What is 1 + 2?\nA: 3\n", True),
    "a request after the question": ("What is 2 + 2? Be brief.\nWhat is 1 + 2? Explain.\n", False),
    "equations": ("Solve x + 2 = 5\nSolve 2x = 8\n", False),
    "options": ("Pick the metal. A: iron B: oak\nPick the tree. A: iron B: oak\n", False),
}


@pytest.mark.parametrize(("text", "has_labels"), LINES.values(), ids=LINES)
def test_a_label_in_a_line_of_text_reaches_no_prompt(text, has_labels):
    Path("q.txt").write_text(text)
    with pytest.raises(InputError, match="must not see") if has_labels else nullcontext():
        assert [example.question for example in load_task("q.txt").examples] == text.splitlines()
