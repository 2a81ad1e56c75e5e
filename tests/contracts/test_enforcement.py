import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from dragoman.config.settings import AgentSettings, Settings
from dragoman.contracts import Contracts
from dragoman.contracts.assertions import Assertions, Rule, RuleFile
from dragoman.hashing import semantic_hash, typescript_hash
from dragoman.v1 import ir_pb2 as ir
from dragoman.v1.ir_pb2 import Part
from tests.contracts.registries import GOOD_ORDER, LINE, NOTE, ORDER, write_registry
from tests.contracts.test_hashing import CITATION, SKILL_METADATA

STRICT = "qom-strict-argcheck"
GOOD_TEXT = json.dumps(GOOD_ORDER)
WITHOUT_NOTE = {"customer": "C-1", "lines": GOOD_ORDER["lines"]}


def data(value, **fields):
    return Part(data=json.dumps(value).encode(), **fields)


def agent(**contract):
    return AgentSettings(url="x", **contract)


@pytest.fixture(scope="module")
def contracts(tmp_path_factory):
    return Contracts(Settings(registry=write_registry(tmp_path_factory.mktemp("registry"))))


@pytest.fixture
def check(contracts):
    def check_input(*parts, declared=None, **contract):
        return contracts.check_input(agent(**contract), ir.Declaration(**declared or {}), parts)

    return check_input


def test_without_a_contract_there_is_nothing_to_report(check, contracts):
    assert check(Part(text="hello")) is None
    assert check(Part(text="hello"), profile=STRICT) is None
    assert contracts.check_output(agent(input=ORDER), [], None) is None


@pytest.mark.parametrize(
    "parts",
    [
        [data(GOOD_ORDER)],
        [Part(text=GOOD_TEXT[:9]), CITATION, Part(text=GOOD_TEXT[9:]), SKILL_METADATA],
        [Part(text=GOOD_TEXT, media_type="application/json")],
        [Part(text="[1] Please order this:"), data(GOOD_ORDER), Part(raw=b"%PDF", media_type="application/pdf")],
        [data(GOOD_ORDER), Part(text=GOOD_TEXT)],
        [Part(data=GOOD_TEXT.replace("door", "\\u0022door\\u0022").encode())],
    ],
)
def test_a_good_payload_passes_in_any_form(check, parts):
    report, error = check(*parts, input=ORDER, profile=STRICT)
    assert error is None
    assert (report.meets_profile, report.profile) == (True, STRICT)
    assert dict(report.checks[0].metrics) == {"schema_fidelity": 1, "instruction_compliance": 1}


@pytest.mark.parametrize(
    ("parts", "path", "cause"),
    [
        ([data({**GOOD_ORDER, "lines": [{"item": "tea", "count": 0}]})], "/lines/0/count", "minimum"),
        ([data({**GOOD_ORDER, "due": "soon"})], "/due", "date-time"),
        ([Part(text="two teas")], "", 'not of type "object"'),
        ([Part(text=GOOD_TEXT[:-1])], "", "looks like JSON but is not"),
        ([], "", 'not of type "object"'),
        ([Part(data=b'{"n": 1e999}')], "", "cannot be read"),
        ([Part(data=b"[" * 400 + b"]" * 400)], "", "nested too deeply"),
        ([Part(text='{"customer": 5, ' + GOOD_TEXT[1:])], "/customer", "repeated"),
        ([Part(text=GOOD_TEXT.replace('"item"', '"\\u0063ount": -1, "item"'))], "/lines/0/count", "repeated"),
        ([Part(text='{"customer": 5, "x": "\\u0022\\u0022", ' + GOOD_TEXT[1:])], "/customer", "repeated"),
        ([Part(text="Order:"), SKILL_METADATA, data(GOOD_ORDER)], "", "must follow the payload"),
        ([data(GOOD_ORDER), data({})], "", "2 JSON parts"),
        ([Part(text=GOOD_TEXT), data({}), data({})], "", "2 JSON parts"),
        ([Part(text=' {"customer": NaN}'), data(GOOD_ORDER)], "", "other JSON"),
        ([Part(text="Order:"), data(GOOD_ORDER), Part(text='{"customer": 5}')], "", "other JSON"),
        ([data(GOOD_ORDER), Part(raw=b'{"customer": 5}')], "", "JSON file"),
        ([data(GOOD_ORDER), Part(url="https://example.org/o", media_type="application/json")], "", "JSON file"),
    ],
)
def test_a_bad_payload_is_refused_at_its_path(check, parts, path, cause):
    report, error = check(*parts, input=ORDER)
    assert (error.code, error.maybe_delivered, report.meets_profile) == ("E-SCHEMA-FIDELITY", False, False)
    [violation] = error.details["validation_errors"]
    assert violation["path"] == path
    assert cause in violation["message"]


