"""Which messages of an input list a contract covers."""

import pytest

from dragoman.transcript import current_turn
from dragoman.v1 import ir_pb2 as ir


def user(**part):
    return ir.Message(role=ir.ROLE_USER, parts=[ir.Part(**part)])


def agent(**part):
    return ir.Message(role=ir.ROLE_AGENT, parts=[ir.Part(**part)])


ORDER = user(text='{"customer": "C-17"}')


def test_earlier_turns_of_prose_are_history():
    assert current_turn([user(text="Hello"), agent(text="Your order?"), ORDER], takes_history=False) == [ORDER]


def test_all_that_follows_the_agents_last_word_is_the_input():
    assert current_turn([agent(text="Hi"), ORDER, ORDER], takes_history=False) == [ORDER, ORDER]


@pytest.mark.parametrize("earlier", [agent(data=b"{}"), agent(text=' {"a":'), agent(raw=b"{}")])
def test_earlier_json_is_history_only_where_the_agent_keeps_it_apart(earlier):
    assert current_turn([earlier, ORDER], takes_history=False) == [earlier, ORDER]
    assert current_turn([earlier, ORDER], takes_history=True) == [ORDER]
