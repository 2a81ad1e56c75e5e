"""The codecs against JSON as the SDKs and people write it."""

import json

import pytest

from dragoman.errors import GatewayError, agent_fault, refusal
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a import errors
from dragoman_adapters.a2a.codec import dialect_for
from dragoman_adapters.wire import jsonrpc
from dragoman_adapters.wire.json import WireError, encode

V1, V1_GRPC = dialect_for("1.0", "HTTP+JSON"), dialect_for("1.0", "GRPC")
V03_RPC, V03_PROTO = dialect_for("0.3", "JSONRPC"), dialect_for("0.3", "HTTP+JSON")


def read_part(dialect, part):
    return dialect.read_send(encode({"message": {"parts": [part]}})).request.messages[0].parts[0]


def written_part(dialect, **fields):
    return json.loads(encode(dialect.write_part(ir.Part(**fields))))


def test_captured_frames():
    chunk = V1.read_event(
        b'{"artifactUpdate":{"taskId":"T","contextId":"C","artifact":{"artifactId":"stream",'
        b'"parts":[{"text":"chunk-1 "}]},"append":true,"lastChunk":true}}'
    )
    artifact = {"artifact_id": "stream", "parts": [{"text": "chunk-1 "}]}
    assert chunk == ir.Event(
        task_id="T", context_id="C", artifact={"artifact": artifact, "append": True, "last_chunk": True}
    )

    end = V03_RPC.read_event(
        b'{"id":1,"jsonrpc":"2.0","result":{"contextId":"C","final":true,"kind":"status-update",'
        b'"status":{"state":"completed","timestamp":"1970-01-01T00:00:01.000002+00:00"},"taskId":"T"}}'
    )
    assert end.status.status == ir.Status(state=ir.STATE_COMPLETED, time=1_000_002)

    bare = V03_PROTO.read_event(b'{"message":{"messageId":"M","role":"ROLE_AGENT","content":[{"text":"bare reply"}]}}')
    assert bare.message == ir.Message(message_id="M", role=ir.ROLE_AGENT, parts=[{"text": "bare reply"}])


def test_untidy_json_reads_like_the_clean_form():
    clean = b"""{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"raw":"+/8=","mediaType":"a/b"},
        {"data":{"media_type":null, "n":9007199254740993}}]},"configuration":{"historyLength":2}}"""
    untidy = b"""\xef\xbb\xbf{"message":{"message_id":"m","role":1,"taskId":null,"metadata":null,"new":[1],"parts":[
        {"raw":"-_8","media_type":"a/b","text":null,"data":null},{"data":{"media_type":null, "n":9007199254740993}}]},
        "configuration":{"history_length":"2","acceptedOutputModes":null}}"""
    assert V1.read_send(untidy) == V1.read_send(clean)
    assert V1.read_send(untidy).request.messages[0].parts[1].data == b'{"media_type":null, "n":9007199254740993}'


@pytest.mark.parametrize(
    ("dialect", "part", "cause"),
    [
        (V1, {"raw": "!"}, r"parts\[0\].*`raw` is not valid base64"),
        (V1, {"mediaType": "text/plain"}, "no content"),
        (V1, {"text": "a", "url": "b"}, "only one"),
        (V1, {"text": 1}, r"parts\[0\]\.text"),
        (V1, {"text": "a", "metadata": []}, "`metadata` must be an object"),
        (V03_RPC, {"kind": "file", "file": {"name": "a"}}, "no content"),
        (V03_PROTO, {"file": {"fileWithBytes": "AP8="}}, "not valid base64"),
        (V03_PROTO, {"data": {"share": 1}}, "must wrap"),
    ],
)
def test_a_bad_part_is_refused_by_name(dialect, part, cause):
    with pytest.raises(WireError, match=cause):
        read_part(dialect, part)


def test_each_dialects_spelling_of_a_file():
    file = {"raw": b"\x00\xff", "filename": "a"}
    assert written_part(V1, **file) == {"raw": "AP8=", "filename": "a"}
    assert written_part(V03_RPC, **file) == {"kind": "file", "file": {"name": "a", "bytes": "AP8="}}
    assert written_part(V03_PROTO, **file) == {"file": {"name": "a", "fileWithBytes": "QVA4PQ=="}}
    assert written_part(dialect_for("0.3", "HTTP+JSON", True), **file)["file"]["fileWithBytes"] == "AP8="


