"""The lifecycle's table, and how an agent's words become the task's log."""

import itertools
import random

import pytest

from dragoman.engine.fold import replay
from dragoman.engine.reconcile import Reconciler
from dragoman.errors import GatewayError
from dragoman.lifecycle import ENDED, NEXT, PAUSED, RUNNING, SETTLED, state_name
from dragoman.v1 import ir_pb2 as ir
from tests.store.records import new_task

STATES = ir.State.values()[1:]


def artifact(*texts, name="a"):
    return ir.Artifact(artifact_id=name, parts=[ir.Part(text=text) for text in texts])


def chunk(text, name="a", append=True):
    return ir.Event(artifact=ir.ArtifactUpdate(artifact=artifact(text, name=name), append=append))


def status(state, text=None, time=0):
    message = text and ir.Message(message_id=text, parts=[ir.Part(text=text)])
    return ir.Status(state=state, message=message, time=time)


def snapshot(*artifacts, shows=None):
    return ir.Event(task=ir.Task(id="theirs", status=shows or status(ir.STATE_WORKING), artifacts=artifacts))


def begin(withholds=False, limit=10**6, state=ir.STATE_SUBMITTED):
    return (live := new_task(state)), Reconciler(live, withholds, limit)


def updates(live):
    """What a caller's stream shows of the artifacts: whether each update appends, and its text."""
    events = [event.artifact for event in map(ir.Event.FromString, live.log) if event.HasField("artifact")]
    return [(each.append, "".join(part.text for part in each.artifact.parts)) for each in events]


def test_each_state_is_of_one_kind_and_has_a_row():
    assert sorted([*RUNNING, *PAUSED, *ENDED]) == sorted(NEXT) == STATES
    assert (max(RUNNING), max(PAUSED)) == (2, 4)  # the store's SQL relies on this order
    assert state_name(ir.STATE_INPUT_REQUIRED) == "input-required"


def test_an_end_is_final_and_nothing_goes_back_to_submitted():
    for before, after in itertools.product(STATES, STATES):
        allowed = before not in ENDED and (after != ir.STATE_SUBMITTED or before == after)
        assert (after in NEXT[before]) == allowed


@pytest.mark.parametrize("before", sorted(RUNNING))
def test_a_pause_or_end_is_held_back_for_its_commit_and_the_rest_follows_the_table(before):
    for said in [*STATES, ir.STATE_UNSPECIFIED, 99]:
        live, reconciler = begin(state=before)
        ending = reconciler.absorb([ir.Event(status=ir.StatusUpdate(status=status(said))), chunk("later")])
        if said in SETTLED:
            assert (ending.status.state, len(live.log)) == (said, 1)
        else:
            assert (ending, live.state) == (None, said if said in NEXT[before] else ir.STATE_WORKING)


def test_a_snapshot_adds_only_what_is_new():
    live, reconciler = begin()
    said = status(ir.STATE_WORKING, "step 1")
    reconciler.absorb([chunk("1"), snapshot(artifact("1", "2"), shows=said)])
    length = len(live.log)
    reconciler.absorb([snapshot(artifact("1", "2"), shows=said)])
    assert (updates(live), len(live.log), live.route.task_id) == ([(False, "1"), (True, "2")], length, "theirs")


def test_a_snapshot_that_differs_replaces_and_the_last_one_always_holds():
    live, reconciler = begin()
    reconciler.absorb([chunk("draft"), snapshot(artifact("final", "!"))])
    reconciler.absorb([snapshot(artifact("final"), shows=status(ir.STATE_COMPLETED))])
    assert updates(live) == [(False, "draft"), (False, "final!"), (False, "final")]


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_chunks_and_snapshots_shows_each_chunk_once(seed):
    """A snapshot may lag behind the stream, or run ahead of one that broke."""
    live, reconciler = begin()
    chance, texts, shown = random.Random(seed), [f"{index} " for index in range(30)], 0
    while shown < len(texts):
        if chance.random() < 0.6:
            reconciler.absorb([chunk(texts[shown])])
            shown += 1
        else:
            stored = max(1, shown + chance.randint(-3, 3))
            reconciler.absorb([snapshot(artifact(*texts[:stored]))])
            shown = max(shown, stored)
    assert "".join(text for _, text in updates(live)) == "".join(texts)
    assert replay(live.log).task == live.task


def test_artifacts_without_ids_keep_their_places():
    live, reconciler = begin()
    reconciler.absorb([chunk("1", "", append=False), chunk("2", ""), chunk("3", "", append=False)])
    reconciler.absorb([snapshot(artifact("1", "2", name=""), artifact("3", name=""))])
    assert (updates(live), len(live.task.artifacts)) == ([(False, "1"), (True, "2"), (False, "3")], 2)


def test_the_pause_that_was_answered_is_not_a_new_question():
    live, reconciler = begin(state=ir.STATE_WORKING)
    live.route.pause.CopyFrom(status(ir.STATE_INPUT_REQUIRED, "which?", time=5))
    for time, is_new in ((4, False), (5, False), (6, True)):
        ending = reconciler.absorb([snapshot(shows=status(ir.STATE_INPUT_REQUIRED, "which?", time))])
        assert (ending is not None, reconciler.stale_pause is None) == (is_new, is_new)


def test_a_message_is_the_whole_reply_only_if_it_comes_first():
    reply = ir.Event(message=ir.Message(parts=[ir.Part(text="hello")]))
    assert begin()[1].absorb([reply]).outcome.bare_reply
    assert begin()[1].absorb([chunk("1"), reply]) is None


@pytest.mark.parametrize("withholds", [False, True])
def test_output_counts_against_the_limit_even_while_it_is_held_back(withholds):
    live, reconciler = begin(withholds, limit=150)
    reconciler.absorb([chunk("x" * 100)])
    assert (len(reconciler.output.task.artifacts), len(live.task.artifacts)) == (1, int(not withholds))
    with pytest.raises(GatewayError, match="task_output_bytes"):
        reconciler.absorb([chunk("x" * 100)])
