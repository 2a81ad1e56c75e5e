"""A 0.3 result without `kind`, which the Python SDK's client reads."""

import json

import pytest

from dragoman_adapters.a2a.codec import dialect_for
from tests.a2a_back.support import result

PARTS = [{"kind": "text", "text": "hi"}]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("task", {"id": "t", "contextId": "c", "status": {"state": "completed"}}),
        ("message", {"messageId": "m", "role": "agent", "parts": PARTS}),
        ("status_update", {"taskId": "t", "contextId": "c", "status": {"state": "working"}, "final": False}),
        ("artifact_update", {"taskId": "t", "contextId": "c", "artifact": {"artifactId": "a", "parts": PARTS}}),
    ],
)
def test_it_is_known_by_its_fields(field, value):
    frame = dialect_for("0.3", "JSONRPC", False).read_frame(json.dumps(result(value)).encode())
    assert getattr(frame, field) is not None
