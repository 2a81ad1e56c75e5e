"""The hash of streamed JSON does not depend on where it was cut."""

from dragoman.hashing import hash_parts
from dragoman_adapters.acp.codec.parts import decode_parts

DOCUMENT = ' {"a": [1, "b"]} \r\n'


def hash_of(*chunks):
    return hash_parts(decode_parts({"content": chunk, "content_type": "application/json"} for chunk in chunks))


def test_every_cut_of_an_acp_document_has_one_hash():
    assert {hash_of(DOCUMENT[:cut], DOCUMENT[cut:]) for cut in range(len(DOCUMENT))} == {hash_of(DOCUMENT)}
    assert hash_of(*DOCUMENT) == hash_of(DOCUMENT)
