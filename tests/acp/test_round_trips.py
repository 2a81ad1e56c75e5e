"""Whatever goes through the codec comes back as it was, and is something that the SDK reads."""

import json

import acp_sdk
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from dragoman.engine.fold import Fold
from dragoman.transcript import parts_of
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.acp.codec.manifests import decode_manifest, encode_manifest, manifests_decoder
from dragoman_adapters.acp.codec.reader import EventReader
from dragoman_adapters.acp.codec.requests import decode_create, encode_create
from dragoman_adapters.acp.codec.runs import decode_run, encode_run, run_decoder
from dragoman_adapters.acp.codec.writer import EventWriter
from dragoman_adapters.wire.json import encode
from tests.acp import strategies as some
from tests.acp.strategies import SESSION_ID, TASK_ID, compact

quick = settings(max_examples=50, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
sdk_event = TypeAdapter(acp_sdk.Event)


def new_task(**fields):
    return ir.Task(id=TASK_ID, context_id=SESSION_ID, agent="lab", created_at=1_700_000_000_000_000, **fields)


def content_of(task):
    """A last word that only repeats the output is the one thing that ACP drops."""
    message = task.status.message
    repeats = task.artifacts and list(message.parts) == parts_of(task.artifacts) and not message.metadata
    dropped = repeats and task.status.state == ir.STATE_COMPLETED
    return task.status.state, ir.Message() if dropped else message, list(task.artifacts), task.metadata


@quick
@given(st.lists(some.acp_messages, min_size=1, max_size=3))
def test_acp_input_comes_back(messages):
    sent = compact({"agent_name": "lab", "input": messages, "mode": "stream"})
    request, _ = decode_create(sent)
    returned = encode_create("lab", request, None)
    assert acp_sdk.RunCreateRequest.model_validate_json(returned) == acp_sdk.RunCreateRequest.model_validate_json(sent)


@quick
@given(st.lists(some.acp_messages.filter(lambda message: message["parts"] and message["role"] != "user"), max_size=3))
def test_acp_output_comes_back(messages):
    sent = compact({"run_id": TASK_ID, "agent_name": "lab", "status": "completed", "output": messages})
    returned = encode(encode_run(decode_run(run_decoder.decode(sent))))
    assert acp_sdk.Run.model_validate_json(returned).output == acp_sdk.Run.model_validate_json(sent).output


@quick
@given(st.sampled_from(["server_error", "invalid_input", "not_found"]), some.texts, some.objects)
def test_an_acp_agents_error_comes_back_through_two_gateways(code, message, data):
    for error in ({"code": code, "message": message, "data": data}, {"code": code, "message": message}):
        run = compact({"run_id": TASK_ID, "agent_name": "lab", "status": "failed", "error": error})
        for _ in range(2):
            run = encode(encode_run(decode_run(run_decoder.decode(run))))
        assert json.loads(run)["error"].items() >= error.items()


@quick
@given(
    st.builds(
        ir.SendRequest,
        messages=st.lists(some.ir_messages(ir.ROLE_USER, ir.ROLE_AGENT), min_size=1, max_size=2),
        skill=some.texts,
        config=some.metadata,
        metadata=some.metadata,
        accepted_output_modes=st.lists(some.media_types, max_size=2),
        extensions=st.lists(some.words, max_size=1),
        prelude=st.none() | st.builds(ir.Transcript, messages=st.lists(some.ir_messages(ir.ROLE_USER), max_size=1)),
    )
)
def test_a_request_comes_back(request):
    request.agent, request.context_id, request.mode = "lab", SESSION_ID, ir.MODE_STREAM
    wire = encode_create("lab", request, SESSION_ID)
    acp_sdk.RunCreateRequest.model_validate_json(wire)
    assert decode_create(wire) == (request, None)


@quick
@given(
    st.builds(
        new_task,
        status=some.settled_statuses,
        artifacts=st.lists(some.ir_artifacts, max_size=2, unique_by=lambda artifact: artifact.artifact_id),
        metadata=some.metadata,
    )
)
def test_a_task_comes_back(task):
    wire = encode(encode_run(task))
    acp_sdk.Run.model_validate_json(wire)
    assert content_of(decode_run(run_decoder.decode(wire))) == content_of(task)


@quick
@given(
    st.lists(
        st.builds(ir.ArtifactUpdate, artifact=some.ir_artifacts, append=st.booleans(), last_chunk=st.booleans()),
        max_size=5,
    ),
    st.lists(some.ir_messages(ir.ROLE_AGENT), max_size=2),
    some.settled_statuses,
)
def test_a_stream_comes_back(updates, progress, ending):
    events = [ir.Event(artifact=update) for update in updates]
    events += [ir.Event(status={"status": {"state": ir.STATE_WORKING, "message": message}}) for message in progress]
    sent, writer = Fold(new_task()), EventWriter(new_task())
    documents = writer.begin(sent.task)
    for event in events:
        sent.apply(event)
        documents += writer.write(event)
    sent.apply(ir.Event(status=ir.StatusUpdate(status=ending)))
    documents += writer.settle(sent.task)

    received, reader = Fold(new_task()), EventReader("lab")
    for document in documents:
        sdk_event.validate_json(document)
        for event in reader.read(document):
            received.apply(event)
    assert content_of(received.task) == content_of(sent.task)
    assert list(received.task.history) == progress


@quick
@given(
    st.builds(
        ir.AgentInfo,
        name=some.words,
        description=some.texts,
        version=some.texts,
        documentation_url=st.sampled_from(["", "https://example.org/docs", "not a url"]),
        provider_name=some.texts,
        provider_url=st.sampled_from(["", "https://example.org/", "nor this"]),
        input_modes=st.lists(some.media_types, min_size=1, max_size=2),
        output_modes=st.lists(some.media_types, min_size=1, max_size=2),
        skills=st.lists(st.builds(ir.Skill, id=some.words, name=some.texts, tags=st.lists(some.words)), max_size=2),
        extensions=st.lists(st.builds(ir.Extension, uri=some.words, params=some.metadata), max_size=1),
        security_schemes=some.metadata,
        metadata=st.sampled_from([b"", b'{"license":"MIT","annotations":{"a":1}}', b'{"links":[{"type":"blog"}]}']),
        contract=st.none() | st.builds(ir.Contract, input=some.words, input_schema=some.metadata),
        protocol=st.just("ACP"),
    )
)
def test_a_description_comes_back(info):
    wire = encode({"agents": [encode_manifest(info)]})
    acp_sdk.AgentsListResponse.model_validate_json(wire)
    assert decode_manifest(manifests_decoder.decode(wire).agents[0]) == info
