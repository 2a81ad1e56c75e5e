"""A card's security schemes and requirements, brought into A2A 1.0's form."""

from typing import Any

from dragoman_adapters.wire import json

Object = dict[str, Any]

_WRAPPERS = {
    "apikey": "apiKeySecurityScheme",
    "http": "httpAuthSecurityScheme",
    "oauth2": "oauth2SecurityScheme",
    "openidconnect": "openIdConnectSecurityScheme",
    "mutualtls": "mtlsSecurityScheme",
}
_BEARER = {"httpAuthSecurityScheme": {"scheme": "bearer"}}


def read_schemes(schemes: dict[str, Object] | None, private_origins: tuple[str, ...]) -> bytes:
    """A scheme that fetches its tokens from the agent's own address is shown as what it comes to: a bearer token."""
    shown = {
        name: _BEARER if _points_at(scheme, private_origins) else _scheme(scheme)
        for name, scheme in (schemes or {}).items()
    }
    return json.encode(shown) if shown else b""


def read_requirements(requirements: list[Object] | None) -> bytes:
    return json.encode([_requirement(each) for each in requirements]) if requirements else b""


def _points_at(fields: Object, origins: tuple[str, ...]) -> bool:
    return any(
        _points_at(value, origins)
        if isinstance(value, dict)
        else key.endswith("Url") and f"{value}/".lower().startswith(origins)
        for key, value in fields.items()
    )


def _scheme(scheme: Object) -> Object:
    if wrapped := {key: scheme[key] for key in _WRAPPERS.values() if isinstance(scheme.get(key), dict)}:
        return wrapped
    wrapper = _WRAPPERS.get(str(scheme.get("type")).lower())
    if wrapper is None:
        return scheme
    fields = {"location" if key == "in" else key: value for key, value in scheme.items() if value is not None}
    del fields["type"]
    return {wrapper: fields}


def _requirement(requirement: Object) -> Object:
    """0.3 maps each scheme's name to its scopes; protobuf wraps both the map and the lists."""
    schemes = requirement["schemes"] if isinstance(requirement.get("schemes"), dict) else requirement
    return {"schemes": {name: {"list": _scopes(scopes)} for name, scopes in schemes.items()}}


def _scopes(scopes: object) -> list[str]:
    scopes = scopes.get("list") if isinstance(scopes, dict) else scopes
    return [scope for scope in scopes if isinstance(scope, str)] if isinstance(scopes, list) else []
