"""`dragoman hash`"""

import json

import click

from dragoman.cli.documents import read_document
from dragoman.contracts import hash_mismatch
from dragoman.hashing import hash_parts, typescript_hash
from dragoman.payload import payload_of


@click.command("hash")
@click.argument("source", metavar="[FILE]", default="-")
@click.option("--text", "as_text", is_flag=True, help="Hash the input as plain text, not as JSON.")
@click.option("--expect", metavar="HASH", help="Exit with 1 unless the gateway would accept this as its hash.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(source: str, as_text: bool, expect: str | None, as_json: bool) -> None:
    """Print a payload's MPL semantic hash.

    FILE is a JSON file, or the JSON itself. Without it, standard input is read.
    """
    parts = [read_document(source, as_text).part]
    mismatch = None if expect is None else hash_mismatch(expect, parts)
    if as_json:
        result: dict[str, object] = {"hash": hash_parts(parts), "typescript_hash": typescript_hash(payload_of(parts))}
        if expect is not None:
            result["matches"] = mismatch is None
        click.echo(json.dumps(result))
    else:
        click.echo(hash_parts(parts))
    if mismatch:
        click.echo(f"{mismatch.code}: {mismatch.message}", err=True)
        raise SystemExit(1)
