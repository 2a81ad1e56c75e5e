"""The security schemes of a card. The IR holds them in 1.0's form."""

from typing import Any

from dragoman.config.settings import Settings

Json = dict[str, Any]

_OPENAPI_TYPES = {
    "apiKeySecurityScheme": "apiKey",
    "httpAuthSecurityScheme": "http",
    "oauth2SecurityScheme": "oauth2",
    "openIdConnectSecurityScheme": "openIdConnect",
    "mtlsSecurityScheme": "mutualTLS",
}


def gateway_schemes(settings: Settings) -> Json:
    """How callers prove who they are to the gateway; empty if it leaves that to the agent."""
    callers = settings.callers.values()
    schemes: Json = {}
    if settings.jwt or any(caller.api_key_hashes or not caller.certificate_name for caller in callers):
        schemes["bearer"] = {"httpAuthSecurityScheme": {"scheme": "bearer"}}
    if any(caller.certificate_name for caller in callers):
        schemes["certificate"] = {"mtlsSecurityScheme": {}}
    return schemes


def any_of(schemes: Json) -> list[Json]:
    return [{"schemes": {name: {"list": []}}} for name in schemes]


def in_both_forms(schemes: Json) -> Json:
    """Both versions read the same key, so each scheme gets 0.3's fields beside 1.0's wrapper.

    A scheme that 0.3 has no type for is left out, since its clients would refuse the whole card.
    """
    return {
        name: {**_v03_scheme(wrapper, body), wrapper: body}
        for name, scheme in schemes.items()
        for wrapper, body in _object(scheme).items()
        if wrapper in _OPENAPI_TYPES and isinstance(body, dict)
    }


def _v03_scheme(wrapper: str, body: Json) -> Json:
    scheme = {"type": _OPENAPI_TYPES[wrapper], **body}
    if "location" in scheme:
        scheme["in"] = scheme.pop("location")
    if scheme["type"] == "oauth2":  # ProtoJSON leaves out an empty `scopes`, which 0.3 requires
        scheme["flows"] = {kind: {"scopes": {}, **_object(flow)} for kind, flow in _object(body.get("flows")).items()}
    return scheme


def v03_requirements(requirements: list[Any]) -> list[Json]:
    return [
        {name: _object(scopes).get("list", []) for name, scopes in _object(_object(requirement).get("schemes")).items()}
        for requirement in requirements
    ]


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}
