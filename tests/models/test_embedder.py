import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants

import cotkit
from cotkit.models import DEFAULT_EMBEDDER, cosine, embed, embedder_identity
from cotkit.models.checkpoints import cached_folder

OPENING = "The committee met on Monday and went over the accounts. " * 30
LONG = [
    OPENING + ending * 30 for ending in ("A volcano buried the town in ash. ", "She baked a lemon cake. ")
]


def test_all_of_a_long_text_counts():
    whole, cut = (embed(["Short.", *LONG], truncate=truncate) for truncate in (False, True))
    assert whole[1] @ whole[2] < 0.9 < 0.999 < cut[1] @ cut[2]
    np.testing.assert_allclose(whole[0], cut[0], atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(whole, axis=1), 1, atol=1e-6)


UNREADABLE = {
    "two emoji": ("The parcel arrived 😍", "The parcel arrived 🤬"),
    "an emoji or none": ("The parcel arrived.", "the parcel arrived 🤬!"),
    "Amharic": ("ውሻው በፓርኩ ውስጥ ይሮጣል", "ቡና እወዳለሁ"),
    "Amharic with a number": ("ውሻው በፓርኩ ውስጥ ይሮጣል 3", "ቡና እወዳለሁ"),
}


@pytest.mark.parametrize("pair", UNREADABLE.values(), ids=UNREADABLE)
def test_texts_that_differ_in_what_cannot_be_read_get_no_score(pair):
    with pytest.raises(cotkit.RequestError, match="cannot read"):
        cosine(*pair)


READABLE = {
    "the same emoji": ("It arrived 😍", "It Arrived 😍", 1),
    "the same Amharic": ("ቡና እወዳለሁ", "ቡና እወዳለሁ", 1),
    "other words too": ("The parcel arrived 😍", "Whales sing at night 🤬", 0),
    "nothing": ("", "", 1),
}


@pytest.mark.parametrize(("first", "second", "expected"), READABLE.values(), ids=READABLE)
def test_other_texts_are_scored(first, second, expected):
    assert cosine(first, second) == pytest.approx(expected, abs=0.3)


@pytest.fixture
def folder():
    embedder_identity(DEFAULT_EMBEDDER)
    return shutil.copytree(cached_folder(DEFAULT_EMBEDDER), Path("embedder").resolve(), copy_function=link)


def link(file, copy):
    Path(copy).symlink_to(Path(file).resolve())


def rewrite(path, **changes):
    settings = json.loads(path.read_text()) | changes
    path.unlink()
    path.write_text(json.dumps(settings))


def test_an_embedder_is_known_by_its_files(folder):
    before = embedder_identity(str(folder))
    moved = folder.rename("moved")
    assert embedder_identity(str(moved)) == before
    rewrite(moved / "1_Pooling/config.json", pooling_mode_cls_token=True)
    assert embedder_identity(str(moved)) != before


def test_a_hub_embedder_is_known_by_its_revision():
    assert (
        embedder_identity("all-MiniLM-L6-v2")
        == f"{DEFAULT_EMBEDDER} at {cached_folder(DEFAULT_EMBEDDER).name}"
    )


def test_a_cross_encoder_is_refused(folder):
    (folder / "modules.json").unlink()
    shutil.rmtree(folder / "1_Pooling")
    rewrite(folder / "config.json", architectures=["BertForSequenceClassification"])
    for use in (embedder_identity, lambda name: embed(["Hello."], name)):
        with pytest.raises(cotkit.InputError, match="cross-encoder"):
            use(str(folder))


def test_a_cached_embedder_with_no_modules_is_not_guessed_at(folder, monkeypatch):
    (folder / "modules.json").unlink()
    shutil.rmtree(folder / "1_Pooling")
    repository = Path("hub/models--org--partial").resolve()
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text("a" * 40)
    shutil.move(folder, repository / "snapshots" / ("a" * 40), copy_function=link)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(cotkit.InputError, match=r"modules\.json is not in the Hub's cache"):
        embed(["Hello."], "org/partial")
