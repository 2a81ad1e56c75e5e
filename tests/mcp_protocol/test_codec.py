import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from mcp import types
from msgspec import Raw
from pydantic import TypeAdapter

from dragoman.errors import GatewayError
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mcp import arguments, calls, protocol, results, tools
from dragoman_adapters.mcp.parts import decode_blocks, encode_parts
from dragoman_adapters.wire import json as wire

EXACT = b'{"z":9007199254740993,"a":1.0,"b":1e2}'
PLAIN = tools.encode_tool(ir.AgentInfo(name="lab"))
BLOCKS = TypeAdapter(list[types.ContentBlock])

parts = st.builds(
    lambda content, **rest: ir.Part(**content, **rest),
    st.one_of(
        st.just({}),
        st.fixed_dictionaries({"text": st.text(max_size=5)}),
        st.fixed_dictionaries({"raw": st.binary(max_size=5)}),
        st.fixed_dictionaries({"url": st.sampled_from(["HTTP://Example.org:80", "a/b.txt"])}),
        st.fixed_dictionaries({"data": st.sampled_from([EXACT, b"null", b"[1,\n2]", b'"x"'])}),
    ),
    media_type=st.sampled_from(["", "", "text/plain", "image/png", "audio/wav", "application/json"]),
    filename=st.sampled_from(["", "", "a/b.txt", "ü %41.png"]),
    metadata=st.sampled_from([b"", b"", EXACT, b'{"dragoman/mcp":5}']),
)


def over_the_wire(blocks):
    return [Raw(wire.encode(block)) for block in blocks]


def decoded(**result):
    return results.decode_result(wire.decode(wire.encode(result), results.result_decoder))


def remote(schema):
    return tools.decode_tool(tools.Listing(name="t", inputSchema=Raw(wire.encode(schema))), "", "")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(parts, max_size=4))
def test_parts_survive_the_sdks_models(sent):
    models = BLOCKS.validate_json(wire.encode(encode_parts(sent)))
    blocks = BLOCKS.dump_python(models, by_alias=True, exclude_none=True, mode="json")
    assert decode_blocks(over_the_wire(blocks)) == sent


