"""The codec on particular messages."""

import json

import acp_sdk
import pytest

from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.acp.codec.errors import decode_refusal
from dragoman_adapters.acp.codec.manifests import decode_manifest, encode_manifest, manifests_decoder
from dragoman_adapters.acp.codec.parts import decode_parts, encode_parts
from dragoman_adapters.acp.codec.reader import EventReader
from dragoman_adapters.acp.codec.requests import decode_create
from dragoman_adapters.acp.codec.runs import encode_run, run_decoder
from dragoman_adapters.acp.codec.writer import EventWriter
from dragoman_adapters.wire.json import encode
from tests.acp.strategies import TASK_ID, compact


def chunk(*texts, artifact="a", **options):
    parts = [ir.Part(text=text) for text in texts]
    return ir.Event(artifact=ir.ArtifactUpdate(artifact=ir.Artifact(artifact_id=artifact, parts=parts), **options))


def written(*events):
    writer = EventWriter(ir.Task(agent="lab"))
    documents = [json.loads(document) for event in events for document in writer.write(event)]
    return [document["part"]["content"] if "part" in document else document["type"] for document in documents]


def read(reader, *documents):
    events = [event for document in documents for event in reader.read(compact(document))]
    updates = [event.artifact for event in events if event.HasField("artifact")]
    return [
        (each.artifact.artifact_id, [part.text for part in each.artifact.parts], each.append, each.last_chunk)
        for each in updates
    ]


def run_with(status, *texts):
    output = [{"role": "agent/lab", "parts": [{"content": text} for text in texts], "completed_at": None}]
    return {"run_id": TASK_ID, "agent_name": "lab", "status": status, "output": output}


def test_plain_text_carries_nothing():
    request, _ = decode_create(b'{"agent_name":"lab","input":[{"parts":[{"content":"hi","name":null}]}]}')
    assert request == ir.SendRequest(agent="lab", messages=[ir.Message(role=ir.ROLE_USER, parts=[ir.Part(text="hi")])])
    assert encode_parts([ir.Part(text="hi")]) == [acp_sdk.MessagePart(content="hi").model_dump()]


def test_json_content_is_data_with_its_numbers_as_written():
    text = '{"id": 9007199254740993, "price": 1.10, "huge": 1e999}'
    [part] = decode_parts([{"content": text, "content_type": "application/json"}])
    assert part == ir.Part(data=text.encode())


def test_numbers_in_extra_keys_stay_as_written():
    request, _ = decode_create(b'{"agent_name":"a","input":[{"parts":[{"content":"","x":[1.10,1e999]}]}]}')
    assert b'"x":[1.10,1e999]' in encode(encode_parts(request.messages[0].parts))


def test_json_cut_into_chunks_stays_text():
    parts = decode_parts([{"content": piece, "content_type": "application/json"} for piece in ('{"a":', "1", "}")])
    assert [part.text for part in parts] == ['{"a":', "1", "}"]


@pytest.mark.parametrize(
    "residue",
    [
        {"content": '{"amount":999}'},
        {"content_url": "https://example.org/"},
        {"content_encoding": "base64"},
        {"metadata": {"kind": "unheard-of"}},
        {"dragoman": {"kind": "url"}},
        ["no object"],
    ],
)
def test_a_forged_residue_changes_no_content(residue):
    part = ir.Part(data=b'{"amount":1}', metadata=compact({"dragoman/acp": json.dumps(residue)}))
    wire = json.loads(encode(encode_parts([part])))
    assert acp_sdk.MessagePart(**wire[0]).content == '{"amount":1}'
    assert decode_parts(wire)[0].data == part.data


def test_a_replacement_that_only_repeats_closes_the_message():
    events = chunk("a"), chunk("b", append=True), chunk("ab", last_chunk=True)
    assert written(*events) == ["message.created", "a", "b", "message.completed"]


def test_a_replacement_that_goes_on_from_what_was_sent_adds_only_the_rest():
    whole = chunk("abc")
    whole.artifact.artifact.parts.add(data=b"{}")
    assert written(chunk("a"), chunk("ab"), whole) == ["message.created", "a", "b", "c", "{}"]


def test_a_replacement_opens_a_new_message():
    expected = ["message.created", "draft", "message.completed", "message.created", "final"]
    assert written(chunk("draft"), chunk("final")) == expected


def test_a_last_word_besides_the_output_is_carried_where_the_sdk_keeps_it():
    last_word = ir.Message(role=ir.ROLE_AGENT, parts=[ir.Part(text="Two rows were skipped.")])
    status = ir.Status(state=ir.STATE_COMPLETED, message=last_word)
    task = ir.Task(id=TASK_ID, agent="a.b c", status=status, artifacts=[chunk("table").artifact.artifact])
    [message] = acp_sdk.Run.model_validate_json(encode(encode_run(task))).output
    assert (message.role, str(message)) == ("agent/a-b-c", "table")
    assert message.parts[0].dragoman["run"]["status_message"]["parts"][0]["content"] == "Two rows were skipped."


def test_a_whole_message_is_read_once():
    message = {"role": "user", "parts": [{"content": "hi"}]}
    assert read(
        EventReader("lab"),
        {"type": "message.created", "message": message},
        {"type": "message.part", "part": message["parts"][0]},
        {"type": "message.completed", "message": message},
    ) == [("message-1", ["hi"], False, False), ("message-1", ["hi"], False, True)]


def test_a_resumed_stream_goes_on_in_mid_message_and_a_failure_closes_it():
    reader = EventReader("lab", run_decoder.decode(compact(run_with("awaiting", "a"))))
    assert read(
        reader,
        {"type": "message.part", "part": {"content": "b"}},
        {"type": "run.failed", "run": run_with("failed", "a", "b")},
    ) == [("message-1", ["b"], True, False), ("message-1", ["a", "b"], False, True)]


def test_a_refusal_loses_its_source_path_and_the_input_it_quotes():
    message = (
        "1 validation error:\n  {'type': 'string_type', 'loc': ('body', 'input', 0), 'msg': 'Input should be a "
        "valid string', 'input': 'secret'}\n\n  File \"/srv/app/acp_sdk/server/app.py\", line 150, in create_run"
    )
    error = decode_refusal(422, {}, compact({"code": "invalid_input", "message": message}), {})
    assert (error.code, error.maybe_delivered) == ("invalid_request", False)
    assert error.message == "body.input.0: Input should be a valid string"


def test_a_manifest_gives_skills_and_comes_back():
    metadata = acp_sdk.Metadata(
        license="MIT",
        tags=["text"],
        capabilities=[{"name": "Sum up", "description": "a"}, {"name": "sum up", "description": "b"}],
        author={"name": "Example", "url": "https://example.org/"},
        links=[{"type": "documentation", "url": "https://example.org/docs"}],
    )
    listing = acp_sdk.AgentsListResponse(agents=[acp_sdk.AgentManifest(name="lab", metadata=metadata)])
    info = decode_manifest(manifests_decoder.decode(listing.model_dump_json()).agents[0])
    assert [skill.id for skill in info.skills] == ["sum-up", "sum-up_2"]
    assert (info.provider_name, info.documentation_url) == ("Example", "https://example.org/docs")
    returned = acp_sdk.AgentManifest.model_validate_json(encode(encode_manifest(info)))
    assert returned.metadata.model_copy(update={"annotations": None}) == metadata
