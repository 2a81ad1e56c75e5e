"""`dragoman check`"""

import asyncio
import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
from msgspec.structs import replace

from dragoman.cli.documents import Document, read_document
from dragoman.cli.running import CannotRun, printable
from dragoman.config.load import load_settings
from dragoman.config.settings import Settings
from dragoman.contracts import Contracts, plain_stype
from dragoman.contracts.measure import measure
from dragoman.contracts.profiles import DEFAULT_PROFILE, Profile
from dragoman.contracts.registry import STYPE_ID, Registry, SType, visible_files
from dragoman.errors import ConfigError


@dataclass
class Result:
    subject: str
    ok: bool
    summary: str
    problems: list[dict[str, str]] = field(default_factory=list)  # each has a path or an assertion, and a message
    code: str | None = None
    metrics: dict[str, float | None] = field(default_factory=dict)


@click.command("check")
@click.argument("sources", metavar="[FILE]...", nargs=-1)
@click.option("--stype", help="The SType that each FILE must fit.")
@click.option("--profile", help=f"The quality profile that it must meet.  [default: {DEFAULT_PROFILE}]")
@click.option("--registry", metavar="DIR", envvar="DRAGOMAN_REGISTRY", help="A registry in MPL's layout.")
@click.option("--config", metavar="FILE", envvar="DRAGOMAN_CONFIG", help="A configuration file.")
@click.option("--agent", metavar="NAME", help="Take the SType and the profile from this agent's contract.")
@click.option("--output", is_flag=True, help="With --agent, use the contract on its output.")
@click.option("--text", "as_text", is_flag=True, help="Read each FILE as plain text.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def command(sources: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Check payloads, a registry or a configuration.

    \b
      dragoman check event.json --stype org.calendar.Event.v1 --registry registry
      dragoman check event.json --agent calendar --config dragoman.toml
      dragoman check registry
      dragoman check dragoman.toml

    Exits with 0 if all is well, 1 if a check fails, and 2 if it cannot be made.
    """
    job = _Job(**options)
    for source in sources:
        job.take(source)
    results = job.check_payloads() if job.payloads or job.stype or job.agent else job.check_setup()
    ok = all(result.ok for result in results)
    if as_json:
        click.echo(json.dumps({"ok": ok, "results": list(map(asdict, results))}))
    else:
        for result in results:
            _show(result)
    if not ok:
        raise SystemExit(1)


@dataclass
class _Job:
    stype: str | None
    profile: str | None
    registry: str | None
    config: str | None
    agent: str | None
    output: bool
    as_text: bool
    payloads: list[str] = field(default_factory=list)

    def take(self, source: str) -> None:
        """An argument shows what it is, so its option may be left out."""
        if os.path.isdir(source):
            self.registry = source
        elif source.lower().endswith(".toml"):
            self.config = source
        elif STYPE_ID.fullmatch(plain_stype(source)) and not (self.stype or os.path.exists(source)):
            self.stype = source
        else:
            self.payloads.append(source)

    def check_payloads(self) -> list[Result]:
        try:
            settings = self._settings()
            stype, profile = self._contract(settings, Contracts(settings).registry)
        except ConfigError as error:
            raise CannotRun(str(error)) from error
        return [_check(read_document(source, self.as_text), stype, profile) for source in self.payloads or ["-"]]

    def check_setup(self) -> list[Result]:
        subject = self.config or self.registry
        if not subject:
            raise click.UsageError("Name a payload and its --stype, a --registry or a --config.")
        if not os.path.exists(subject):
            raise CannotRun(f"{subject}: No such file or directory")
        try:
            settings = self._settings()
            registry = Contracts(settings).registry
            if self.config:
                asyncio.run(_assemble(settings))
        except ConfigError as error:
            return [Result(subject, False, str(error))]
        results = list(_check_registry(settings.registry, registry)) if settings.registry else []
        if self.config:
            results.append(Result(self.config, True, f"agents: {len(settings.agents)}, servers: {len(settings.urls)}"))
        return results

    def _settings(self) -> Settings:
        if not self.config:
            return Settings(registry=self.registry)
        settings = load_settings(self.config, flags={})
        return replace(settings, registry=self.registry or settings.registry)

    def _contract(self, settings: Settings, registry: Registry) -> tuple[SType, Profile]:
        name, profile = self.stype, self.profile
        if self.agent:
            if (agent := settings.agents.get(self.agent)) is None:
                known = ", ".join(settings.agents) or "none (--config)"
                raise CannotRun(f'The agent "{self.agent}" is not configured; the agents are: {known}.')
            side = "output" if self.output else "input"
            name, profile = name or getattr(agent, side), profile or agent.profile
            if not name:
                raise CannotRun(f"agents.{self.agent}.{side} is not set, so there is no contract to check.")
        if not name:
            raise click.UsageError("Say what the payload must fit, with --stype or --agent.")
        if (stype := registry.stypes.get(plain_stype(name))) is None:
            raise CannotRun(f"E-UNKNOWN-STYPE: {registry.why_unknown(name)}")
        if mistake := registry.why_unusable(profile or DEFAULT_PROFILE):
            raise CannotRun(mistake)
        stype.compile_assertions()
        return stype, registry.profiles[profile or DEFAULT_PROFILE]


async def _assemble(settings: Settings) -> None:
    """Puts a gateway together as `serve` would, but on a scratch store and without calling any agent."""
    from dragoman.gateway import Gateway

    with TemporaryDirectory() as folder:
        gateway = await Gateway.open(replace(settings, store=f"{folder}/store.db"))
        await gateway.close()


def _check(document: Document, stype: SType, profile: Profile) -> Result:
    fidelity, compliance, failure = measure("payload", stype, profile, [document.part])
    metrics = {"schema_fidelity": fidelity, "instruction_compliance": compliance}
    if failure is None:
        return Result(document.name, True, f"fits {stype.id} under {profile.name}", metrics=metrics)
    problems = failure.details.get("validation_errors") or [
        {"assertion": rule["id"], "severity": rule["severity"], "message": rule["message"] or rule["expression"]}
        for rule in failure.details["assertions"]
    ]
    summary = f"does not fit {stype.id} under {profile.name} ({failure.code})"
    return Result(document.name, False, summary, problems, failure.code, metrics)


def _check_registry(root: str, registry: Registry) -> Iterator[Result]:
    """Yields each fault, then a summary. Examples must pass, and negatives must fail."""
    counts, faults = {"examples": 0, "negative": 0}, 0
    for stype in registry.stypes.values():
        for mistake in stype.assertions.mistakes() if stype.assertions else ():
            faults += 1
            yield Result(str(stype.folder / "assertions.json"), False, mistake)
        for kind in counts:
            for path in visible_files(stype.folder / kind, "*.json"):
                counts[kind] += 1
                if fault := _check_sample(path, stype, registry.profiles[DEFAULT_PROFILE], kind == "examples"):
                    faults += 1
                    yield fault
    totals = f"STypes: {len(registry.stypes)}, examples: {counts['examples']}, negatives: {counts['negative']}"
    yield Result(root, not faults, f"{totals}, faults: {faults}")


def _check_sample(path: Path, stype: SType, profile: Profile, must_pass: bool) -> Result | None:
    try:
        result = _check(read_document(str(path)), stype, profile)
    except CannotRun as error:
        return Result(str(path), False, error.message) if must_pass else None
    if result.ok == must_pass:
        return None
    return result if must_pass else Result(str(path), False, f"is a negative, but fits {stype.id}")


def _show(result: Result) -> None:
    mark = click.style("ok  ", fg="green") if result.ok else click.style("FAIL", fg="red", bold=True)
    said = result.summary if result.summary.startswith(result.subject) else f"{result.subject}: {result.summary}"
    click.echo(f"{mark} {printable(said)}")
    for problem in result.problems:
        place = f"{problem['assertion']} ({problem['severity']})" if "assertion" in problem else problem["path"] or "/"
        click.echo(f"       {click.style(printable(place), bold=True)}: {printable(problem['message'])}")
