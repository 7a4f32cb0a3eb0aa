import re
import tracemalloc
from base64 import b64decode, b64encode
from hashlib import sha256

import pytest
from PIL import Image

from cotkit.report import read_results, write_report
from tests.report.reading import page_of
from tests.report.runs import (
    TICKET_CELL,
    add,
    compilation,
    constant,
    failed,
    pairs,
    question,
    questions,
    ticket,
    unanswered,
    unlabelled,
)


def figure_names(folder) -> set[str]:
    return {path.stem for path in folder.path.glob("figures/*")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    baseline = [*questions(20, 38), unanswered(question(38, False), rationale="Who knows?"), failed(39)]
    ours = [question(at, at < 30, rationale=f"Surely {at} + 2.", confidence=1 - at / 50) for at in range(40)]
    methods = {"zero-shot": baseline, "pa-cot": ours}
    return add(tmp_path_factory.mktemp("run"), methods, {"pa-cot": compilation()}, benchmark="multiarith")


@pytest.fixture(scope="module")
def page(folder):
    return page_of(folder)


def test_results(page):
    assert [[cell for cell in row if cell] for row in page.all("table")[0].rows()[1:]] == [
        ["zero-shot", "50.0% [35.2, 64.8]", "baseline", "40", "1", "1", "0"],
        ["pa-cot", "75.0% [59.8, 85.8]", "+25.0 [+9.3, +38.3]", "better", "0.002", "40", "0", "0", "0"],
    ]


def test_published_figures_stand_beside_ours(page):
    assert page.one("table", "method this run").rows() == [
        ["method", "this run", "LLaMA-2-7b-chat", "Qwen-7b-chat"],
        ["zero-shot", "50.0%", "72.33%", "87.33%"],
        ["pa-cot", "75.0%", "76.67%", "91.33%"],
    ]


def test_the_pool_has_its_own_cost(page):
    assert page.one("table", "requests").rows()[2:] == [
        ["pa-cot", "40", "0", "4,000", "800", "20.0 s"],
        ["Answering the pool", "64", "0", "3,000", "4,000", "30.0 s"],
        ["Selecting demos", "0", "0", "0", "0", "1.5 s"],
    ]


def test_demos_are_shown_with_their_cluster(page):
    demo = page.one("details", "pa-cot 2 demos, 1 wrong").all("article")[1]
    assert demo.text == "pattern 1 * · cluster 1 (2 members) What is 2 times 3? 5 wrong 2 * 3 = 5."


def test_a_disagreement_shows_both_rationales(page):
    row = page.one("details", "pa-cot against zero-shot 10 gained").all("article")[0]
    assert [quote.text for quote in row.all("blockquote")] == ["We add them. 20 + 2 = 23.", "Surely 20 + 2."]


def test_unanswered_and_failed_rows_are_listed(page):
    assert page.one("article", "id 38 · gold: 40 What is 38 plus 2? no answer").text.endswith("Who knows?")
    assert page.one("article", "id 39").text.endswith("The server answered 503.")


def test_every_analysis_is_on_the_page_and_on_disk(page, folder):
    assert figure_names(folder) == {
        *("differences", "score-against-tokens", "share-kept"),
        *("reply-lengths", "operators", "clusters", "wrong-demos"),
    }
    for name in figure_names(folder):
        path = folder.path / "figures" / f"{name}.png"
        (figure,) = (each for each in page.all("figure") if each.attributes["id"] == name)
        assert b64decode(figure.all("img")[0].attributes["src"].partition(",")[2]) == path.read_bytes()
        with Image.open(path) as image:
            assert image.convert("RGB").getpixel((0, 0)) == (255, 255, 255)
            assert len(image.getcolors()) > 10


def test_the_page_needs_no_other_file(page):
    addresses = [each.attributes.get(key) for each in page.descendants() for key in ("src", "href")]
    assert {address.partition(":")[0] for address in addresses if address} == {"data"}
    assert not page.all("script", "link")


def test_the_content_policy_admits_the_pages_own_style(page):
    (style,) = page.all("style")[0].children
    digest = b64encode(sha256(style.encode()).digest()).decode()
    assert any(
        f"style-src 'sha256-{digest}'" in meta.attributes.get("content", "") for meta in page.all("meta")
    )


def test_the_export_links_hold_the_files(page, folder):
    links = {link.attributes["download"]: link.attributes["href"] for link in page.all("a")}
    assert {name: b64decode(href.partition(",")[2]) for name, href in links.items()} == {
        name: (folder.path / name).read_bytes() for name in ("results.csv", "results.md", "results.tex")
    }


def test_pairs(tmp_path):
    methods = {"a": pairs(30, 1, annotators=3), "b": pairs(30, 0.2), "flat": constant(pairs(30, 1))}
    folder = add(tmp_path, methods, scale=(0, 4))
    page = page_of(folder)
    assert {"predicted-against-gold", "annotators", "differences"} <= figure_names(folder)
    assert "The correlation is undefined for flat: every prediction is 3." in page.text
    assert "Spearman [95% CI]" in page.all("table")[0].rows()[0]
    assert "published" not in page.text


@pytest.mark.usefixtures("undrawn")
def test_several_inputs_and_outputs(tmp_path):
    page = page_of(add(tmp_path, {"a": [ticket(0, status="closed")], "b": [ticket(0)]}, **TICKET_CELL))
    assert page.one("table", "field").rows()[1:3] == [
        ["status", "a", "1", "0.0% [0.0, 79.3]", *["0.0%"] * 3],
        ["status", "b", "1", "100.0% [20.7, 100.0]", *["100.0%"] * 3],
    ]
    assert "Micro-F1 over all fields: a 75.0%; b 100.0%." in page.text
    assert page.one("article", "id 0").text.startswith(
        "id 0 · gold: status: open; due: 2024-03-01; tags: [bug, bill] subject: Ticket 0 id: T-0 "
        "a: status: closed; due: 2024-03-01; tags: [bill, bug], wrong in status"
    )


UNLABELLED = {"questions": unlabelled(4), "pairs": pairs(4, 1, labelled=False)}


@pytest.mark.parametrize("rows", UNLABELLED.values(), ids=UNLABELLED)
@pytest.mark.usefixtures("undrawn")
def test_without_labels_the_page_has_answers_and_no_score(tmp_path, rows):
    folder = add(tmp_path, {"zero-shot": rows}, benchmark="multiarith")
    page = page_of(folder)
    assert figure_names(folder) == {"answers", "reply-lengths"}
    assert len(page.one("details", "zero-shot 4 answers").all("article")) == 4
    assert not re.search("accuracy|Pearson|published", page.text, re.IGNORECASE)


@pytest.mark.usefixtures("undrawn")
def test_the_least_confident_answers_come_first(tmp_path):
    rows = [question(at, None, confidence=level) for at, level in enumerate([0.9, 0.0, 0.5])]
    page = page_of(add(tmp_path, {"vote": rows}))
    assert [row.text[:4] for row in page.all("article")] == ["id 1", "id 2", "id 0"]


@pytest.mark.usefixtures("undrawn")
def test_a_grid_has_an_overview_and_a_spread(tmp_path):
    for model in ("one/tiny", "two/tiny"):
        for seed in (0, 1):
            methods = {"zero-shot": questions(10 + 2 * seed, 40), "solver.json": questions(30, 40)}
            folder = add(tmp_path, methods, model=model, seed=seed)
    page = page_of(folder)
    overview, section, _ = page.all("section")
    assert overview.all("table")[1].rows() == [
        ["method", "sums"],
        ["zero-shot", "27.5%"],
        ["solver.json", "75.0%▲"],
    ]
    assert ["zero-shot", "2", "27.5%", "3.5", "25.0%", "30.0%"] in section.rows()
    assert len(figure_names(folder)) == len(page.all("figure")) == 8


def test_foreign_text_stays_text(tmp_path):
    markup = '</blockquote><script>x</script><img src="y"> {{ 7 * 7 }} $\\frac$'
    rows = [question(0, True, question=markup, rationale=f"{markup}\x1b\ud83d 答"), failed(1, markup)]
    demos = compilation(question=markup, rationale=markup, answer=markup, pattern=markup, note=markup)
    names = {"model": markup, "task": markup, "settings": {markup: markup}}
    page = page_of(add(tmp_path, {"_a": questions(0, 2), markup: rows}, {markup: demos}, **names))
    assert not page.all("script")
    assert len(page.all("img")) == len(page.all("figure"))
    assert rf"{markup}\x1b\ud83d 答" in [quote.text for quote in page.all("blockquote")]


def test_an_unfinished_cell_is_named_and_not_scored(tmp_path):
    page = page_of(add(tmp_path, {"zero-shot": questions(2, 3)}, n=10))
    assert "zero-shot on sums with org/tiny, seed 0: unfinished, 3 of 10 rows" in page.text
    assert not page.all("table")


@pytest.mark.usefixtures("undrawn")
def test_a_new_report_leaves_no_stale_figure(tmp_path):
    folder = add(tmp_path, {"a": unlabelled(2)})
    write_report(folder, read_results(folder))
    assert figure_names(folder)
    write_report(folder, [])
    assert not figure_names(folder)


@pytest.mark.usefixtures("page", "undrawn")  # The first has done the imports, which would count as memory.
def test_neither_memory_nor_the_page_holds_all_replies(tmp_path):
    rationale = "word " * 100 + "z" * 80_000
    rows = {"a": 150, "b": 0}
    folder = add(
        tmp_path,
        {name: questions(right, 150, rationale=rationale) for name, right in rows.items()},
        kind="text",
    )
    one_method = 150 * len(rationale)
    results = read_results(folder)
    tracemalloc.start()
    try:
        path = write_report(folder, results)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < one_method
    assert path.stat().st_size < one_method / 20
    assert "20 of 150 are listed" in path.read_text(encoding="utf-8")


def test_a_report_removes_its_own_old_figures_and_no_picture_of_the_users(tmp_path):
    folder = add(tmp_path, {"a": questions(2, 4), "b": questions(3, 4)})
    results = read_results(folder)
    write_report(folder, results)
    (tmp_path / "figures" / "mine.png").write_bytes(b"A drawing of my own.")
    write_report(folder, results[:1])
    assert {path.stem for path in tmp_path.glob("figures/*")} & {"mine", "differences"} == {"mine"}
