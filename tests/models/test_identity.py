"""Other weights under the same name are noticed, and the same weights raise no alarm."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from itertools import count
from threading import Barrier
from types import SimpleNamespace
from zlib import crc32

import pytest

import cotkit
from cotkit.errors import ChangedModelError, OutageError
from cotkit.models import differences, identity, metered, retries
from cotkit.models.identity import PROBES
from tests.fake_vllm import DROP, Refuses, Says, asked, solver
from tests.models.asking import ask


def steady(question, turn):
    return f"Let me see. The answer is {len(question)}."


def in_turns(question, turn):
    return f"{steady(question, turn)} {['Done', 'Good'][turn % 2]}."


def scattered(question, turn):
    return f"{steady(question, turn)} Turn {turn}."


def all_but(number):
    return lambda question, turn: steady(question, turn) if question in PROBES[-number:] else "Who knows?"


# How a server answers before and after, and whether that shows other weights.
SERVERS = {
    "the same": (steady, steady, False),
    "other spacing": (steady, lambda *probe: steady(*probe).replace(" ", "\n"), False),
    "two endings in turn": (in_turns, in_turns, False),
    "an ending that never repeats": (scattered, scattered, False),
    "noise sets in": (steady, scattered, False),
    "noise dies down": (scattered, steady, False),
    "no reply ever repeats": (lambda _, turn: str(turn), lambda _, turn: str(turn), False),
    "four replies of six drift": (steady, all_but(2), False),
    "long replies that part late": (
        lambda *_: Says("The four sailors, each with their own skills and knowledge", "length"),
        lambda *_: Says("The four sailors, each with their own skills and hopes", "length"),
        False,
    ),
    "the probe is now refused": (steady, lambda *_: Refuses(400), False),
    "a sibling with one reply alike": (steady, all_but(1), True),
    "all differ": (lambda *_: "Paris.", lambda *_: "Rome.", True),
    "only the numbers differ": (steady, lambda question, turn: steady(question + "!", turn), True),
    "one says more": (steady, lambda *probe: f"{steady(*probe)} Done.", True),
    "other numbers under noise": (scattered, lambda question, turn: scattered(question + "!", turn), True),
}


@pytest.mark.parametrize(("before", "after", "changed"), SERVERS.values(), ids=SERVERS)
def test_what_the_probe_takes_for_other_weights(server, before, after, changed):
    turns, identities = count(), []
    for model in (before, after):
        server.probe_reply = lambda body, model=model: model(asked(body), next(turns))
        identities.append(json.loads(json.dumps(cotkit.connect(url=server.url, cache=False).identity())))
    assert bool(differences(*identities)) == changed


def print_the_date(server, days=0, greeting="Hello"):
    today = f"{date.today() + timedelta(days):%d %B %Y}"
    server.prompt_ending = [greeting, "Ċ", "Today", *today, "Ċ", "assistant"]
    server.probe_reply = lambda body: f"It is {crc32((today + server.weights + asked(body)).encode())}."


NEXT_DAY = {
    "only the date": ("first", "Hello", ""),
    "other weights": ("second", "Hello", "fixed probe"),
    "another template": ("first", "Howdy", "the chat template changed"),
}


@pytest.mark.parametrize(("weights", "greeting", "change"), NEXT_DAY.values(), ids=NEXT_DAY)
def test_a_template_that_prints_the_date_is_no_change_and_hides_none(server, weights, greeting, change):
    print_the_date(server)
    before = cotkit.connect(url=server.url).identity()
    server.weights = weights
    print_the_date(server, 1, greeting)
    found = "".join(differences(before, cotkit.connect(url=server.url).identity()))
    assert change in found and bool(change) == bool(found)


def test_a_run_goes_on_past_midnight_and_keeps_its_cache(server, lm):
    print_the_date(server)
    ask(lm)
    print_the_date(server, 1)
    lm.verify()
    assert (ask(cotkit.connect(url=server.url)), len(server.requests)) == (5, 1)


def test_a_dated_template_that_cannot_be_gone_round_is_still_probed(server, lm):
    print_the_date(server)
    server.completes_text = False
    lm.verify()
    server.weights = "second"
    with pytest.raises(ChangedModelError, match="fixed probe"):
        lm.verify()


SNAPSHOT = "{}/hub/models--org--name/snapshots/{}"
ROOTS = {
    "a moved snapshot": (SNAPSHOT.format("/a", "1f"), SNAPSHOT.format("/b", "1f"), []),
    "a snapshot and its name": ("org/name", SNAPSHOT.format("/a", "1f"), []),
    "a new revision": (
        SNAPSHOT.format("/a", "1f"),
        SNAPSHOT.format("/a", "2e"),
        ["the revision changed from 1f to 2e"],
    ),
    "a later checkpoint": ("/step-1", "/step-2", ["the weights changed from /step-1 to /step-2"]),
}


@pytest.mark.parametrize(("before", "after", "expected"), ROOTS.values(), ids=ROOTS)
def test_what_a_server_says_that_it_serves(server, before, after, expected):
    identities = []
    for root in (before, after):
        server.cards["org/fake"] = {"root": root}
        identities.append(cotkit.connect(url=server.url).identity())
    assert differences(*identities) == expected


def test_the_sampling_that_is_sent_is_part_of_the_identity(lm):
    assert lm.identity()["sampling"]["repetition_penalty"] == 1
    assert differences(lm.identity(), lm.copy(top_k=5, rollout_id=1).identity()) == [
        "top_k changed from -1 to 5"
    ]


def test_probes_are_few_and_free(server):
    lm = cotkit.connect(url=server.url)
    asks = [lambda: None, lambda: lm.identity(concurrency=4), lambda: ask(lm), lm.verify]
    made = []
    with metered() as cost:
        for action in [*asks, cotkit.connect(url=server.url).identity]:
            action()
            made.append(len(server.probes) - sum(made))
    assert (made, cost.requests) == ([0, 12, 0, 2, 2], 1)


def swap(server, weights):
    server.weights, server.reply = weights, lambda body: f"The answer is {crc32(weights.encode())}."
    return crc32(weights.encode())


def test_each_set_of_weights_has_its_own_cached_replies(server):
    for weights in ("first", "second", "first"):
        expected, lm = swap(server, weights), cotkit.connect(url=server.url)
        assert ask(lm) == expected
        lm.verify()
    assert len(server.requests) == 2


@pytest.mark.parametrize("notice", ["verify", "a later process"])
def test_replies_cached_since_the_last_check_are_forgotten(server, lm, notice):
    first = swap(server, "first")
    ask(lm, "Checked?")
    lm.verify()
    swap(server, "second")
    ask(lm, "Unchecked?")
    if notice == "verify":
        with pytest.raises(ChangedModelError, match="fixed probe"):
            lm.verify()
    else:
        cotkit.connect(url=server.url).identity()
    swap(server, "first")
    again = cotkit.connect(url=server.url)
    assert [ask(again, "Checked?"), ask(again, "Unchecked?")] == [first, first]
    assert server.questions == ["Checked?", "Unchecked?", "Unchecked?"]


def test_no_reply_is_trusted_after_a_restart_with_other_weights(server):
    lm = cotkit.connect(url=server.url)
    ask(lm)

    def restart(body):
        swap(server, "second")
        return DROP

    server.reply = restart
    with pytest.raises(ChangedModelError):
        ask(lm, "Add 1 and 1.")
    with ThreadPoolExecutor(4) as threads:
        calls = [threads.submit(ask, lm.copy(), f"Add 2 and {n}.") for n in range(4)]
    assert {type(call.exception()) for call in calls} == {ChangedModelError}


def test_a_server_that_was_left_alone_is_checked_again(server, lm, monkeypatch):
    ask(lm)
    swap(server, "second")
    monkeypatch.setattr(retries, "_RESTART_SECONDS", 0)
    with pytest.raises(ChangedModelError):
        ask(lm)


@pytest.fixture
def passed(monkeypatch, waits):
    """The seconds that make up the time: the waits of retries, and any that a test adds."""
    ticks = count()
    clock = SimpleNamespace(monotonic=lambda: sum(waits) + next(ticks) / 1e9, sleep=waits.append)
    for module in (identity, retries):
        monkeypatch.setattr(module, "time", clock)
    return waits


@pytest.fixture
def retrying(server):
    return cotkit.connect(url=server.url)


def fail_first(server, *failures):
    waiting, reply = list(failures), server.reply
    server.reply = lambda body: waiting.pop(0) if waiting else reply(body)


@pytest.mark.parametrize("status", [429, 503])
def test_passing_refusals_set_off_few_probes(server, retrying, passed, status):
    retrying.identity()
    server.probes.clear()
    for row in range(30):
        fail_first(server, Refuses(status))
        assert ask(retrying, f"Add {row} and 1.") == row + 1
    assert (len(server.requests), len(server.probes)) == (60, 2)


def test_the_threads_that_meet_one_outage_share_one_check(server, retrying):
    retrying.identity()
    server.probes.clear()
    together, refused = Barrier(30), set()

    def refuse_each_once(body):
        together.wait(60)
        if asked(body) in refused:
            return solver(body)
        refused.add(asked(body))
        return Refuses(503)

    server.reply = refuse_each_once
    with ThreadPoolExecutor(30) as threads:
        answers = list(threads.map(lambda row: ask(retrying, f"Add {row} and 1."), range(30)))
    assert (answers, len(server.probes)) == (list(range(1, 31)), 2)


# How many seconds ago a passing refusal was checked, and how the server fails while its weights are swapped.
SWAPS = {
    "the first refusal": (None, [Refuses(503)]),
    "the first for a while": (31, [Refuses(503)]),
    "two in a row": (0, [Refuses(503, headers={"Retry-After": "0"})] * 2),
    "one with a long wait": (0, [Refuses(503, headers={"Retry-After": "5"})]),
    "a bad gateway": (0, [Refuses(502)]),
    "a dropped connection": (0, [DROP]),
}


@pytest.mark.parametrize(("ago", "failures"), SWAPS.values(), ids=SWAPS)
def test_a_swap_in_an_outage_is_caught_before_a_reply_is_used_or_kept(
    server, retrying, passed, ago, failures
):
    retrying.identity()
    if ago is not None:
        fail_first(server, Refuses(503))
        for _ in range(2):  # Never left alone for long.
            ask(retrying, cache=False)
            passed.append(ago / 2)
    swap(server, "second")
    fail_first(server, *failures)
    with pytest.raises(ChangedModelError):
        ask(retrying, "After?")
    first = swap(server, "first")
    assert ask(cotkit.connect(url=server.url), "After?") == first


def test_a_refusal_that_was_let_pass_is_checked_later(server, retrying, passed):
    fail_first(server, Refuses(503))
    ask(retrying)
    swap(server, "second")
    fail_first(server, Refuses(503))
    ask(retrying, "After?")
    passed.append(20)
    ask(retrying, "Later?")
    passed.append(20)
    with pytest.raises(ChangedModelError):
        ask(retrying, "Later still?")
    first = swap(server, "first")
    assert ask(cotkit.connect(url=server.url), "After?") == first


def test_an_outage_is_no_verdict(server, lm):
    lm.verify()
    server.down = True
    with pytest.raises(OutageError):
        lm.verify()
    server.down = False
    assert ask(lm) == 5


@pytest.mark.parametrize("refusal", [Refuses(400), Refuses(403), Says(""), Says(None, "length")], ids=str)
def test_a_server_that_refuses_the_probe_is_still_used(server, lm, refusal):
    server.probe_reply = lambda body: refusal
    assert (lm.identity()["probes"], lm.verify(), ask(lm), ask(lm), len(server.requests)) == (
        {},
        None,
        5,
        5,
        1,
    )


def test_the_cache_is_left_alone_while_the_weights_cannot_be_told(server, lm):
    ask(cotkit.connect(url=server.url))
    second = swap(server, "second")
    server.probe_reply = lambda body: Refuses(500)
    assert ask(lm) == second
