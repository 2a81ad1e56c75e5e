"""Quality profiles: the least that a payload may score on each metric."""

from dataclasses import dataclass
from functools import cached_property

SCHEMA_FIDELITY = "schema_fidelity"
INSTRUCTION_COMPLIANCE = "instruction_compliance"


@dataclass(frozen=True)
class Profile:
    name: str
    minimums: dict[str, float]

    @cached_property
    def least_compliance(self) -> float:
        return self.minimums.get(INSTRUCTION_COMPLIANCE, 0.0)

    @cached_property
    def unmeasured(self) -> list[str]:
        """The metrics that it needs and the gateway cannot score. Such a profile is never met."""
        return [metric for metric in self.minimums if metric not in (SCHEMA_FIDELITY, INSTRUCTION_COMPLIANCE)]


DEFAULT_PROFILE = "qom-basic"

STANDARD_PROFILES = (
    Profile(DEFAULT_PROFILE, {SCHEMA_FIDELITY: 1.0}),
    Profile("qom-strict-argcheck", {SCHEMA_FIDELITY: 1.0, INSTRUCTION_COMPLIANCE: 0.97}),
    Profile("qom-outcome", {SCHEMA_FIDELITY: 1.0, "tool_outcome_correctness": 0.9}),
    Profile(
        "qom-comprehensive",
        {
            SCHEMA_FIDELITY: 1.0,
            INSTRUCTION_COMPLIANCE: 0.95,
            "groundedness": 0.8,
            "determinism_jitter": 0.9,
            "ontology_adherence": 0.95,
            "tool_outcome_correctness": 0.9,
        },
    ),
)
