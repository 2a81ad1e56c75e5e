"""Certificates: the listener's own, and the names in a client's."""

import ssl
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any

from dragoman.config.settings import AgentTls, ListenerTls
from dragoman.errors import ConfigError


def server_context(tls: ListenerTls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _load_pair(context, "tls", tls.cert, tls.key)
    if tls.client_ca:
        _load_authority(context, "tls.client_ca", tls.client_ca)
        context.verify_mode = ssl.CERT_OPTIONAL  # probes and cards need none, and the door refuses the rest
    return context


def check_agent_tls(key: str, tls: AgentTls) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if tls.ca:
        _load_authority(context, f"{key}.ca", tls.ca)
    if tls.cert:
        _load_pair(context, key, tls.cert, tls.key)
    elif tls.key:
        raise ConfigError(f"{key}.key is set without a certificate. Set {key}.cert too.")


def certificate_names(certificate: Mapping[str, Any] | None) -> list[str]:
    """The alternative names and the common name of a certificate that the handshake verified."""
    if not certificate:
        return []
    alternatives = certificate.get("subjectAltName", ())
    names = [name for kind, name in alternatives if kind in ("DNS", "URI", "email")]
    names += [str(ip_address(name)) for kind, name in alternatives if kind == "IP Address"]  # as gRPC spells them
    return names + [name for part in certificate["subject"] for kind, name in part if kind == "commonName"]


def _load_pair(context: ssl.SSLContext, key: str, cert_file: str, key_file: str | None) -> None:
    try:
        context.load_cert_chain(cert_file, key_file, password="")  # without one, OpenSSL would ask the terminal
    except OSError as error:
        raise ConfigError(
            f"{key}.cert and {key}.key: {cert_file} and {key_file or 'the key in it'} cannot be used "
            f"({error.strerror}). Give a PEM certificate and its own key, without a passphrase."
        ) from None


def _load_authority(context: ssl.SSLContext, key: str, path: str) -> None:
    try:
        context.load_verify_locations(path)
    except OSError as error:
        raise ConfigError(
            f"{key}: {path} cannot be used ({error.strerror}). Give a file of PEM certificates."
        ) from None
