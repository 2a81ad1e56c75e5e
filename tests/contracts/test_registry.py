import json
import subprocess
import sys

import jsonschema
import pytest

from dragoman.config.settings import AgentSettings, Settings
from dragoman.contracts import Contracts
from dragoman.errors import ConfigError
from dragoman.v1 import ir_pb2 as ir
from tests.contracts.registries import GOOD_ORDER, LINE, NOTE, ORDER, samples, write_registry

ORDER_FOLDER = "stypes/shop/sales/Order/v1"


def load(registry, **contract):
    return Contracts(Settings(registry=registry, agents={"shop": AgentSettings(url="x", **contract)}))


def error_of(contracts, stype, payload):
    parts = [ir.Part(data=json.dumps(payload).encode())]
    return contracts.check_input(AgentSettings(url="x", input=stype), ir.Declaration(), parts).error


def test_the_reference_registry(shared):
    registry = shared / "data/mpl/registry"
    contracts = load(str(registry))
    assert len(contracts.stypes) == 25
    assert [error_of(contracts, *sample) for sample in samples(registry, "examples")] == [None] * 8
    assert [error_of(contracts, *sample).code for sample in samples(registry, "negative")] == ["E-SCHEMA-FIDELITY"] * 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    contracts = load(write_registry(tmp_path, {"profiles/._junk.json": "\0"}, encoding, "\r\n"), input=ORDER)
    assert error_of(contracts, ORDER, GOOD_ORDER) is None
    assert error_of(contracts, ORDER, {**GOOD_ORDER, "lines": []}).code == "E-QOM-BREACH"


def test_a_namespace_may_be_one_dotted_folder(tmp_path):
    assert "com.acme.hr.Pay.v2" in load(write_registry(tmp_path, {"stypes/com.acme/hr/Pay/v2/schema.json": {}})).stypes


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        (f"{ORDER_FOLDER}/schema.json", '{\n"type": "object",\n}', ":3:1: not valid JSON"),
        (f"{ORDER_FOLDER}/schema.json", '{"maximum": NaN}', "NaN is not JSON"),
        (f"{ORDER_FOLDER}/schema.json", [], "must be a JSON object"),
        ("stypes/shop/sales/Line/v1/schema.json", {"properties": {"a": {"type": "text"}}}, "/properties/a/type"),
        (f"{ORDER_FOLDER}/schema.json", {"$ref": "urn:stype:no.such.Thing.v1"}, "no.such.Thing.v1"),
        (f"{ORDER_FOLDER}/schema.json", {"$ref": "http://127.0.0.1:1/schema.json"}, "nothing is fetched"),
        (f"{ORDER_FOLDER}/assertions.json", {"assertions": [{"id": "a"}]}, "`expression`"),
        (f"{ORDER_FOLDER}/assertions.json", {"assertions": [{"id": "a", "expression": "1 +"}]}, "not valid CEL"),
        ("stypes/shop/Loose/schema.json", {}, "belongs in"),
        ("stypes/shop.sales/Order/v1/schema.json", {}, "also defined by"),
        ("profiles/mine.json", {"metrics": {"schema_fidelity": {"min": 97}}}, "<= 1"),
    ],
)
def test_a_mistake_names_its_file(tmp_path, file, content, cause):
    with pytest.raises(ConfigError) as caught:
        load(write_registry(tmp_path, {file: content}), input=ORDER)
    assert str(tmp_path / file) in str(caught.value)
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("contract", "message"),
    [
        ({"input": "shop.sales.Ordre.v1"}, f'agents.shop.input: .* Did you mean "{ORDER}"'),
        ({"output": ""}, "agents.shop.output: .* not in the registry"),
        ({"profile": "qom-outcome"}, "agents.shop.profile: .* tool_outcome_correctness, which is not measured"),
        ({"profile": "strict"}, "is unknown; use qom-basic or qom-strict-argcheck"),
    ],
)
def test_a_mistake_in_a_contract_names_its_key(tmp_path, contract, message):
    with pytest.raises(ConfigError, match=message):
        load(write_registry(tmp_path), **contract)


def test_a_contract_needs_a_registry(tmp_path):
    with pytest.raises(ConfigError, match="--registry"):
        load(None, input=ORDER)
    with pytest.raises(ConfigError, match="has no stypes/ folder"):
        load(str(tmp_path))


def test_a_described_schema_stands_alone(tmp_path):
    contracts = load(write_registry(tmp_path))
    contract = contracts.describe(AgentSettings(url="x", input=f"urn:stype:{ORDER}", output=NOTE))
    assert (contract.input, contract.output, contract.profile, contract.enforced) == (ORDER, NOTE, "qom-basic", True)
    other_validator = jsonschema.Draft202012Validator(json.loads(contract.input_schema))
    assert other_validator.is_valid(GOOD_ORDER)
    assert not other_validator.is_valid({**GOOD_ORDER, "lines": [{"item": "tea"}]})
    assert contracts.describe(AgentSettings(url="x")) is None


@pytest.mark.parametrize(("stype", "imported"), [(LINE, False), (ORDER, True)])
def test_cel_is_imported_only_for_a_rule(tmp_path, stype, imported):
    script = f"""
import sys
from dragoman.config.settings import AgentSettings, Settings
from dragoman.contracts import Contracts
Contracts(Settings(registry=sys.argv[1], agents={{"a": AgentSettings(url="x", input="{stype}")}}))
print("cel" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script, write_registry(tmp_path)], text=True)
    assert printed.strip() == str(imported)
