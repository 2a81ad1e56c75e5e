"""An SType's assertions: rules in CEL that a schema cannot express."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from msgspec import Struct

from dragoman.contracts.mentions import Mentions

if TYPE_CHECKING:
    import cel

logging.getLogger("cel").setLevel(logging.CRITICAL)  # it logs failed evaluations, which may quote a payload

# A string literal, raw or not, or else a call of `matches`.
_LITERAL_OR_MATCHES = re.compile(
    r"""(\b[rR](\"""|'''|"|').*?\2|(\"""|'''|"|')(?:\\.|[^\\])*?\3)|\bmatches(?=\s*\()""", re.DOTALL
)


class Rule(Struct, frozen=True):
    id: str
    expression: str
    message: str = ""
    severity: Literal["error", "warning", "info"] = "error"


class RuleFile(Struct):
    assertions: list[Rule]
    fail_fast: bool = False


class Compliance(NamedTuple):
    score: float  # the share of the rules that held
    broken: list[Rule]


class Assertions:
    """The rules of one SType. CEL is slow to import, so they are compiled when first needed."""

    def __init__(self, stype: str, file: RuleFile) -> None:
        self.rules = file.assertions
        self._stype = stype
        self._fail_fast = file.fail_fast
        self._mentions = Mentions(rule.expression for rule in self.rules)
        self._functions = (
            {"cachedMatches": _matches} if any("matches" in rule.expression for rule in self.rules) else {}
        )

    def mistakes(self) -> list[str]:
        """Why some of the rules do not compile."""
        return [
            f'assertion "{rule.id}" is not valid CEL: {program}'
            for rule, program in self._programs
            if isinstance(program, ValueError)
        ]

    def evaluate(self, payload: Any) -> Compliance:
        payload = self._mentions.narrow(payload)
        # The rules share one context, and threads never do.
        context = self._new_context({"payload": payload, "stype": self._stype, "metadata": {}}, self._functions)
        held, broken = 0, []
        for rule, program in self._programs:
            if isinstance(program, ValueError):
                broken.append(_undecided(rule, "it is not valid CEL"))
                continue
            try:
                holds = program.execute(context)
            except Exception as error:  # its text may quote the payload, so only its kind is passed on
                cause = "a field is missing" if isinstance(error, KeyError) else type(error).__name__
                broken.append(_undecided(rule, cause))
                continue
            if holds:
                held += 1
                continue
            broken.append(rule)
            if self._fail_fast and rule.severity == "error":
                break
        return Compliance(held / len(self.rules), broken)

    @cached_property
    def _programs(self) -> list[tuple[Rule, cel.Program | ValueError]]:
        return [(rule, _compile(rule.expression)) for rule in self.rules]

    @cached_property
    def _new_context(self) -> type[cel.Context]:
        import cel

        return cel.Context


def _compile(expression: str) -> cel.Program | ValueError:
    import cel

    try:
        cel.compile(expression)  # as written, so that an error quotes the author's text
        return cel.compile(_LITERAL_OR_MATCHES.sub(lambda found: found[1] or "cachedMatches", expression))
    except ValueError as error:
        return error


def _matches(text: object, pattern: object) -> bool:
    """Stands in for CEL's `matches`, which spends 100 µs compiling its pattern at every call."""
    if not (isinstance(text, str) and isinstance(pattern, str)):
        raise TypeError("matches takes two strings")
    return _matcher(pattern)(text)


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> Callable[[str], bool]:
    import jsonschema_rs

    # The same linear-time engine as CEL's. Python's own can take quadratic time, or worse.
    options = jsonschema_rs.RegexOptions(syntax="engine")
    return jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=options).is_valid


def _undecided(rule: Rule, cause: str) -> Rule:
    """A rule that cannot be evaluated is an error, whatever its severity."""
    return Rule(rule.id, rule.expression, f"{rule.message} (the rule could not be evaluated: {cause})".lstrip())
