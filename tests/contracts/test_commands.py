import json

import pytest
from click.testing import CliRunner

from dragoman.cli import check, hash
from dragoman.hashing import semantic_hash
from tests.contracts.registries import GOOD_ORDER, ORDER, write_registry

BAD_ORDER = {**GOOD_ORDER, "lines": [{"item": "tea", "count": 0}]}
CONFIG = f'registry = "registry"\n[agents.shop]\nurl = "a2a+http://127.0.0.1:1"\ninput = "{ORDER}"\n'


def run(module, *args, input=None):
    return CliRunner().invoke(module.command, args, input=input, catch_exceptions=False)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_registry(tmp_path / "registry")
    (tmp_path / "good.json").write_text(json.dumps(GOOD_ORDER))
    (tmp_path / "bad.json").write_text(json.dumps(BAD_ORDER))
    (tmp_path / "dragoman.toml").write_text(CONFIG)
    return tmp_path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_hash_reads_files_as_they_are_saved(encoding):
    result = run(hash, input='{\r\n"é": 1.0\r\n}\r\n'.encode(encoding))
    assert (result.exit_code, result.stdout) == (0, semantic_hash({"é": 1}) + "\n")


def test_hash_takes_a_file_json_or_text():
    assert run(hash, "good.json").stdout == run(hash, json.dumps(GOOD_ORDER)).stdout == semantic_hash(GOOD_ORDER) + "\n"
    assert json.loads(run(hash, "--text", "--json", input="hello\n").stdout)["hash"] == semantic_hash("hello")


def test_hash_compares():
    assert run(hash, "good.json", "--expect", semantic_hash(GOOD_ORDER)).exit_code == 0
    assert run(hash, "bad.json", "--expect", semantic_hash(GOOD_ORDER)).exit_code == 1


@pytest.mark.parametrize(
    ("content", "cause"), [(b'{\n"a": }', ":2:6: not valid JSON"), (b"NaN", "not valid JSON"), (b'"\xe9"', "UTF-8")]
)
def test_unreadable_input_exits_with_2(content, cause):
    result = run(hash, input=content)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_check_points_at_the_failing_path():
    result = run(check, "good.json", "bad.json", "--stype", ORDER, "--registry", "registry")
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        f"ok   good.json: fits {ORDER} under qom-basic",
        f"FAIL bad.json: does not fit {ORDER} under qom-basic (E-SCHEMA-FIDELITY)",
        "       /lines/0/count: the value is less than the minimum of 1",
    ]


def test_check_names_the_failing_assertion():
    result = run(check, "registry", ORDER, "--json", input=json.dumps({**GOOD_ORDER, "lines": []}))
    [found] = json.loads(result.stdout)["results"]
    assert (result.exit_code, found["code"], found["problems"][0]["assertion"]) == (1, "E-QOM-BREACH", "has_lines")


def test_check_against_an_agents_contract():
    assert run(check, "good.json", "--agent", "shop", "--config", "dragoman.toml").exit_code == 0
    assert run(check, "bad.json", "--agent", "shop", "--config", "dragoman.toml").exit_code == 1


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "Name a payload"),
        (["good.json", "registry"], "--stype"),
        (["absent.json", "registry", ORDER], "absent.json: No such file"),
        (["good.json", "registry", "shop.sales.Ordre.v1"], "Did you mean"),
        (["good.json", "registry", ORDER, "--profile", "qom-outcome"], "not measured"),
        (["good.json", "dragoman.toml", "--agent", "shop", "--output"], "agents.shop.output is not set"),
    ],
)
def test_a_check_that_cannot_be_made_exits_with_2(args, cause):
    result = run(check, *args)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_check_a_registry(project):
    assert run(check, "registry").stdout == "ok   registry: STypes: 3, examples: 1, negatives: 1, faults: 0\n"
    folder = "stypes/shop/sales/Order/v1"
    write_registry(
        project / "registry", {f"{folder}/examples/b.json": BAD_ORDER, f"{folder}/negative/g.json": GOOD_ORDER}
    )
    result = run(check, "--registry", "registry")
    assert result.exit_code == 1
    assert "/lines/0/count" in result.stdout
    assert "g.json: is a negative, but fits" in result.stdout


def test_check_a_configuration(project):
    assert run(check, "dragoman.toml").exit_code == 0
    (project / "dragoman.toml").write_text(CONFIG + 'profile = "qom-comprehensive"\n')
    result = run(check, "--config", "dragoman.toml")
    assert result.exit_code == 1
    assert "agents.shop.profile" in result.stdout
