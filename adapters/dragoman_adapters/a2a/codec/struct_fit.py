"""What becomes of JSON in a `google.protobuf.Struct`, which is how A2A's gRPC binding holds it."""

import json
import math
from decimal import Decimal
from enum import IntEnum

_MAX_DEPTH = 28  # protobuf parses 100 levels of messages, and an object takes three


class Fit(IntEnum):
    EXACT = 0
    REORDERED = 1  # a Struct has no order; its keys are read back sorted
    ROUNDED = 2  # every number becomes a double
    UNFIT = 3


class _Members(list[tuple[str, object]]):
    pass


def fit(text: bytes) -> Fit:
    try:
        return _fit(json.loads(text, parse_int=_fit_integer, parse_float=_fit_float, object_pairs_hook=_Members), 0)
    except (RecursionError, ArithmeticError):
        return Fit.UNFIT


def same_in_struct(one: bytes, other: bytes) -> bool:
    try:
        return bool(json.loads(one, parse_int=float) == json.loads(other, parse_int=float))
    except RecursionError:
        return False


def _fit_integer(digits: str) -> Fit:
    return Fit.ROUNDED if math.isfinite(float(digits)) else Fit.UNFIT


def _fit_float(digits: str) -> Fit:
    return Fit.EXACT if Decimal(repr(float(digits))) == Decimal(digits) else _fit_integer(digits)


def _fit(value: object, depth: int) -> Fit:
    if isinstance(value, Fit):
        return value
    if not isinstance(value, list):
        return Fit.EXACT
    if depth == _MAX_DEPTH:
        return Fit.UNFIT
    worst = Fit.EXACT
    if isinstance(value, _Members):
        keys = [key for key, _ in value]
        worst = Fit.EXACT if keys == sorted(set(keys)) else Fit.REORDERED
        value = [member for _, member in value]
    return max([worst, *(_fit(item, depth + 1) for item in value)])
