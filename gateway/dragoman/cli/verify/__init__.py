"""`dragoman verify`"""

import sys
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import msgspec

from dragoman.agents.agent import NAME, slug
from dragoman.cli.reaching import credential_options, echo_json, explain, read_headers
from dragoman.cli.running import CannotRun, printable, run
from dragoman.cli.verify.fixtures import Suite, read_state, read_suite
from dragoman.cli.verify.replay import Target, check
from dragoman.cli.verify.report import Report, check_card, junit, markdown, terminal_lines
from dragoman.client.client import with_bearer
from dragoman.errors import GatewayError


def _listed(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [item.strip() for value in values for item in value.split(",") if item.strip()]


def _states(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    pairs = [item.partition("=") for item in _listed(context, parameter, values)]
    if not all(skill and state for skill, _, state in pairs):
        raise click.BadParameter("write it as SKILL=STATE, such as ask=INPUT_REQUIRED.")
    try:
        return {skill.strip(): read_state(state) for skill, _, state in pairs}
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


@click.command("verify")
@click.argument("folder", metavar="DIR", type=Path)
@click.option("--base-url", required=True, metavar="URL", help="The agent to verify, in any protocol.")
@click.option("--agent", metavar="NAME", help="The agent there.  [default: the only one, else each fixture's]")
@click.option("--expect", multiple=True, callback=_states, metavar="SKILL=STATE,…", help="Overrides verify.json.")
@click.option(
    "--stream", multiple=True, callback=_listed, metavar="SKILL,…", help="Skills that must stream to the end."
)
@click.option("--against", metavar="OLD_URL", help="Send each fixture to this agent too, and compare the outputs.")
@click.option("--against-agent", metavar="NAME", help="As --agent, for the old agent.")
@click.option(
    "--against-header", multiple=True, callback=read_headers, metavar="'NAME: VALUE'", help="For the old agent."
)
@click.option("--registry", metavar="DIR", envvar="DRAGOMAN_REGISTRY", help="An MPL registry, for contracts.")
@click.option("--input", metavar="STYPE", help="The contract on each fixture's input.")
@click.option("--output", metavar="STYPE", help="The contract on each output.")
@click.option("--profile", metavar="NAME", help="The contracts' quality profile.")
@click.option("--no-manifest", is_flag=True, help="Do not check the card against manifest.json.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=30,
    metavar="SECONDS",
    help="For one fixture.  [default: 30]",
)
@credential_options
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--junit", "junit_path", type=Path, metavar="FILE", help="Write a JUnit report.")
@click.option("--out", type=Path, metavar="DIR", help="Write AGENT.verify.json and AGENT.verify.md there.")
def command(
    folder: Path, no_manifest: bool, as_json: bool, junit_path: Path | None, out: Path | None, **given: Any
) -> None:
    """Replay saved ACP requests against an agent, and check the state that each reaches.

    \b
      DIR/manifest.json                 {"skills": [{"name": "extract"}]}
      DIR/tests/test-data/*.json        ACP request bodies
      DIR/tests/test-data/verify.json   {"ask.json": {"expected_state": "INPUT_REQUIRED"}}

    The agents really run each request, so do not aim it at one whose work has effects that you do not want.

    Exits with 0 if all is as expected, 1 if not, and 2 if it could not run.
    """
    try:
        suite = read_suite(folder, needs_manifest=not no_manifest)
        for warning in suite.warnings:
            click.echo(f"Warning: {printable(warning)}", err=True)
        report = run(_Job(**given).verify(suite))
    except click.ClickException as error:
        if as_json:
            echo_json({"base_url": given["base_url"], "ok": False, "skills": [], "error": error.message})
        raise CannotRun(printable(error.message)) from error
    if as_json:
        echo_json(report)
    else:
        click.echo("\n".join(terminal_lines(report)))
    if junit_path:
        _write(junit_path, junit(report))
    if out:
        name = report.agent if NAME.fullmatch(report.agent) else slug(report.agent)
        _write(out / f"{name}.verify.json", msgspec.json.format(msgspec.json.encode(report)) + b"\n")
        _write(out / f"{name}.verify.md", markdown(report))
    sys.exit(0 if report.ok else 1)


@dataclass
class _Job:
    base_url: str
    agent: str | None
    expect: dict[str, str]
    stream: list[str]
    against: str | None
    against_agent: str | None
    against_header: dict[str, str]
    registry: str | None
    input: str | None
    output: str | None
    profile: str | None
    timeout: float
    headers: dict[str, str]
    bearer: str | None

    async def verify(self, suite: Suite) -> Report:
        contract = {"input": self.input, "output": self.output, "profile": self.profile, "mode": "development"}
        async with AsyncExitStack() as stack:
            settings = {"headers": with_bearer(self.headers, self.bearer), **contract}
            new, old = Target(self.base_url, self.agent, stack, settings, self.registry), None
            offered = await _skills_at(new, suite)
            if self.against:
                old = Target(
                    self.against, self.against_agent, stack, {"headers": self.against_header, "mode": "development"}
                )
                await _skills_at(old, suite, "--against-agent")
            self._apply_flags(suite, offered)
            with click.progressbar(
                suite.fixtures, label="Replaying", show_pos=True, file=sys.stderr, hidden=not sys.stderr.isatty()
            ) as fixtures:
                checks = [await check(fixture, new, old, self.timeout) for fixture in fixtures]
        card = None if suite.skills is None else check_card(set(suite.skills), offered)
        ok = all(each.ok for each in checks) and (card is None or card.ok)
        return Report(suite.name, self.base_url, ok, checks, card)

    def _apply_flags(self, suite: Suite, offered: set[str]) -> None:
        names = set()
        for fixture in suite.fixtures:
            request = fixture.request
            if not request.skill and (request.agent in offered or len(offered) == 1):
                request.skill = request.agent if request.agent in offered else min(offered)
            names.add(name := request.skill or request.agent)
            fixture.expected_state = self.expect.get(name, fixture.expected_state)
            fixture.stream |= name in self.stream
        if unused := {*self.expect, *self.stream} - names:
            used = ", ".join(sorted(filter(None, names))) or "none"
            raise CannotRun(f"No fixture uses the skill {min(unused)!r} (--expect, --stream). They use: {used}.")


async def _skills_at(target: Target, suite: Suite, flag: str = "--agent") -> set[str]:
    """Those of each agent that a fixture is for. So an agent that is missing stops the run before it begins."""
    try:
        return {skill for fixture in suite.fixtures for skill in await target.skills_for(fixture)}
    except GatewayError as error:
        raise CannotRun(f"{target.url}: {explain(error.fields()).replace('--agent', flag)}") from error


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise CannotRun(f"Cannot write {path}: {error.strerror}.") from error
