"""The `dragoman` command. Each subcommand is the `command` of a module here, imported only when it is used."""

from importlib import import_module

import click

_COMMANDS = {
    "serve": "Run the gateway in front of agents.",
    "demo": "Try it with built-in sample agents.",
    "call": "Send a message to an agent of any protocol.",
    "inspect": "Show what an endpoint speaks.",
    "verify": "Replay saved requests against an agent.",
    "tasks": "List, show, watch, cancel and export a gateway's tasks.",
    "console": "Print the link to a running gateway's console.",
    "hash": "Print the MPL semantic hash of a payload.",
    "check": "Check a payload, a registry or a configuration.",
    "key": "Make an API key for a caller.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dragoman")
def main() -> None:
    """Dragoman lets any agent caller reach any agent: ACP, A2A 1.0 and 0.3, MPL and MCP."""
