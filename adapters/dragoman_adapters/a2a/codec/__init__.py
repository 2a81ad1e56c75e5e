"""A2A's JSON forms to and from the IR, without I/O."""

from dragoman_adapters.a2a.codec.dialects import Dialect, dialect_for

__all__ = ["Dialect", "dialect_for"]
