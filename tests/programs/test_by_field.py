"""Each output of `ByField` has a step of its own."""

import asyncio
import re
from enum import Enum
from typing import Literal

import dspy
import pytest

import cotkit
from cotkit.programs import outputs_in
from tests.fake_vllm import Says
from tests.programs.label_model import LabelModel

CLAIM = "Three lunches at $40 each."


class Check(dspy.Signature):
    """Check the claim."""

    claim: str = dspy.InputField()
    kind: Literal["travel", "meals"] = dspy.OutputField()
    total: float = dspy.OutputField(desc="the whole cost")
    large: bool = dspy.OutputField()


def wanted(body):
    """Return the outputs that a request lists. One for a label lists none."""
    return re.findall(r"^- (\w+) \(", body["messages"][0]["content"].partition("give:")[2], re.MULTILINE)


def question(body):
    return [message["content"] for message in body["messages"] if message["role"] == "user"][-1]


def clerk(total="3 * 40 = 120\ntotal: 120", labels=None):
    def reply(body):
        match wanted(body):
            case ["total"]:
                return total
            case ["large"]:
                return f"Compare.\nlarge: {'Yes' if 'total: 120' in question(body) else 'No'}"
        return LabelModel(labels or {" meals": 0.8, " travel": 0.2})(body)

    return reply


@pytest.mark.parametrize("call", [lambda check: check(CLAIM), lambda check: asyncio.run(check.acall(CLAIM))])
def test_each_step_sees_the_outputs_before_it(model, call):
    server = model(clerk())
    checked = call(check := cotkit.ByField(Check))
    assert (checked.kind, checked.total, checked.large) == ("meals", 120, True)
    assert list(map(wanted, server.requests)) == [[], ["total"], ["large"]]
    assert len(server.requests) == check.requests[0]
    assert "kind: meals\ntotal: 120" in question(server.requests[-1])
    assert all("Check the claim." in body["messages"][0]["content"] for body in server.requests)
    assert checked.rationale.index("3 * 40") < checked.rationale.index("Compare.")


def test_the_confidence_is_the_product_of_the_outputs_own(model):
    model(clerk())
    checked = cotkit.ByField(Check)(CLAIM)
    kind, total, large = checked.confidences.values()
    assert checked.confidence == pytest.approx(kind * total * large, abs=1e-4)


def test_the_embedder_outweighs_a_slight_lean(model):
    model(clerk(labels={" meals": 0.45, " travel": 0.55}))
    assert cotkit.ByField(Check)(CLAIM).kind == "meals"


def test_an_unread_output_is_left_out_of_later_steps(model):
    server = model(clerk(total=Says("Who can tell", "length")))
    checked = cotkit.ByField(Check)(CLAIM)
    assert (outputs_in(checked).unread, checked.large, checked.cut_off) == (["total"], False, True)
    assert checked.confidence == 0
    assert "total" not in question(server.requests[-1])


def test_demos_teach_the_labels_alone(model):
    server, check = model(clerk()), cotkit.ByField(Check)
    check.demos = [dspy.Example(claim="A taxi for $9.", kind="travel", total=9, large=False)]
    check(CLAIM)
    assert ["A taxi" in str(body) for body in server.requests] == [True, False, False]


def test_it_is_saved_with_the_users_types(model):
    model(clerk())
    kinds = Enum("Kind", {"TRAVEL": "travel", "MEALS": "meals"})
    signature = Check.with_updated_fields("kind", type_=kinds)
    cotkit.ByField(signature).save("check.json")
    (own := cotkit.ByField(signature)).load("check.json")
    assert (own(CLAIM).kind, own(CLAIM).large) == (kinds.MEALS, True)
    assert cotkit.load("check.json")(CLAIM).kind.value == "meals"


def test_an_output_that_cannot_be_an_input_is_named():
    with pytest.raises(cotkit.InputError, match=r"'config'.*Rename"):
        cotkit.ByField("text -> config, summary")


def test_marks_improve_a_table_of_the_method(serve):
    server = serve(clerk())
    claims = [{"claim": f"{count} lunches at $40 each."} for count in range(2, 8)]
    run = cotkit.apply(claims, signature=Check, method="by-field", url=server.url, out="checked")
    assert run.table[["kind", "total", "large"]].drop_duplicates().values.tolist() == [["meals", 120, True]]
    run.mark({0: {"total": 80.0, "large": False}, 1: {"total": 120.0}})
    server.requests.clear()
    assert run.improve().table.total.tolist() == [80, 120, 120, 120, 120, 120]
    assert any("2 lunches" in str(body) and "7 lunches" in question(body) for body in server.requests)
