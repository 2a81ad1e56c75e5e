"""What one gateway writes, another reads back unchanged, in every dialect."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dragoman.errors import GatewayError, refusal
from dragoman.lifecycle import SETTLED
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a import protobuf
from dragoman_adapters.a2a.codec import dialect_for
from dragoman_adapters.a2a.operations import Operation
from dragoman_adapters.wire import jsonrpc
from dragoman_adapters.wire.json import WireError, encode

DIALECTS = [dialect_for(version, binding) for version in ("1.0", "0.3") for binding in ("JSONRPC", "HTTP+JSON", "GRPC")]
DIALECTS.append(dialect_for("0.3", "GRPC", true_bytes=True))
each_dialect = pytest.mark.parametrize("dialect", DIALECTS, ids=lambda d: f"{d.version}-{d.binding}-{d.true_bytes}")
quick = settings(max_examples=30, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))

texts = st.text(max_size=4)
keys = st.sampled_from(["a", "b", "é", "dragoman", "dragoman/acp", "data", "content"])
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner), max_leaves=4)
awkward = st.sampled_from(
    [
        b"{}",
        b'{"n":9007199254740993,"m":1}',
        b'{"z":"last","a":"first"}',
        b'{"x":0.12345678901234567890123}',
        b'{"x":1e999}',
        b'{"dragoman":{"content":"none"}}',
        b'{"a":' * 60 + b"true" + b"}" * 60,
    ]
)
objects = st.just(b"") | awkward | st.dictionaries(keys, values, max_size=3).map(encode)
contents = st.one_of(
    st.just({}),
    st.fixed_dictionaries({"text": texts}),
    st.fixed_dictionaries({"raw": st.binary(max_size=8)}),
    st.fixed_dictionaries({"url": texts}),
    st.fixed_dictionaries({"data": awkward | values.map(encode)}),
)
parts = st.builds(
    lambda content, **rest: ir.Part(**content, **rest),
    contents,
    media_type=st.sampled_from(["", "text/plain", "application/json"]),
    filename=texts,
    metadata=objects,
)
messages = st.builds(
    ir.Message,
    message_id=texts,
    role=st.sampled_from([ir.ROLE_USER, ir.ROLE_AGENT]),
    parts=st.lists(parts, max_size=2),
    metadata=objects,
    extensions=st.lists(texts, max_size=1),
    reference_task_ids=st.lists(texts, max_size=1),
)
artifacts = st.builds(
    ir.Artifact, artifact_id=texts, name=texts, description=texts, parts=st.lists(parts, max_size=2), metadata=objects
)
statuses = st.builds(
    ir.Status, state=st.sampled_from(ir.State.values()), message=st.none() | messages, time=st.integers(0, 4 * 10**15)
)
tasks = st.builds(
    ir.Task,
    id=st.text(min_size=1, max_size=4),
    context_id=texts,
    status=statuses,
    artifacts=st.lists(artifacts, max_size=1),
    history=st.lists(messages, max_size=1),
    metadata=objects,
)
updates = st.builds(ir.Event, status=st.builds(ir.StatusUpdate, status=statuses, metadata=objects)) | st.builds(
    ir.Event,
    artifact=st.builds(
        ir.ArtifactUpdate,
        artifact=artifacts,
        append=st.booleans(),
        last_chunk=st.booleans(),
        withdrawn=st.booleans(),
        metadata=objects,
    ),
)
requests = st.builds(
    ir.SendRequest,
    messages=st.lists(messages, min_size=1, max_size=3),
    task_id=texts,
    context_id=texts,
    mode=st.sampled_from([ir.MODE_WAIT, ir.MODE_ASYNC]),
    config=objects,
    metadata=objects,
    accepted_output_modes=st.lists(texts, max_size=1),
    prelude=st.none() | st.builds(ir.Transcript, messages=st.lists(messages, max_size=1)),
)


def as_sent(dialect, wire, kind):
    if dialect.binding != "GRPC":
        return encode(wire)
    return protobuf.to_json(kind.FromString(protobuf.from_json(wire, kind).SerializeToString()))


def as_answered(dialect, wire):
    if dialect.binding == "JSONRPC":
        return jsonrpc.result(jsonrpc.NO_ID, wire)
    return as_sent(dialect, wire, protobuf.method(dialect.version, Operation.STREAM).response)


@each_dialect
@quick
@given(request=requests)
def test_requests(dialect, request):
    text = as_sent(dialect, dialect.write_send(request), protobuf.method(dialect.version, Operation.SEND).request)
    assert dialect.read_send(text).request == request


@each_dialect
@quick
@given(task=tasks)
def test_tasks(dialect, task):
    assert dialect.read_event(as_answered(dialect, dialect.write_snapshot(task))).task == task


@each_dialect
@quick
@given(event=updates)
def test_updates(dialect, event):
    read = dialect.read_event(as_answered(dialect, dialect.write_update(event, "t", "c", SETTLED)))
    event.task_id, event.context_id = "t", "c"
    assert read == event


@each_dialect
def test_why_a_task_failed_is_restored_but_its_hashes_are_not_trusted(dialect):
    error = refusal("E-QOM-BREACH", "Too low.", expected=9007199254740993).to_ir()
    outcome = ir.Outcome(input_hash="b3:1", error=error, terminal_reason="budget_exceeded")
    task = ir.Task(id="t", status=ir.Status(state=ir.STATE_FAILED), outcome=outcome)
    read = dialect.read_event(as_answered(dialect, dialect.write_snapshot(task))).task
    assert (read.outcome.error.code, read.outcome.error.details) == (error.code, error.details)
    assert (read.outcome.terminal_reason, read.outcome.input_hash, read.metadata) == ("budget_exceeded", "", b"")


FIELD_NAMES = """message parts content text raw data file bytes fileWithBytes role metadata dragoman messages prelude
config configuration result error code task id status state artifact artifactUpdate kind name details"""
field_names = st.sampled_from(FIELD_NAMES.split())
near_misses = st.recursive(
    scalars | st.sampled_from(["task", "data", "[{}]", "{"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(field_names, inner, max_size=3),
    max_leaves=10,
)


@each_dialect
@quick
@given(value=near_misses)
def test_nonsense_is_read_or_refused_and_nothing_else(dialect, value):
    documents = [
        value,
        {"result": value},
        {"message": {"parts": [value, {"text": "", "metadata": {"dragoman": value}}]}},
    ]
    for document in documents:
        for read in (dialect.read_send, dialect.read_query, dialect.read_event, dialect.read_task):
            try:
                assert read(json.dumps(document).encode()) is not None
            except (WireError, GatewayError) as error:
                assert str(error)
