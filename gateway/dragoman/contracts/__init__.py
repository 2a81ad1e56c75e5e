"""MPL's contracts, on every route: typed payloads, assertions, quality profiles and declared hashes."""

from dragoman.contracts.declared import hash_mismatch, plain_stype
from dragoman.contracts.enforcement import Contracts, Verdict

__all__ = ["Contracts", "Verdict", "hash_mismatch", "plain_stype"]
