"""The parts of a payload that CEL rules can see. Handing values to CEL costs more than the rules do.

Only plain forms narrow the payload. Any other mention takes its value whole, so a verdict never changes.
"""

import re
from collections.abc import Iterable
from typing import Any

# What follows a name: the member that it selects, unless it takes the value whole.
_SELECTION = r"(?:\.(\w+)\b(?!\s*\())?"
_PAYLOAD = re.compile(r"(\bsize\()?\bpayload\b" + _SELECTION)
# The start of a macro with one variable, out of which no item can escape.
_TEST_OF_ITEMS = re.compile(r"\.(?:all|exists|exists_one)\(\s*(\w+)\s*,(?!\s*\w+\s*,)")

Fields = frozenset[str]
_WHOLE = ""  # among members or fields: the value is used as it is


class Mentions:
    def __init__(self, expressions: Iterable[str]) -> None:
        self._members: dict[str, Fields] = {}  # with the fields of their items, should they be lists
        for expression in expressions:
            if "//" in expression:  # a comment could hide a call's bracket, or a second variable
                self._members[_WHOLE] = frozenset()
            for mention in _PAYLOAD.finditer(expression):
                member, rest = mention[2] or _WHOLE, expression[mention.end() :]
                fields = _fields_of_items(rest, counted=bool(mention[1]))
                self._members[member] = self._members.get(member, frozenset()).union(fields)

    def narrow(self, payload: Any) -> Any:
        if _WHOLE in self._members or type(payload) is not dict:
            return payload
        narrowed = {}
        for member, fields in self._members.items():
            if member in payload:
                value = payload[member]
                if type(value) is list and _WHOLE not in fields:
                    value = [_only(fields, item) for item in value]
                narrowed[member] = value
        return narrowed


def _fields_of_items(rest: str, counted: bool) -> Iterable[str]:
    """`rest` is the expression after a member."""
    if rest.startswith(".size()") or (counted and rest.startswith(")")):
        return ()
    if test := _TEST_OF_ITEMS.match(rest):
        return re.findall(rf"\b{test[1]}\b{_SELECTION}", rest[test.end() :])
    return (_WHOLE,)


def _only(fields: Fields, item: Any) -> Any:
    return {field: item[field] for field in fields if field in item} if type(item) is dict else item
