"""Rules are handed only what they mention, and must decide as they would on the whole payload."""

import cel
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman.contracts.mentions import Mentions

RULES = [
    "size(payload.lines) > 1",
    "payload.lines.size() == 2",
    "size(payload.lines[0]) == 2",
    "size(payload.lines + payload.other) > 2",
    "size(payload) == 2",
    "payload.size // of the map\n() == 2",
    "payload.lines.all(line, line.a > 0)",
    "payload.lines.exists(line, has(line.b))",
    "payload.lines.exists_one( x , x.a == x.b)",
    "payload.lines.all(x, x.a.b == 1)",
    "payload.lines.all(x, size(x) == 2)",
    "payload.lines.all(x, x.size() == 2)",
    "payload.lines.all(x, x.size // of the item\n() == 2)",
    "payload.lines.all(x, 'b' in x)",
    "payload.lines.all(x, x['b'] == 1)",
    "payload.lines.all(x, x . b == 1)",
    "payload.lines.all(x, x.exists(key, key == 'b'))",
    "payload.lines.all(x, x.a.all(x, x.b == 1))",
    "payload.lines.all(i, x, x.a == 1)",
    "payload.lines.all(x, payload.lines.exists_one(y, y.a == x.b))",
    "payload.lines.all(x, x in payload.other)",
    "payload.lines.all(payload, payload.a == 1)",
    "payload.lines.filter(x, x.a == 1).all(y, y.b == 1)",
    "payload.lines.map(x, x)[0].b == 1",
    "payload.lines.all(x, x.a >= 0) && payload.lines[0].b == 1",
    "[payload].all(p, p.lines[0].b == 1)",
    "payload.lines == payload.other",
]

numbers = st.integers(0, 1)
items = st.dictionaries(st.sampled_from("abc"), numbers | st.just({"b": 1}) | st.just([{"b": 1, "c": 0}]))
members = st.lists(items, max_size=3) | st.lists(items | numbers, max_size=2) | items
payloads = st.fixed_dictionaries({"lines": members}, optional={"other": members})


def verdict(rule, payload):
    try:
        return cel.evaluate(rule, {"payload": payload})
    except Exception:
        return "undecided"


@pytest.mark.parametrize("rule", RULES)
@given(payload=payloads, beside=st.lists(st.sampled_from(RULES), max_size=1))
def test_a_verdict_is_that_on_the_whole_payload(rule, payload, beside):
    assert verdict(rule, Mentions([rule, *beside]).narrow(payload)) == verdict(rule, payload)


def test_what_no_rule_mentions_is_left_out():
    mentions = Mentions(["size(payload.lines) > 0", "payload.lines.all(line, line.count < 9)", "payload.total > 0"])
    payload = {"total": 1, "note": "long", "lines": [{"count": 2, "note": "long"}, {"note": "long"}, 3]}
    assert mentions.narrow(payload) == {"total": 1, "lines": [{"count": 2}, {}, 3]}