def test_grpc_sends_as_text_the_json_whose_value_a_struct_would_alter():
    assert written_part(V1_GRPC, data=b'{"a":0.5,"b":"x"}') == {"data": {"a": 0.5, "b": "x"}}
    assert written_part(V1_GRPC, data=b'{"b":"x","a":0.5}')["metadata"] == {"dragoman": {"data": '{"b":"x","a":0.5}'}}
    integer = written_part(V1_GRPC, data=b'{"n":1}')
    assert (integer["text"], integer["mediaType"]) == ('{"n":1}', "application/json")


@pytest.mark.parametrize("slot", ["mine", {"content": "data"}, {"metadata": "[]"}, {"unknown": 1}])
def test_a_malformed_slot_is_ordinary_metadata(slot):
    part = read_part(V1, {"text": "not JSON", "metadata": {"dragoman": slot}})
    assert (part.text, json.loads(part.metadata)) == ("not JSON", {"dragoman": slot})


def test_what_is_carried_cannot_replace_what_is_seen():
    part = read_part(V1, {"data": {"pay": 1}, "metadata": {"dragoman": {"data": '{"pay":1000}'}}})
    assert part.data == b'{"pay":1}'
    part = read_part(
        V1, {"text": "", "metadata": {"a": 1.0, "b": "new", "dragoman": {"metadata": '{"b":"old","a":1}'}}}
    )
    assert part.metadata == b'{"b":"new","a":1}'


@pytest.mark.parametrize(("dialect", "mode"), [(V1, ir.MODE_WAIT), (V03_RPC, ir.MODE_WAIT), (V03_PROTO, ir.MODE_ASYNC)])
def test_whether_a_send_waits_by_default(dialect, mode):
    assert dialect.read_send(b'{"message":{"parts":[{"text":""}]}}').request.mode == mode


def test_the_skill_travels_in_metadata():
    text = encode(V1.write_send(ir.SendRequest(skill="shout", messages=[{"parts": [{"text": "a"}]}])))
    assert json.loads(text)["metadata"] == json.loads(text)["message"]["metadata"] == {"skillId": "shout"}
    assert V1.read_send(text).request.skill == "shout"


@pytest.mark.parametrize(
    ("status", "body", "code"),
    [
        (404, {"message": "Task not found"}, "run_not_found"),
        (409, {"message": "Task cannot be canceled"}, "run_not_active"),
        (404, {"detail": "Not Found"}, "invalid_agent_response"),
        (401, {"message": "Who?"}, "invalid_api_key"),
        (401, {"jsonrpc": "2.0", "error": {"code": -32600, "message": "Who?"}}, "invalid_api_key"),
        (400, {"jsonrpc": "2.0", "error": {"code": -32009, "message": "No."}}, "version_not_supported"),
        (
            429,
            {"error": {"type": "insufficient_quota", "code": "insufficient_quota", "message": ""}},
            "insufficient_quota",
        ),
        (
            409,
            {
                "error": {
                    "details": [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "TASK_NOT_CANCELABLE"}]
                }
            },
            "run_not_active",
        ),
    ],
)
def test_agents_errors(status, body, code):
    assert errors.from_http(status, {}, encode(body)).code == code


@pytest.mark.parametrize(
    "error",
    [
        refusal("thread_busy", "Busy.", active_run_id="t"),
        agent_fault("upstream_timeout", "Slow."),
        refusal("rate_limited", "No."),
    ],
)
def test_an_error_survives_another_gateway(error):
    named = errors.name(error)
    status, fault = errors.to_jsonrpc(error, named)
    answers = [(status, {"error": fault}), errors.to_http(error, named, "1.0"), errors.to_http(error, named, "0.3")]
    for status, body in answers:
        assert errors.from_http(status, {}, encode(body)).fields() == error.fields()


def test_an_agents_own_jsonrpc_code_reaches_the_caller():
    with pytest.raises(GatewayError) as raised:
        V03_RPC.read_event(jsonrpc.error(jsonrpc.NO_ID, 4711, "Out of tea."))
    fault = errors.to_jsonrpc(raised.value, errors.name(raised.value))[1]
    assert (fault.code, fault.message) == (4711, "Out of tea.")
