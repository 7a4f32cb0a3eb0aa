import pytest

import cotkit
from tests.fake_vllm import overlap


def pair(shared):
    words = [f"w{n}" for n in range(4)]
    return {
        "sentence1": " ".join(words),
        "sentence2": " ".join(words[:shared]) or "x",
        "score": 10 + 20 * shared,
    }


def test_the_weights_follow_the_users_scale_and_survive_saving(server, lm):
    server.reply = lambda body: (
        f"Theme: {4 * overlap(body):.0f}\nObjects: {4 - 4 * overlap(body):.0f}\nActivities: 2\nOther: 2"
    )
    student = cotkit.CoTSTS(["theme", "activities"])
    cotkit.Calibrate().compile(student, trainset=[pair(n) for n in range(5)] * 10).save("scorer.json")
    scorer = cotkit.load("scorer.json")
    scores = [
        scorer(sentence1=each["sentence1"], sentence2=each["sentence2"]).score
        for each in map(pair, (0, 2, 4))
    ]
    assert scores == pytest.approx([10, 50, 90], abs=1)
    assert scorer.calibration["weights"]["activities"] == 0
    assert student.calibration is None


FAULTS = {
    "too few": ([pair(0), pair(4)], "2 pairs have a score"),
    "one value": ([pair(2)] * 9, "1 different"),
    "a distance, not a similarity": (
        [pair(n) | {"score": -n} for n in range(5)],
        "higher score means more alike",
    ),
}


@pytest.mark.parametrize(("pairs", "message"), FAULTS.values(), ids=FAULTS)
def test_labels_that_cannot_be_fitted(lm, pairs, message):
    with pytest.raises(cotkit.Error, match=message):
        cotkit.Calibrate().compile(cotkit.SoftSTS(), trainset=pairs)