@pytest.mark.parametrize(
    "block",
    [
        {"type": "text", "text": "plain"},
        {"type": "text", "text": "x", "annotations": {"audience": ["user"], "priority": 0.5}, "_meta": {"a/b": [1]}},
        {"type": "text", "text": "x", "_meta": {"dragoman": "someone else's"}},
        {"type": "image", "data": "AAE=", "mimeType": "image/png"},
        {"type": "audio", "data": "AAE=", "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "db://x", "name": "n", "title": "T", "description": "D", "size": 3},
        {"type": "resource", "resource": {"uri": "db://x", "text": "t", "mimeType": "text/csv", "_meta": {"k": 1}}},
        {"type": "resource", "resource": {"uri": "file:///a/b.png", "blob": "AAE=", "mimeType": "image/png"}},
        {"type": "resource", "resource": {"uri": "file:///b.bin", "blob": "AAE="}},
    ],
)
def test_blocks_survive_the_ir(block):
    assert json.loads(wire.encode(encode_parts(decode_blocks(over_the_wire([block]))))) == [block]


@pytest.mark.parametrize("claim", [{"kind": "data"}, {"lengths": [1, 99]}, {"metadata": "[1]"}, {"kind": 5}])
def test_a_false_description_of_a_block_is_only_metadata(claim):
    (part,) = decode_blocks(over_the_wire([{"type": "text", "text": "not json", "_meta": {"dragoman": claim}}]))
    assert part.text == "not json"
    assert json.loads(part.metadata) == {"dragoman/mcp": {"_meta": {"dragoman": claim}}}


@pytest.mark.parametrize("state", [ir.STATE_COMPLETED, ir.STATE_INPUT_REQUIRED, ir.STATE_REJECTED])
def test_a_task_survives_as_a_result(state):
    last_word = ir.Message(message_id="m", role=ir.ROLE_AGENT, parts=[ir.Part(text="so")], metadata=EXACT)
    task = ir.Task(
        id="t",
        context_id="c",
        status=ir.Status(state=state, message=last_word, time=5),
        artifacts=[
            ir.Artifact(artifact_id="a", name="A", parts=[ir.Part(text="1"), ir.Part(text="2")], extensions=["e"]),
            ir.Artifact(artifact_id="b", parts=[ir.Part(data=EXACT)], metadata=EXACT),
        ],
        metadata=EXACT,
        outcome=ir.Outcome(terminal_reason="budget_exceeded"),
    )
    text = wire.encode(results.encode_result(task, PLAIN))
    types.CallToolResult.model_validate_json(text)
    assert results.decode_gateway_result(wire.decode(text, results.result_decoder)) == task


def test_a_request_survives_as_a_call():
    message = ir.Message(message_id="m", role=ir.ROLE_USER, parts=[ir.Part(raw=b"\0")], reference_task_ids=["r"])
    request = ir.SendRequest(
        agent="lab",
        messages=[message, message],
        task_id="t",
        context_id="c",
        skill="s",
        config=EXACT,
        metadata=EXACT,
        extensions=["e"],
        accepted_output_modes=["text/plain"],
        prelude=ir.Transcript(),
    )
    params = wire.decode(wire.encode({"_meta": calls.encode_control(request)}), calls.params_decoder)
    assert calls.decode_call(PLAIN, params)[1] == request


@pytest.mark.parametrize(
    ("content", "structured", "expected"),
    [
        (['{\n "a": 1}'], {"a": 1}, [ir.Part(data=b'{"a":1}')]),
        ([], {"a": 1}, [ir.Part(data=b'{"a":1}')]),
        (["One."], {"a": 1}, [ir.Part(text="One."), ir.Part(data=b'{"a":1}')]),
        (["hi"], {"result": "hi"}, [ir.Part(text="hi")]),
        (["1", "2"], {"result": [1, 2]}, [ir.Part(data=b'{"result":[1,2]}')]),
    ],
)
def test_structured_content_arrives_once(content, structured, expected):
    events = decoded(content=[{"type": "text", "text": text} for text in content], structuredContent=structured)
    assert list(events[0].artifact.artifact.parts) == expected


@pytest.mark.parametrize("result", [{}, {"content": [{"type": "text"}]}, {"content": [], "resultType": "task"}])
def test_what_is_no_result_is_not_a_success(result):
    with pytest.raises(wire.WireError):
        decoded(**result)


QUERY = {"type": "object", "properties": {"q": {"type": "string"}}, "required": ["q"]}


@pytest.mark.parametrize(
    ("schema", "part", "expected"),
    [
        (QUERY, ir.Part(data=EXACT), EXACT),
        (QUERY, ir.Part(text="42"), b'{"q":"42"}'),
        (QUERY, ir.Part(text=' {"q": "x"} '), b'{"q": "x"}'),
        (QUERY, ir.Part(text='{"other":1}'), rb'{"q":"{\"other\":1}"}'),
        (QUERY, ir.Part(data=b'"x"'), b'{"q":"x"}'),
        ({"type": "object"}, ir.Part(text=""), b"{}"),
    ],
)
def test_a_payload_becomes_arguments(schema, part, expected):
    assert arguments.encode_arguments(remote(schema), [part]) == expected


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ([ir.Part(raw=b"x", filename="a.pdf")], "a.pdf"),
        ([ir.Part(text="and"), ir.Part(data=b"{}")], "beside a JSON part"),
        ([ir.Part(data=b"[1]")], '"required":["q"]'),
    ],
)
def test_what_a_tool_cannot_take_is_refused_by_name(sent, cause):
    with pytest.raises(GatewayError) as refused:
        arguments.encode_arguments(remote(QUERY), arguments.content_of([ir.Message(parts=sent)]))
    assert cause in refused.value.message
    assert not refused.value.maybe_delivered


def test_a_wrapped_schema_keeps_its_references():
    schema = {"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}
    tool = tools.encode_tool(ir.AgentInfo(name="t", contract=ir.Contract(input_schema=wire.encode(schema))))
    validator = Draft202012Validator(json.loads(bytes(tool.listing))["inputSchema"])
    assert validator.is_valid({"value": [1]})
    assert not validator.is_valid({"value": ["x"]})


def test_an_output_contract_that_is_not_enforced_is_not_promised():
    contract = ir.Contract(output="org.a.B.v1", output_schema=b'{"type":"object"}')
    assert b"outputSchema" not in bytes(tools.encode_tool(ir.AgentInfo(name="t", contract=contract)).listing)


@pytest.mark.parametrize("value", ["plain", "Hello, 世界", " padded ", "a\r\nb: c", "=?base64?literal?="])
def test_a_header_value_stays_one_value(value):
    encoded = protocol.encode_header(value)
    assert encoded.isascii() and encoded.isprintable() and encoded == encoded.strip()
    assert protocol.decode_header(encoded) == value
