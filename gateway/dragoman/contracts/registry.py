"""A registry in MPL's layout, read once. Nothing is ever fetched, and no path is built from a caller's text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Never

import msgspec

from dragoman.contracts.assertions import Assertions, RuleFile
from dragoman.contracts.profiles import STANDARD_PROFILES, Profile
from dragoman.errors import ConfigError

if TYPE_CHECKING:
    import jsonschema_rs

URN_PREFIX = "urn:stype:"
STYPE_ID = re.compile(r"(?:[\w-]+\.){3,12}v\d{1,3}")

_DRAFT_7 = "http://json-schema.org/draft-07/schema#"


@dataclass(frozen=True, slots=True)
class SType:
    id: str
    folder: Path
    validator: jsonschema_rs.Validator
    schema: bytes  # stands alone: the STypes that it refers to are embedded
    assertions: Assertions | None

    def compile_assertions(self) -> None:
        if self.assertions and (mistakes := self.assertions.mistakes()):
            raise ConfigError(f"{self.folder / 'assertions.json'}: {mistakes[0]}")


@dataclass(frozen=True, slots=True)
class Registry:
    stypes: dict[str, SType] = field(default_factory=dict)
    profiles: dict[str, Profile] = field(default_factory=lambda: {each.name: each for each in STANDARD_PROFILES})

    @property
    def usable_profiles(self) -> list[str]:
        return [name for name, profile in self.profiles.items() if not profile.unmeasured]

    def why_unknown(self, stype: str) -> str:
        """Says that there is no such SType, and what would fit."""
        if not self.stypes:
            return f'The SType "{stype}" is unknown, because no registry of STypes is set (--registry).'
        near = get_close_matches(stype, self.stypes, n=1, cutoff=0.8)
        return f'The SType "{stype}" is not in the registry.' + (f' Did you mean "{near[0]}"?' if near else "")

    def why_unusable(self, name: str) -> str:
        """Why no payload can be held to this profile; empty if one can."""
        profile = self.profiles.get(name)
        if profile and not profile.unmeasured:
            return ""
        cause = f"needs {', '.join(profile.unmeasured)}, which is not measured" if profile else "is unknown"
        return f'The profile "{name}" {cause}; use {" or ".join(self.usable_profiles)}.'


class _Threshold(msgspec.Struct):
    min: Annotated[float, msgspec.Meta(ge=0, le=1)]


class _ProfileFile(msgspec.Struct):
    metrics: dict[str, _Threshold]
    name: str = ""


def read_registry(root: Path) -> Registry:
    """Raises `ConfigError`, naming the file at fault."""
    if not (root / "stypes").is_dir():
        lack = "has no stypes/ folder" if root.is_dir() else "is not a folder"
        raise ConfigError(f"registry: {root} {lack}; a registry holds stypes/NAMESPACE/DOMAIN/NAME/v1/schema.json")
    registry = Registry(_read_stypes(root / "stypes"))
    for path in visible_files(root / "profiles", "*.json"):
        with _blaming(path):
            file = msgspec.convert(_read_json(path), _ProfileFile)
        name = file.name or path.stem
        registry.profiles[name] = Profile(name, {metric: least.min for metric, least in file.metrics.items()})
    return registry


def _read_stypes(root: Path) -> dict[str, SType]:
    import jsonschema_rs

    paths = _schema_paths(root)
    schemas = {URN_PREFIX + stype: _read_schema(path, stype) for stype, path in paths.items()}

    def retrieve(uri: str) -> Any:
        if uri not in schemas:
            raise LookupError("it is not in the registry, and nothing is fetched")
        return schemas[uri]

    stypes = {}
    for stype, path in paths.items():
        with _blaming(path):
            schema = schemas[URN_PREFIX + stype]
            # The mask keeps a payload's values out of errors, so out of logs, and held-back output from its caller.
            validator = jsonschema_rs.validator_for(schema, validate_formats=True, retriever=retrieve, mask="the value")
            bundled = jsonschema_rs.bundle(schema, retriever=retrieve)
        standalone = msgspec.json.encode(schema if bundled == schema else bundled)  # bundling loses the author's order
        stypes[stype] = SType(stype, path.parent, validator, standalone, _read_assertions(path.parent, stype))
    return stypes


def _schema_paths(root: Path) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for path in visible_files(root, "**/schema.json"):
        if path.parent.name in ("examples", "negative"):
            continue
        stype = ".".join(path.parent.relative_to(root).parts)
        if not STYPE_ID.fullmatch(stype):
            raise ConfigError(f"{path}: a schema belongs in stypes/NAMESPACE/DOMAIN/NAME/v1/, or v2/ and so on")
        if paths.setdefault(stype, path) != path:
            raise ConfigError(f"{path}: {stype} is also defined by {paths[stype]}")
    return paths


def _read_schema(path: Path, stype: str) -> dict[str, Any]:
    import jsonschema_rs

    with _blaming(path):
        schema = _read_json(path)
        if not isinstance(schema, dict):
            raise ValueError("a schema must be a JSON object")
        schema = {"$schema": _DRAFT_7, "$id": URN_PREFIX + stype, **schema}  # MPL reads schemas as Draft 7
        jsonschema_rs.meta.validate(schema)
    return schema


def _read_assertions(folder: Path, stype: str) -> Assertions | None:
    path = folder / "assertions.json"
    if not path.exists():
        return None
    with _blaming(path):
        file = msgspec.convert(_read_json(path), RuleFile)
    return Assertions(stype, file) if file.assertions else None


def visible_files(root: Path, pattern: str) -> list[Path]:
    """Leaves out what editors, macOS and Kubernetes put beside the real files."""
    return sorted(
        path for path in root.glob(pattern) if not any(part.startswith(".") for part in path.relative_to(root).parts)
    )


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes(), parse_constant=_refuse_constant)


def _refuse_constant(name: str) -> Never:
    raise ValueError(f"{name} is not JSON")


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    from jsonschema_rs import ReferencingError

    try:
        yield
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}:{error.lineno}:{error.colno}: not valid JSON: {error.msg}") from error
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError, ReferencingError) as error:
        where = "".join(f"/{step}" for step in getattr(error, "instance_path", ()))
        raise ConfigError(f"{path}: {where + ': ' if where else ''}{getattr(error, 'message', error)}") from error
