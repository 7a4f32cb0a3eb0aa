"""The built-in tasks of catalog.toml: fetch each one's published files, and read them as examples.

A reader tidies the texts and spells the labels as words. It never changes a gold.
"""

from __future__ import annotations

import csv
import hashlib
import html
import io
import json
import logging
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from statistics import fmean
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any, Literal

from cotkit.answers import Kind, type_of_kind, with_choices
from cotkit.answers.numerals import int_if_whole
from cotkit.data.labels import Labels
from cotkit.data.task import ABSENT, Task, make_example, new_signature, signature_for
from cotkit.errors import InputError, unknown
from cotkit.files import cache_dir

if TYPE_CHECKING:
    import dspy

_TIMEOUT_SECONDS = 30
_SPACE_BEFORE_PUNCTUATION = re.compile(r" +(?=(?:[.,;:?!]|'s)(?:\s|$))")
_HALVES = {None: slice(None), "even": slice(0, None, 2), "odd": slice(1, None, 2)}
_TOPICS = {"1": "world", "2": "sports", "3": "business", "4": "science and technology"}
_EMOTIONS = {"0": "anger", "1": "joy", "2": "optimism", "3": "sadness"}
_ANSWER_TYPES = {
    "ABBR": "abbreviation",
    "DESC": "description",
    "ENTY": "entity",
    "HUM": "person",
    "LOC": "location",
    "NUM": "number",
}


@dataclass(frozen=True)
class Download:
    """One published file, pinned by commit and by content."""

    url: str
    sha256: str

    @property
    def filename(self) -> str:
        return self.url.rpartition("/")[2]


@dataclass(frozen=True)
class Split:
    """The rows of one published file, or of several."""

    files: tuple[Download, ...]
    pool: str | None = None  # The split that gives the pool. By default the unscored rows do.
    half: Literal["even", "odd"] | None = None
    without: str | None = None  # A task whose questions are left out.


@dataclass(frozen=True)
class TaskInfo:
    """What is known of a built-in task without loading it. One with no splits ships in the package."""

    kind: Kind | Literal["label", "list", "similarity", "fields"]
    rows: int  # In the test split.
    description: str
    credit: str
    licence: str
    splits: Mapping[str, Split] = field(default_factory=dict)
    keywords: tuple[str, ...] = ()
    scale: tuple[float, float] | None = None
    instruction: str | None = None
    folder: str | None = None  # Where its files lie, if not under the task's name.
    outputs: Mapping[str, str] = field(default_factory=dict)  # Optional texts, with their descriptions.
    labels: Download | None = None  # The file that describes the labels, where an answer lists several.


def _task_info(entry: dict[str, Any]) -> TaskInfo:
    source, hashes = entry.pop("source", ""), entry.pop("sha256", {})
    downloads = {file: Download(f"{source}/{file}", sha256) for file, sha256 in hashes.items()}
    labels = downloads.get(entry.pop("labels", None))
    splits = {
        name: Split(tuple(downloads[file] for file in split.pop("files")), **split)
        for name, split in entry.pop("splits", {}).items()
    }
    facts: dict[str, Any] = {
        key: tuple(each) if isinstance(each, list) else each for key, each in entry.items()
    }
    return TaskInfo(splits=splits, labels=labels, **facts)


_CATALOG = tomllib.loads((files("cotkit.data") / "catalog.toml").read_text(encoding="utf-8"))
TASKS: Mapping[str, TaskInfo] = {name: _task_info(entry) for name, entry in _CATALOG.items()}


def load_builtin(name: str, split: str | None, data_dir: Path | None) -> Task:
    """Return the task `name` of `TASKS`. Its examples are the test split, unless `split` names another."""
    info = TASKS[name]
    chosen = (split or "test").lower()
    if chosen not in (splits := list(info.splits) or ["test"]):
        raise unknown(f"split of {name}", chosen, splits)

    def text_of(file: Download) -> str:
        place = Path(info.folder or name, file.filename)
        path = _fetched(file, place) if data_dir is None else _verified(file, data_dir / place)
        return path.read_text(encoding="latin-1" if name == "trec" else "utf-8")

    def read(split: Split) -> list[dspy.Example]:
        examples = list(_READERS[name](*map(text_of, split.files)))[_HALVES[split.half]]
        if split.without:
            theirs = set(map(_bare, load_builtin(split.without, None, data_dir).examples))
            return [example for example in examples if _bare(example) not in theirs]
        return examples

    scored = info.splits.get(chosen)
    examples = read(scored) if scored else list(_bundled(name))
    train = read(info.splits[scored.pool]) if scored and scored.pool else []
    intents = _hotel_intents(text_of(info.labels)) if info.labels else None
    return Task(name, _signature(info, examples, intents), examples, train, info.keywords, info.scale)


