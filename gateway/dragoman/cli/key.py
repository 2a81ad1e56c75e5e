"""`dragoman key`: a new API key."""

import json
import re

import click

from dragoman.door.keys import hash_key, new_key


@click.command("key")
@click.argument("caller", default="my-app")
def command(caller: str) -> None:
    """Make an API key for CALLER, and print the lines that admit it.

    The key goes to standard error, so `dragoman key CALLER >> dragoman.toml` keeps it out of the file.
    """
    key = new_key()
    name = caller if re.fullmatch(r"[A-Za-z0-9_-]+", caller) else json.dumps(caller, ensure_ascii=False)
    click.echo(f"The caller sends this header. The key is shown only now.\n\nAuthorization: Bearer {key}\n", err=True)
    click.echo("Add these lines to dragoman.toml:", err=True)
    click.echo(f'\n[callers.{name}]\napi_key_hashes = ["{hash_key(key)}"]')
