"""Says which key of a configuration is wrong, and what would fit."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from msgspec import inspect

from dragoman.config.settings import Settings

_PYTHON_TYPES: dict[type, tuple[type, ...]] = {
    inspect.StructType: (dict,),
    inspect.DictType: (dict,),
    inspect.VarTupleType: (list, tuple),
    inspect.StrType: (str,),
    inspect.LiteralType: (str,),
    inspect.BoolType: (bool,),
    inspect.NoneType: (type(None),),
    inspect.IntType: (int,),
    inspect.FloatType: (int, float),
}
_MOST = 2**63  # TOML's own bound, which Python's parser does not hold; this also refuses `inf`


def explain(values: dict[str, Any]) -> str | None:
    return _mistake(values, inspect.type_info(Settings), "")


def _mistake(value: Any, expected: inspect.Type, key: str) -> str | None:
    options = expected.types if isinstance(expected, inspect.UnionType) else (expected,)
    match next((option for option in options if type(value) in _PYTHON_TYPES.get(type(option), ())), None):
        case inspect.StructType(fields=fields):
            return _table_mistake(value, fields, key)
        case inspect.DictType(value_type=item_type):
            items = [(f"{key}.{name}", item) for name, item in value.items()]
        case inspect.VarTupleType(item_type=item_type):
            items = [(f"{key}[{position}]", item) for position, item in enumerate(value)]
        case option if option is not None and _in_range(value, option):
            return None
        case _:
            # A string is shown only where it is one of a few words: it might be a secret in the wrong place.
            choice = any(isinstance(option, inspect.LiteralType) for option in options)
            found = _show(value) if choice or isinstance(value, int | float) else _KINDS.get(type(value), "this value")
            fits = " or ".join(_describe(option) for option in options if not isinstance(option, inspect.NoneType))
            return f"{key}: {found} does not fit. Use {fits}."
    return next(filter(None, (_mistake(item, item_type, place) for place, item in items)), None)


_KINDS: dict[type, str] = {str: "a string", dict: "a table", list: "a list"}


def _show(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else repr(value)


def _table_mistake(table: dict[str, Any], fields: tuple[inspect.Field, ...], key: str) -> str | None:
    prefix, known = f"{key}." if key else "", {field.name: field for field in fields}
    for name, value in table.items():
        if name not in known:
            hint = _hint(name, known)
            return f"{prefix}{name}: there is no such setting. {hint}The settings here are: {', '.join(sorted(known))}."
        if mistake := _mistake(value, known[name].type, prefix + name):
            return mistake
    missing = next((field for field in fields if field.required and field.name not in table), None)
    return f"{prefix}{missing.name}: this setting is missing. Give {_describe(missing.type)}." if missing else None


def _hint(name: str, known: Iterable[str]) -> str:
    if name in Settings.__struct_fields__:
        return "It belongs at the top of the file, above the first [table]. "
    close = get_close_matches(name.lower().replace("-", "_"), known, n=1)
    return f"Did you mean {close[0]!r}? " if close else ""


def _in_range(value: Any, expected: inspect.Type) -> bool:
    match expected:
        case inspect.LiteralType(values=values):
            return value in values
        case inspect.IntType(gt=above, ge=least) | inspect.FloatType(gt=above, ge=least):
            return bool((above is None or value > above) and (least is None or value >= least) and value < _MOST)
    return True


def _describe(expected: inspect.Type) -> str:
    match expected:
        case inspect.UnionType(types=options):
            return _describe(options[0])
        case inspect.LiteralType(values=values):
            return " or ".join(f'"{value}"' for value in values)
        case inspect.StructType(fields=fields):
            names = [field.name for field in fields if field.required] or [field.name for field in fields[:4]]
            return f"a table with keys such as {', '.join(names)}"
        case inspect.IntType(gt=above, ge=least) | inspect.FloatType(gt=above, ge=least):
            kind = "a whole number" if isinstance(expected, inspect.IntType) else "a number"
            return f"{kind} above {above}" if above is not None else f"{kind} from {least} up"
        case inspect.VarTupleType(item_type=inspect.StructType()):
            return "a list of tables, each under a heading in [[double brackets]]"
    return {inspect.DictType: "a table", inspect.VarTupleType: "a list", inspect.BoolType: "true or false"}.get(
        type(expected), "a string"
    )
