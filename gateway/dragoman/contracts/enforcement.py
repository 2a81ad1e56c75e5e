"""Holds each agent's input and output to its contract."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from dragoman.config.settings import AgentSettings, Settings
from dragoman.contracts import declared
from dragoman.contracts.measure import Measurement, measure
from dragoman.contracts.profiles import DEFAULT_PROFILE, INSTRUCTION_COMPLIANCE, SCHEMA_FIDELITY, Profile
from dragoman.contracts.registry import Registry, read_registry
from dragoman.errors import ConfigError, GatewayError, refusal
from dragoman.v1 import ir_pb2 as ir

_MOST_STYPES = 8  # each costs a pass over the payload


class Verdict(NamedTuple):
    report: ir.QomReport | None  # may be shared: copy it, never change it
    error: GatewayError | None  # only in production mode


class _Finding(NamedTuple):
    stype: str
    measurement: Measurement


class Contracts:
    """The registry, and the checks made with it. Safe to use from several threads."""

    def __init__(self, settings: Settings) -> None:
        self.registry = read_registry(Path(settings.registry).expanduser()) if settings.registry else Registry()
        self.stypes = list(self.registry.stypes)
        self.profiles = self.registry.usable_profiles
        for name, agent in settings.agents.items():
            self._check_settings(f"agents.{name}", agent)

    def describe(self, agent: AgentSettings) -> ir.Contract | None:
        """The agent's contract, for its cards and manifests."""
        if not (agent.input or agent.output or agent.profile):
            return None
        contract = ir.Contract(profile=agent.profile or DEFAULT_PROFILE, enforced=agent.mode == "production")
        if agent.input:
            contract.input = declared.plain_stype(agent.input)
            contract.input_schema = self.registry.stypes[contract.input].schema
        if agent.output:
            contract.output = declared.plain_stype(agent.output)
            contract.output_schema = self.registry.stypes[contract.output].schema
        return contract

    def holds_output(self, agent: AgentSettings) -> bool:
        """Whether the agent's output must be kept from its caller until it has passed."""
        return bool(agent.output) and agent.mode == "production"

    def profile_for(self, agent: AgentSettings, asked_name: str) -> Profile:
        """The stricter of the agent's profile and the one that a caller asks for."""
        configured = self.registry.profiles[agent.profile or DEFAULT_PROFILE]
        asked = self.registry.profiles.get(asked_name)
        if asked and not asked.unmeasured and asked.least_compliance >= configured.least_compliance:
            return asked
        return configured

    def check_input(
        self, agent: AgentSettings, declaration: ir.Declaration, parts: Sequence[ir.Part]
    ) -> Verdict | None:
        """Checks an opening message. What the caller declares adds to the agent's contract, and never weakens it."""
        names = [agent.input, declaration.stype, *declared.stypes_of_parts(parts)]
        asked_profile, declared_hash = declaration.profile, declaration.sem_hash
        if not (any(names) or asked_profile or declared_hash):
            return None
        stypes = list({declared.plain_stype(name): None for name in names if name})
        if len(stypes) > _MOST_STYPES:
            return Verdict(None, refusal("invalid_request", f"A message may declare {_MOST_STYPES} STypes at most."))
        profile = self.profile_for(agent, asked_profile)
        findings = []
        if declared_hash and (error := declared.hash_mismatch(declared_hash, parts)):
            findings.append(_unmeasured("", error))
        if asked_profile and (error := declared.unusable_profile(self.registry, asked_profile)):
            findings.append(_unmeasured("", error))
        for stype in stypes:
            findings.append(self._find("input", stype, profile, parts))
        if not findings and not (asked_profile and agent.output):  # the report hands the profile on to the output
            return None
        return _verdict(agent, "input", profile, findings)

    def check_output(
        self, agent: AgentSettings, parts: Sequence[ir.Part], report_so_far: ir.QomReport | None
    ) -> Verdict | None:
        """Checks a completed task's output, and adds to the report on its input."""
        if not agent.output:
            return None
        profile = self.profile_for(agent, report_so_far.profile if report_so_far else "")
        finding = self._find("output", declared.plain_stype(agent.output), profile, parts)
        report, error = _verdict(agent, "output", profile, [finding])
        if report and report_so_far and report_so_far.checks:
            meets_profile = report.meets_profile and report_so_far.meets_profile
            checks = [*report_so_far.checks, *report.checks]
            report = ir.QomReport(meets_profile=meets_profile, profile=profile.name, checks=checks)
        return Verdict(report, error)

    def check_reply(self, agent: AgentSettings, stype: str, parts: Sequence[ir.Part]) -> GatewayError | None:
        """How a reply breaks the SType that its agent gave it, if the registry has that SType."""
        if (known := self.registry.stypes.get(declared.plain_stype(stype))) is None:
            return None
        return measure("output", known, self.profile_for(agent, ""), parts).failure

    def _find(self, subject: str, name: str, profile: Profile, parts: Sequence[ir.Part]) -> _Finding:
        if stype := self.registry.stypes.get(name):
            return _Finding(name, measure(subject, stype, profile, parts))
        error = declared.unknown_stype(self.registry, name)
        return _unmeasured(error.details["stype"], error)

    def _check_settings(self, key: str, agent: AgentSettings) -> None:
        for setting, name in (("input", agent.input), ("output", agent.output)):
            if name is not None:
                if (stype := self.registry.stypes.get(declared.plain_stype(name))) is None:
                    raise ConfigError(f"{key}.{setting}: {self.registry.why_unknown(name)}")
                stype.compile_assertions()
        if mistake := self.registry.why_unusable(agent.profile or DEFAULT_PROFILE):
            raise ConfigError(f"{key}.profile: {mistake}")


def _unmeasured(stype: str, failure: GatewayError) -> _Finding:
    return _Finding(stype, Measurement(None, None, failure))


def _verdict(agent: AgentSettings, subject: str, profile: Profile, findings: list[_Finding]) -> Verdict:
    for finding in findings:
        if failure := finding.measurement.failure:
            report = _report(subject, profile.name, *findings)
            return Verdict(report, failure if agent.mode == "production" else None)
    return Verdict(_passing_report(subject, profile.name, *findings), None)


def _report(subject: str, profile: str, *findings: _Finding) -> ir.QomReport:
    report = ir.QomReport(meets_profile=True, profile=profile)
    for stype, (fidelity, compliance, failure) in findings:
        check = report.checks.add(subject=subject, stype=stype)
        if fidelity is not None:
            check.metrics[SCHEMA_FIDELITY] = fidelity
        if compliance is not None:
            check.metrics[INSTRUCTION_COMPLIANCE] = compliance
        if failure:
            check.failures.append(failure.to_ir())
            report.meets_profile = False
    return report


_passing_report = lru_cache(maxsize=1024)(_report)
