import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman.v1 import bridge_pb2 as bridge
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.bridge import checks, codec
from dragoman_adapters.wire.json import WireError


def cleaned(message):
    checks.clean(message, ir.ROLE_AGENT, 128)
    return message


@pytest.mark.parametrize(
    ("message", "complaint"),
    [
        (ir.Part(data=b""), "`data` is not valid"),
        (ir.Part(data=b'1,"role":"x"'), "`data` is not valid"),
        (ir.Part(data=b'"\xff"'), "UTF-8"),
        (ir.Part(data=b"NaN"), "`data` is not valid"),
        (ir.Part(data=b"[" * 129 + b"]" * 129), "limits.nesting"),
        (ir.Part(metadata=b"[]"), "must be a JSON object"),
        (ir.Skill(security_requirements=b"{}"), "must be a JSON array"),
        (ir.Message(role=7), "which is no Role"),
        (ir.Task(), "`status.state` is required"),
        (ir.Status(time=2**62), "`time`"),
        (ir.Error(details=b'{"a":1e999}'), "`details`"),
        (ir.Error(challenge="a\r\nb"), "`challenge`"),
        (ir.Task(status={"state": ir.STATE_FAILED}, outcome={"fault": True}), "`outcome.fault`"),
        (ir.Error(http_status=200), "`http_status`"),
        (ir.Error(retry_after_seconds=float("nan")), "`retry_after_seconds`"),
        (ir.QomCheck(metrics={"a": float("inf")}), "`metrics`"),
        (bridge.ListAgentsResponse(agents=[{"name": "a"}, {}]), "`agents[1].name` is required"),
        (ir.SendRequest(prelude={"messages": [{"metadata": b"x"}]}), "`prelude.messages[0].metadata`"),
    ],
)
def test_refused(message, complaint):
    with pytest.raises(WireError) as caught:
        cleaned(message)
    assert complaint in str(caught.value)


def test_ordinary_variations_give_the_clean_form():
    assert cleaned(ir.Part(metadata=b'\xef\xbb\xbf {"a": 1.0}\r\n')).metadata == b'{"a": 1.0}'
    assert cleaned(ir.Part(metadata=b"null")) == ir.Part()
    assert cleaned(ir.Part.FromString(b"\xf8\x07\x01")).SerializeToString() == b""
    assert cleaned(ir.Message()).role == ir.ROLE_AGENT
    assert cleaned(ir.Part(data=b"[" * 128 + b"]" * 128)).data


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.binary(max_size=8) | st.text('{}[]",:1e-\\nul \n', max_size=12).map(str.encode))
def test_what_passes_can_be_spliced(text):
    try:
        data = cleaned(ir.Part(data=text)).data
    except WireError:
        return
    assert len(json.loads(b"[" + data + b"]")) == 1


def test_a_backlog_is_cut_into_frames_that_a_default_client_takes():
    events = [ir.Event(artifact={"artifact": {"parts": [{"raw": bytes([n]) * 300_000}]}}) for n in range(20)]
    frames = list(codec.frames(events, "t", "c"))
    assert max(frame.ByteSize() for frame in frames) < 2 << 20
    assert [event.artifact for frame in frames for event in frame.events] == [event.artifact for event in events]