def test_plain_text_is_a_string(check):
    assert check(Part(text="short"), input=NOTE).error is None
    assert check(Part(text="long " * 9), input=NOTE).error.code == "E-SCHEMA-FIDELITY"


@pytest.mark.parametrize(("lines", "listed"), [(100, 20), (100_000, 1)])
def test_violations_are_bounded(check, lines, listed):
    error = check(data({**GOOD_ORDER, "lines": [{}] * lines}), input=ORDER).error
    assert len(error.details["validation_errors"]) == listed


def test_an_error_rule_holds_under_any_profile(check):
    error = check(data({**GOOD_ORDER, "customer": "Ann"}), input=ORDER).error
    assert error.code == "E-QOM-BREACH"
    facts = [error.details[name] for name in ("metric", "expected", "actual", "profile")]
    assert facts == ["instruction_compliance", 1, 2 / 3, "qom-basic"]
    assert "customer_id" in error.message


def test_a_lesser_rule_only_lowers_the_score(check):
    report, error = check(data(WITHOUT_NOTE), input=ORDER)
    assert (error, report.checks[0].metrics["instruction_compliance"]) == (None, 2 / 3)
    assert check(data(WITHOUT_NOTE), input=ORDER, profile=STRICT).error.details["expected"] == 0.97


def test_an_stype_without_assertions_breaks_none(check):
    assert check(data(GOOD_ORDER["lines"][0]), input=LINE, profile=STRICT).report.meets_profile


def test_a_caller_adds_to_the_contract_and_cannot_weaken_it(check):
    assert check(data(WITHOUT_NOTE), input=ORDER, profile=STRICT, declared={"profile": "qom-basic"}).error
    assert check(data(WITHOUT_NOTE), input=ORDER, declared={"profile": STRICT}).error
    assert check(Part(text="short"), input=ORDER, declared={"stype": NOTE}).error.details["stype"] == ORDER
    assert check(data(GOOD_ORDER), input=ORDER, declared={"stype": LINE}).error.details["stype"] == LINE
    assert check(data({}, metadata=b'{"stype": "urn:stype:%b"}' % LINE.encode())).error.details["stype"] == LINE


@pytest.mark.parametrize(("stype", "where"), [("a.b.C.v1", "stypes/a/b/C/v1"), ("../../etc.x.Y.v1", None)])
def test_an_unknown_stype(check, stype, where):
    error = check(data({}), declared={"stype": stype}).error
    assert (error.code, error.details) == ("E-UNKNOWN-STYPE", {"stype": stype, "registry_path": where})


@pytest.mark.parametrize(("profile", "metric"), [("qom-outcome", "tool_outcome_correctness"), ("mine", None)])
def test_a_profile_that_cannot_be_measured_never_passes(check, profile, metric):
    error = check(data(GOOD_ORDER), declared={"stype": ORDER, "profile": profile}).error
    assert (error.code, error.details["metric"], error.details["profile"]) == ("E-QOM-BREACH", metric, profile)


