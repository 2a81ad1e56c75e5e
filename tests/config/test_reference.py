"""docs/configuration.md is true to the code."""

import re
import tomllib

import pytest
from msgspec import convert, inspect, json

from dragoman.config.load import FLAGS
from dragoman.config.settings import Settings
from tests.harness import ROOT

PAGE = (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
SECTIONS = {
    "Settings": "Top level",
    "AgentSettings": "`[agents.NAME]`",
    "InstanceSettings": "A table in `url`",
    "OAuthClient": "`[agents.NAME.oauth]`",
    "AgentTls": "`[agents.NAME.tls]`",
    "CallerSettings": "`[callers.NAME]` and `[other_callers]`",
    "JwtIssuer": "`[[jwt]]`",
    "ListenerTls": "`[tls]`",
    "Limits": "`[limits]`",
    "Push": "`[push]`",
    "SecretSource": "Secrets",
}


def tables(kind):
    """Every kind of table within `kind`."""
    match kind:
        case inspect.StructType():
            return {kind.cls.__name__: kind} | tables(inspect.UnionType(tuple(field.type for field in kind.fields)))
        case inspect.UnionType():
            return {name: table for option in kind.types for name, table in tables(option).items()}
        case inspect.DictType(value_type=item) | inspect.VarTupleType(item_type=item):
            return tables(item)
    return {}


def true_default(field):
    if field.required:
        return "required"
    is_unset = field.default in (None, (), inspect.NODEFAULT) or isinstance(field.type, inspect.StructType)
    return "" if is_unset else json.decode(json.encode(field.default))


TABLES = tables(inspect.type_info(Settings))


@pytest.mark.parametrize("name", TABLES)
def test_every_setting_is_listed_with_its_default(name):
    section = PAGE.partition(f"# {SECTIONS[name]}\n")[2].partition("\n#")[0]
    listed = {
        key: tomllib.loads(f"value = {cell.split('`')[1]}")["value"] if "`" in cell else cell.strip()
        for key, cell in re.findall(r"^\| `(\w+)` \|([^|]*)\|", section, re.MULTILINE)
    }
    assert listed == {field.name: true_default(field) for field in TABLES[name].fields}


@pytest.mark.parametrize("key", [*FLAGS, "config"])
def test_every_flag_is_listed_with_its_variable(key):
    assert re.search(rf"^\| `--{key.replace('_', '-')} .*\| `DRAGOMAN_{key.upper()}` \|", PAGE, re.MULTILINE)


@pytest.mark.parametrize("page", ["configuration.md", "operating.md"])
def test_the_examples_are_valid(page):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    assert all(convert(tomllib.loads(example), Settings).agents for example in examples)
