"""Hypothesis strategies for ACP's JSON and for the IR."""

import json
from base64 import b64encode
from datetime import UTC

from hypothesis import strategies as st

from dragoman.v1 import ir_pb2 as ir

TASK_ID = "0190f1a2-0000-7000-a000-000000000001"
SESSION_ID = "0190f1a2-0000-7000-a000-000000000002"


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


texts = st.text(max_size=8)
words = st.text("abc-_1é ", min_size=1, max_size=6)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | words
values = st.recursive(scalars, lambda each: st.lists(each, max_size=2) | st.dictionaries(words, each, max_size=2))
objects = st.dictionaries(words, values, min_size=1, max_size=2)
media_types = st.sampled_from(["text/plain", "text/markdown", "application/json", "application/ld+json", "image/png"])
json_texts = st.builds(lambda value, indent: json.dumps(value, indent=indent), values, st.sampled_from([None, 2]))
times = st.datetimes(timezones=st.just(UTC)).map(lambda time: time.isoformat())

part_metadata = st.fixed_dictionaries(
    {"kind": st.just("citation")}, optional={"start_index": st.integers(0, 99), "url": words, "title": st.none()}
) | st.fixed_dictionaries({"kind": st.just("trajectory")}, optional={"tool_name": words, "tool_input": objects})
acp_contents = st.one_of(
    st.fixed_dictionaries({"content": texts | json_texts}, optional={"content_type": media_types}),
    st.fixed_dictionaries(
        {"content": st.binary().map(lambda raw: b64encode(raw).decode()), "content_encoding": st.just("base64")},
        optional={"content_type": media_types | st.none()},
    ),
    st.fixed_dictionaries(
        {"content_url": st.just("https://example.org/a?b=c")}, optional={"content_type": media_types | st.none()}
    ),
    st.fixed_dictionaries({}, optional={"content_type": media_types | st.none()}),
)
acp_parts = st.builds(
    lambda content, rest: content | rest,
    acp_contents,
    st.fixed_dictionaries({}, optional={"name": texts, "metadata": part_metadata, "x": values, "dragoman": words}),
)
acp_messages = st.fixed_dictionaries(
    {
        "role": st.sampled_from(["user", "agent", "agent/lab", "agent/other_1"]),
        "parts": st.lists(acp_parts, max_size=3),
        "created_at": times | st.none(),
        "completed_at": times | st.none(),
    }
)

metadata = st.just(b"") | objects.map(compact)
ir_parts = st.builds(
    lambda content, **rest: ir.Part(**content, **rest),
    st.one_of(
        st.fixed_dictionaries({"text": texts | json_texts}),
        st.fixed_dictionaries({"raw": st.binary(max_size=8)}),
        st.fixed_dictionaries({"url": st.sampled_from(["https://example.org/a", "urn:x:1", "/relative", "http://"])}),
        st.fixed_dictionaries({"data": values.map(compact)}),
        st.just({}),
    ),
    media_type=st.just("") | media_types | st.just("application/octet-stream"),
    filename=texts,
    metadata=metadata,
)


def ir_messages(*roles):
    return st.builds(
        ir.Message,
        message_id=words,
        role=st.sampled_from(roles),
        parts=st.lists(ir_parts, max_size=3),
        metadata=metadata,
        extensions=st.lists(words, max_size=1),
        reference_task_ids=st.lists(words, max_size=1),
    )


ir_artifacts = st.builds(
    ir.Artifact,
    artifact_id=st.sampled_from(["a", "b", "message-1", "message-2"]),
    name=texts,
    description=texts,
    parts=st.lists(ir_parts, max_size=3),
    metadata=metadata,
    extensions=st.lists(words, max_size=1),
)
settled_states = st.sampled_from(
    [
        ir.STATE_INPUT_REQUIRED,
        ir.STATE_AUTH_REQUIRED,
        ir.STATE_COMPLETED,
        ir.STATE_FAILED,
        ir.STATE_CANCELED,
        ir.STATE_REJECTED,
    ]
)
settled_statuses = st.builds(ir.Status, state=settled_states, message=st.none() | ir_messages(ir.ROLE_AGENT))
