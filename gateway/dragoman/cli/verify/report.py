"""The verdicts, for a terminal, for a script, for a CI server and for a pull request."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from click import style

from dragoman.cli.reaching import one_line
from dragoman.cli.running import printable
from dragoman.cli.verify.replay import Check, short

_NOT_XML = re.compile("[\ufffe\uffff]")


@dataclass
class CardCheck:
    ok: bool
    manifest_skills: list[str]
    card_skills: list[str]
    missing_from_card: list[str]
    extra_on_card: list[str]

    @property
    def problems(self) -> list[str]:
        return [
            *(f"The skill {skill!r} is in manifest.json, but not on the card." for skill in self.missing_from_card),
            *(f"The skill {skill!r} is on the card, but not in manifest.json." for skill in self.extra_on_card),
        ]


@dataclass
class Report:
    agent: str
    base_url: str
    ok: bool
    skills: list[Check]  # one for each fixture; NovaOS's report names them so
    card: CardCheck | None


def check_card(manifest: set[str], card: set[str]) -> CardCheck:
    return CardCheck(manifest == card, sorted(manifest), sorted(card), sorted(manifest - card), sorted(card - manifest))


def terminal_lines(report: Report) -> Iterator[str]:
    for check in report.skills:
        facts = [
            check.skill,
            short(check.actual_state),
            "streamed" if check.stream_ok else "",
            f"{check.seconds:.2f} s",
        ]
        name = check.fixture.rpartition("/")[2]
        yield f"{_mark(check.ok)} {one_line(name)}  {style(one_line(', '.join(filter(None, facts))), dim=True)}"
        yield from (f"       {one_line(problem)}" for problem in check.problems)
        for line in check.difference:
            yield "       " + style(printable(line), fg={"-": "red", "+": "green"}.get(line[:1]))
    if card := report.card:
        yield f"{_mark(card.ok)} card  {style(one_line(', '.join(card.card_skills) or 'no skills'), dim=True)}"
        yield from (f"       {one_line(problem)}" for problem in card.problems)
    yield "\n" + style(_summary(report), bold=True)


def _mark(ok: bool) -> str:
    return style("ok  ", fg="green") if ok else style("FAIL", fg="red", bold=True)


def _summary(report: Report) -> str:
    card = "" if report.card is None else f" The card {'matches' if report.card.ok else 'differs from'} the manifest."
    return f"{sum(check.ok for check in report.skills)} of {len(report.skills)} fixtures passed.{card}"


def _cases(report: Report) -> list[tuple[str, float, list[str]]]:
    """The name, the seconds and the problems of each check."""
    cases = [(check.fixture, check.seconds, check.problems + check.difference) for check in report.skills]
    return [*cases, ("card", 0, report.card.problems)] if report.card else cases


def junit(report: Report) -> bytes:
    cases, name = _cases(report), one_line(report.agent)
    failures = sum(bool(problems) for _, _, problems in cases)
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name=name, tests=str(len(cases)), failures=str(failures))
    for title, seconds, problems in cases:
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=one_line(title), time=str(seconds))
        if problems:
            ElementTree.SubElement(case, "failure", message=one_line(problems[0])).text = printable("\n".join(problems))
    ElementTree.indent(suites)
    return _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", ElementTree.tostring(suites, encoding="unicode")).encode()


def markdown(report: Report) -> bytes:
    """What came from files and agents stands in an indented block, where it stays text."""
    lines = [f"{one_line(report.agent)} at {one_line(report.base_url)}", ""]
    for title, _, problems in _cases(report):
        lines.append(f"{'FAIL' if problems else 'ok  '} {one_line(title)}")
        lines += [f"       {line}" for problem in problems for line in printable(problem).splitlines()]
    block = "".join(f"    {line}\n" for line in lines)
    return f"# Verification {'passed' if report.ok else 'failed'}\n\n{_summary(report)}\n\n{block}".encode()