def _fetched(download: Download, place: Path) -> Path:
    """Return the file's path in the cache. It is downloaded if it is missing or has another sha256."""
    import pooch

    path = cache_dir() / "benchmarks" / place
    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    try:
        pooch.retrieve(
            download.url, f"sha256:{download.sha256}", path.name, path.parent, downloader=downloader
        )
        return path
    except ValueError:
        cause = "what arrived does not have the expected sha256"
    except OSError as error:  # The errors of `requests` are OSErrors too.
        response = getattr(error, "response", None)
        cause = error.strerror or (
            "the connection failed" if response is None else f"HTTP {response.status_code}"
        )
    raise InputError(
        f"Cannot download {download.url} ({cause}). Fetch it some other way and save it as {path}, "
        f"or as DIR/{place.as_posix()} and pass --data-dir DIR."
    )


def _verified(download: Download, path: Path) -> Path:
    import pooch

    try:
        sha256 = pooch.file_hash(path)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Save {download.url} there, "
            "or leave out --data-dir to download it."
        ) from error
    if sha256 != download.sha256:
        raise InputError(
            f"{path} is not the published file: its sha256 should be {download.sha256}. Replace it with "
            f"{download.url}, or pass your own data by its path instead of a task's name."
        )
    return path


def _signature(info: TaskInfo, examples: list[dspy.Example], listed: Labels | None) -> type[dspy.Signature]:
    if info.instruction is None:
        return signature_for(info.kind)
    outputs: dict[str, Any]
    if info.outputs:
        outputs = dict.fromkeys(info.outputs, str | None)
    elif listed:
        outputs = {"answer": listed.annotation}
    elif info.kind == "label":
        # Every split holds every label. In the alphabet's order, they tell nothing of how common each is.
        outputs = {"answer": Literal[tuple(sorted({example.answer for example in examples}))]}
    else:
        outputs = {"answer": type_of_kind(info.kind).annotation}
    titles = {name: None if name == "question" else name.title() for name in examples[0].inputs()}
    signature = new_signature(titles, outputs)
    for name, description in ({"answer": listed.description} if listed else info.outputs).items():
        signature = signature.with_updated_fields(name, desc=description)
    return signature.with_instructions(info.instruction)


def _bare(example: dspy.Example) -> str:
    """A benchmark that borrows a question often spaces and punctuates it anew."""
    return re.sub(r"[\W_]", "", example.question.lower())


def _bundled(name: str) -> Iterator[dspy.Example]:
    text = (files("cotkit.data") / "samples" / f"{name}.jsonl").read_text(encoding="utf-8")
    for row in map(json.loads, _lines(text)):
        if "question" in row:
            yield make_example({"question": row["question"]}, answer=row["answer"])
        else:
            yield _pair(row["sentence1"], row["sentence2"], row["score"])


def _mawps(text: str) -> Iterator[dspy.Example]:
    for row in json.loads(text):
        yield _problem(_tidied(row["sQuestion"]), row["lSolutions"][0])


def _gsm8k(text: str) -> Iterator[dspy.Example]:
    for row in map(json.loads, _lines(text)):
        yield _problem(row["question"], row["answer"].rpartition("####")[2].replace(",", ""))


def _svamp(text: str) -> Iterator[dspy.Example]:
    for row in json.loads(text):
        body, question = row["Body"].strip(), row["Question"].strip()
        if not body.endswith((".", "?", "!")):
            # "If he had $ 4 at the start" and "How much did it cost?" are one sentence.
            if body.rpartition(". ")[2].startswith("If "):
                body, question = f"{body},", question[0].lower() + question[1:]
            else:
                body += "."
        yield _problem(f"{body} {question}", row["Answer"])


def _aqua(text: str) -> Iterator[dspy.Example]:
    # An option repeats in 7 test rows, and in 4 of them it is the gold.
    for row in map(json.loads, _lines(text)):
        options = [
            re.sub(rf"^(?:{letter}\))+", "", option).strip()
            for letter, option in zip(ascii_uppercase, row["options"], strict=False)
        ]
        yield _choice(row["question"], options, row["correct"])


def _coin(text: str) -> Iterator[dspy.Example]:
    for row in json.loads(text)["examples"]:
        yield make_example({"question": row["question"].strip()}, answer=row["answer"])


def _date(text: str) -> Iterator[dspy.Example]:
    # By date arithmetic (model-labelled), the golds of rows 99-107, 297-305, 322 and 333-341 are wrong.
    for position, row in enumerate(json.loads(text)["examples"]):
        # The gold is nearly always listed first. Unlike random.shuffle, an order by hash is the same in
        # every version of Python.
        scores = row["target_scores"]
        keys = {option: hashlib.sha256(f"{position} {option}".encode()).digest() for option in scores}
        yield _bigbench(row["input"], sorted(keys, key=keys.__getitem__), scores)


def _tracking(text: str) -> Iterator[dspy.Example]:
    for row in json.loads(text)["examples"]:
        # The input stops mid-sentence; Kojima et al. (2022) make a question of it with these words.
        question = f"{row['input'].rstrip()}\nWhich choice is true?"
        yield _bigbench(question, list(row["target_scores"]), row["target_scores"])


def _ag_news(text: str) -> Iterator[dspy.Example]:
    for topic, *parts in csv.reader(_lines(text)):
        # A backslash stands for a line break, and most of HTML's entities have a space for their "&".
        story = re.sub(
            r" (?=(?:#\d+|quot|amp);)", "&", " - ".join(parts).replace("\\$", "$").replace("\\", " ")
        )
        yield _labelled(re.sub(r"</?[a-zA-Z][^<>]*>", " ", html.unescape(story)), _TOPICS[topic])


