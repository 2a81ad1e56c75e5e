import json
import subprocess

import pytest
from blake3 import blake3
from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman.hashing import canonical, hash_json, hash_parts, semantic_hash, typescript_hash
from dragoman.payload import check_nesting, is_content, payload_of
from dragoman.v1.ir_pb2 import Part
from tests.contracts.registries import json_lines
from tests.harness import program

SKILL_METADATA = Part(
    data=b'{"length":2}', metadata=b'{"novaos.platform/content-type":"application/vnd.novaos.skill-metadata+json"}'
)
CITATION = Part(metadata=b'{"kind":"citation"}')
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.text('019"\\[}'), inner),
    max_leaves=12,
)
seeded = settings(derandomize=True, deadline=None, database=None)


def test_every_vector_of_the_reference(shared):
    vectors = json_lines(shared / "data/mpl/hash-vectors.jsonl")
    assert len(vectors) == 248
    for vector in vectors:
        assert canonical(json.loads(vector["json"])).decode() == vector["canonical"]
        assert semantic_hash(json.loads(vector["json"])) == vector["hash"]
        assert hash_parts([Part(data=vector["json"].encode())]) == vector["hash"]
        assert hash_parts([Part(text=vector["json"], media_type="application/json")]) == vector["hash"]


def test_numbers_are_read_exactly(shared):
    for vector in json_lines(shared / "data/mpl/hash-vectors-reader.jsonl"):
        assert hash_json(vector["json"].encode()) == vector["hash_exact_reader"]


@pytest.mark.parametrize(
    ("parts", "value"),
    [
        ([], []),
        ([Part(text="")], ""),
        ([Part(text=" a"), Part(text=" b ", media_type="text/plain; charset=utf-8")], "a b"),
        ([Part(text="a"), CITATION, SKILL_METADATA, Part(text="b")], "ab"),
        ([Part(text="a"), Part(text="b", media_type="text/html")], ["a", "b"]),
        ([Part(text='{"a":1}')], '{"a":1}'),
        ([Part(text=half, media_type="application/ld+json") for half in ('{"a"', ":1}")], {"a": 1}),
        ([Part(text="{oops", media_type="application/json")], "{oops"),
        ([Part(data=b"1"), Part(text="")], 1),
        ([Part(text="a"), Part(data=b"null"), Part(text="b")], ["a", None, "b"]),
        ([Part(raw=b"\0", filename="x")], {"bytes": "b3:" + blake3(b"\0").hexdigest()}),
        ([Part(url="https://example.org/a")], {"url": "https://example.org/a"}),
    ],
)
def test_what_is_hashed(parts, value):
    assert hash_parts(parts) == semantic_hash(value)


@pytest.mark.parametrize(
    "text", ["1e999", "1" + "0" * 400, '"\\ud800"', "[" * 128 + "]" * 128, "[" * 9000 + "]" * 9000]
)
def test_json_that_the_reference_refuses_is_hashed_as_a_string(text):
    assert hash_parts([Part(data=text.encode())]) == semantic_hash(text)
    assert hash_parts([Part(text=text, media_type="application/json")]) == semantic_hash(text)


def test_the_deepest_json_that_the_reference_reads():
    text = b"[" * 127 + b"]" * 127
    assert hash_json(text) == "b3:" + blake3(text).hexdigest()


@seeded
@given(JSON_VALUES, st.integers(1, 9), st.sampled_from(["", "application/json"]))
def test_the_hash_does_not_depend_on_how_a_stream_was_cut(value, step, media_type):
    text = json.dumps(value, ensure_ascii=False)
    chunks = [Part(text=text[start : start + step], media_type=media_type) for start in range(0, len(text), step)]
    assert hash_parts(chunks) == semantic_hash(value if media_type else text)


def test_the_typescript_variant_agrees_with_javascript():
    text = r"""{"b":null,"10":[0.12345678,1e-7,1.5e-6,-0.0,1.0,1e20,1e21,1.25e300,9007199254740993],"9":" x\u001f",
        "09":1,"4294967295":2,"4294967294":3,"\ud83d\ude00":1,"\uffff":2,"\u0663":{"z":1,"a":2}}"""
    script = """
        const order = (v) => Array.isArray(v) ? v.map(order) : v && typeof v === "object"
            ? Object.fromEntries(Object.keys(v).sort().map((k) => [k, order(v[k])])) : v;
        console.log(crypto.createHash("sha256").update(JSON.stringify(order(JSON.parse(process.argv[1])))).digest("hex"));
    """
    node = subprocess.run([program("node"), "-e", script, text], capture_output=True, text=True, check=True)
    assert typescript_hash(text.encode()) == "b3:" + node.stdout.strip()


@pytest.mark.parametrize(
    ("parts", "payload"),
    [
        ([Part(text="Here it is:"), Part(data=b'{"a": 1.0}'), SKILL_METADATA], b'{"a": 1.0}'),
        ([Part(text='{"a"'), CITATION, Part(text=": 1}")], b'{"a": 1}'),
        ([Part(text="plain "), Part(text="words")], b'"plain words"'),
        ([], b'""'),
    ],
)
def test_the_payload(parts, payload):
    assert payload_of(parts) == payload


def test_what_counts_as_content():
    lookalike = Part(data=b"1", metadata=b'{"about":"application/vnd.novaos.skill-metadata+json"}')
    assert list(map(is_content, [Part(text=""), lookalike, CITATION, SKILL_METADATA])) == [True, True, False, False]


@seeded
@given(JSON_VALUES, st.integers(1, 3))
def test_nesting_is_counted_outside_strings(value, limit):
    def depth(value):
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
        return 0 if inner is None else 1 + max(map(depth, inner), default=0)

    assert check_nesting(json.dumps(value).encode(), limit) == (depth(value) <= limit)