@pytest.mark.parametrize("part", [data(GOOD_ORDER), Part(text=GOOD_TEXT)])
def test_declared_hashes(check, part):
    right = semantic_hash(GOOD_ORDER)
    for declared in (right, right.replace("b3:", "blake3:"), right.upper(), typescript_hash(GOOD_TEXT.encode())):
        assert check(part, declared={"sem_hash": declared}) is None
    for declared in (semantic_hash({}), right.replace("b3:", "md5:"), "nonsense"):
        error = check(part, declared={"sem_hash": declared}).error
        assert (error.code, error.details["expected"]) == ("E-HASH-MISMATCH", declared)


def test_development_mode_only_reports(check, contracts):
    report, error = check(data({}), input=ORDER, mode="development", declared={"sem_hash": "b3:0", "stype": "a.b.C.v1"})
    assert (error, report.meets_profile) == (None, False)
    codes = [failure.code for each in report.checks for failure in each.failures]
    assert codes == ["E-HASH-MISMATCH", "E-SCHEMA-FIDELITY", "E-UNKNOWN-STYPE"]
    assert not contracts.holds_output(agent(output=ORDER, mode="development"))
    assert contracts.holds_output(agent(output=ORDER))


def test_output_is_the_agents_fault_and_is_not_quoted(check, contracts):
    so_far = check(Part(text="short"), input=NOTE).report
    report, error = contracts.check_output(agent(output=ORDER), [data({**GOOD_ORDER, "lines": "secret"})], so_far)
    assert (error.origin, error.maybe_delivered) == (ir.ORIGIN_AGENT, True)
    assert [each.subject for each in report.checks] == ["input", "output"]
    assert b"secret" not in report.SerializeToString()
    assert len(so_far.checks) == 1


def test_a_declared_profile_covers_the_output(check, contracts):
    so_far = check(Part(text="hello"), output=ORDER, declared={"profile": STRICT}).report
    assert contracts.check_output(agent(output=ORDER), [data(WITHOUT_NOTE)], so_far).error.code == "E-QOM-BREACH"


def test_threads_do_not_see_each_others_payloads(check):
    orders = [GOOD_ORDER, {**GOOD_ORDER, "customer": "Ann"}] * 500
    with ThreadPoolExecutor(4) as pool:
        passed = pool.map(lambda order: check(data(order), input=ORDER).error is None, orders)
    assert list(passed) == [True, False] * 500


@pytest.mark.parametrize(
    "expression",
    [
        "size(payload) == 2",
        "payload.size() == 2",
        "payload['b'] == 1 && payload.a == 'abc'",
        "'b' in payload",
        "matches(payload.a, '(?i)^ABC$') && !payload.a.matches(r'\\d\\\\')",
        'size(\'x.matches(\') == 10 && size("\\"matches(") == 9',
        "stype == 'a.b.C.v1'",
        "payload.a",
    ],
)
def test_rules_see_what_they_ask_for(expression):
    assert Assertions("a.b.C.v1", RuleFile([Rule("r", expression)])).evaluate({"a": "abc", "b": 1}) == (1, [])


@pytest.mark.parametrize("expression", ["payload.missing > 1", "payload.a.matches(payload.a)", "payload.a > 1", "1 +"])
def test_a_rule_that_cannot_be_evaluated_is_an_error(expression, caplog):
    [broken] = Assertions("", RuleFile([Rule("r", expression, severity="info")])).evaluate({"a": "(secret"}).broken
    assert broken.severity == "error"
    assert "secret" not in broken.message + caplog.text


def test_fail_fast_counts_the_rest_as_not_passed():
    rules = [Rule("a", "true"), Rule("b", "false"), Rule("c", "true"), Rule("d", "true")]
    assert Assertions("", RuleFile(rules, fail_fast=True)).evaluate({}) == (0.25, [rules[1]])