def _trec(text: str) -> Iterator[dspy.Example]:
    for line in _lines(text):
        label, _, question = line.partition(" ")
        yield _labelled(question, _ANSWER_TYPES[label.partition(":")[0]])


def _emotion(tweets: str, labels: str) -> Iterator[dspy.Example]:
    for tweet, label in zip(_lines(tweets), labels.split(), strict=True):
        yield _labelled(html.unescape(tweet.replace("\\n", " ")), _EMOTIONS[label])


def _banking77(text: str) -> Iterator[dspy.Example]:
    for row in csv.DictReader(io.StringIO(text)):
        yield _labelled(row["text"], row["category"].lower().replace("_", " ").removesuffix("?"))


def _boolq(text: str) -> Iterator[dspy.Example]:
    for row in map(json.loads, _lines(text)):
        inputs = {"passage": row["passage"].strip(), "question": f"{row['question'].strip().capitalize()}?"}
        yield make_example(inputs, answer="yes" if row["answer"] else "no")


def _commonsenseqa(text: str) -> Iterator[dspy.Example]:
    for row in map(json.loads, _lines(text)):
        options = [option["text"] for option in row["question"]["choices"]]
        yield _choice(row["question"]["stem"], options, row["answerKey"])


def _restaurants8k(text: str) -> Iterator[dspy.Example]:
    for row in json.loads(text):
        # A reply to a question, such as "7", does not say by itself which field it gives.
        if not row.get("context", {}).get("requestedSlots"):
            message, golds = row["userInput"]["text"], dict.fromkeys(TASKS["restaurants8k"].outputs, ABSENT)
            for label in row.get("labels", ()):
                span = label["valueSpan"]
                golds[label["slot"]] = message[span.get("startIndex", 0) : span["endIndex"]].strip()
            yield make_example({"message": message.strip()}, **golds)


def _nlupp(*folds: str) -> Iterator[dspy.Example]:
    for row in (row for fold in folds for row in json.loads(fold)):
        yield make_example({"text": row["text"].strip()}, answer=row.get("intents", []))


def _hotel_intents(ontology: str) -> Labels:
    intents = json.loads(ontology)["intents"].items()
    described = {name: each["description"] for name, each in intents if each["domain"] != ["banking"]}
    return Labels(described, multiple=True)


def _biosses(text: str) -> Iterator[dspy.Example]:
    for row in csv.DictReader(_lines(text), delimiter="\t", quoting=csv.QUOTE_NONE):
        scores = [float(row[f"annotator_{letter}"]) for letter in "abcde"]
        yield _pair(row["sentence_1"], row["sentence_2"], fmean(scores), scores)


def _stsb(text: str) -> Iterator[dspy.Example]:
    for first, second, score in csv.reader(_lines(text)):
        yield _pair(first, second, score)


def _sick(text: str) -> Iterator[dspy.Example]:
    for row in csv.DictReader(_lines(text), delimiter="\t", quoting=csv.QUOTE_NONE):
        yield _pair(row["sentence_A"], row["sentence_B"], row["relatedness_score"])


def _lines(text: str) -> list[str]:
    # str.splitlines would also cut at the Unicode line separators inside some questions.
    return [line for line in text.split("\n") if line.strip()]


def _tidied(text: str) -> str:
    return _SPACE_BEFORE_PUNCTUATION.sub("", " ".join(text.split()))


def _labelled(text: str, label: str) -> dspy.Example:
    return make_example({"text": _tidied(text)}, answer=label)


def _problem(question: str, gold: str | float) -> dspy.Example:
    return make_example({"question": question.strip()}, answer=int_if_whole(float(gold)))


def _choice(question: str, options: list[str], letter: str) -> dspy.Example:
    return make_example({"question": with_choices(question.strip(), options)}, choices=options, answer=letter)


def _bigbench(question: str, options: list[str], scores: dict[str, int]) -> dspy.Example:
    return _choice(question, options, ascii_uppercase[[scores[option] for option in options].index(1)])


def _pair(first: str, second: str, score: str | float, annotators: list[float] | None = None) -> dspy.Example:
    return make_example(
        {"sentence1": first.strip(), "sentence2": second.strip()}, score=float(score), annotators=annotators
    )


_READERS: dict[str, Callable[..., Iterator[dspy.Example]]] = {
    "multiarith": _mawps,
    "gsm8k": _gsm8k,
    "addsub": _mawps,
    "aqua": _aqua,
    "singleeq": _mawps,
    "svamp": _svamp,
    "coin": _coin,
    "date": _date,
    "tracking": _tracking,
    "ag_news": _ag_news,
    "trec": _trec,
    "emotion": _emotion,
    "banking77": _banking77,
    "boolq": _boolq,
    "commonsenseqa": _commonsenseqa,
    "restaurants8k": _restaurants8k,
    "nlupp_hotels": _nlupp,
    "biosses": _biosses,
    "stsb": _stsb,
    "sick": _sick,
}
