"""`dragoman console`"""

from pathlib import Path

import click

from dragoman.admin.token import console_link, local_admin_token
from dragoman.cli.running import CannotRun
from dragoman.config.load import join_address, load_settings, split_address
from dragoman.config.settings import Settings
from dragoman.errors import ConfigError

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@click.command("console")
@click.option("--config", type=Path, envvar="DRAGOMAN_CONFIG", metavar="FILE", help="The gateway's configuration file.")
@click.option("--listen", metavar="HOST:PORT", help="Where the gateway serves HTTP.  [default: 127.0.0.1:8700]")
@click.option("--public-url", metavar="URL", help="The URL by which your browser reaches the gateway.")
@click.option("--store", metavar="FILE|URL", help="The gateway's store.  [default: in your state folder]")
@click.option("--token", "token_only", is_flag=True, help="Print the admin token alone, for /api/v1.")
def command(config: Path | None, token_only: bool, **flags: object) -> None:
    """Print the link to a gateway's console, with the admin token in it.

    Run it where the gateway runs, with the same configuration file, variables or flags.
    """
    try:
        settings = load_settings(config, flags)
        token = local_admin_token(settings)
    except ConfigError as error:
        raise CannotRun(str(error)) from error
    click.echo(token if token_only else console_link(gateway_url(settings), token))


def gateway_url(settings: Settings) -> str:
    host, port = split_address(settings.listen, "listen")
    own = f"{'https' if settings.tls else 'http'}://{join_address(_LOOPBACK_FOR.get(host, host), port)}"
    return (settings.public_url or own).rstrip("/")
