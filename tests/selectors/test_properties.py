"""What holds of every selection, whatever the pool."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.selectors.test_recipes import SELECTORS, chosen, ready

pools = st.lists(st.tuples(st.integers(0, 12), st.text("+-*/", max_size=9)), min_size=1, max_size=16).map(
    lambda rows: [ready(number, signs) for number, signs in rows]
)


@settings(max_examples=40)
@given(pools, st.sampled_from(sorted(SELECTORS)), st.integers(0, 99), st.data())
def test_k_distinct_members_of_the_pool_whatever_its_order_and_labels(pool, name, seed, data):
    k = data.draw(st.integers(1, len({row["question"] for row in pool})))
    demos = chosen(SELECTORS[name](k, seed=seed), pool)
    assert len({demo["question"] for demo in demos}) == len(demos) == k
    assert all({"question": demo["question"], "rationale": demo["rationale"]} in pool for demo in demos)

    labelled = [row | {"answer": data.draw(st.integers(0, 2))} for row in data.draw(st.permutations(pool))]
    assert chosen(SELECTORS[name](k, seed=seed), labelled) == demos
