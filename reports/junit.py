"""JUnit XML, which CI servers show as a list of tests."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Outcome(NamedTuple):
    group: str
    name: str
    problem: str  # failure, error, or empty
    text: str
    seconds: float = 0.0


def junit(name: str, outcomes: Sequence[Outcome]) -> str:
    problems = Counter(outcome.problem for outcome in outcomes)
    counts = {"tests": str(len(outcomes)), "failures": str(problems["failure"]), "errors": str(problems["error"])}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=name)
    for outcome in outcomes:
        names = {"classname": f"{name}.{outcome.group}", "name": outcome.name}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{outcome.seconds:.2f}")
        message = {"message": outcome.text.partition("\n")[0]} if outcome.problem else {}
        ElementTree.SubElement(case, outcome.problem or "system-out", message).text = outcome.text
    ElementTree.indent(root, " ")
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n' + NOT_IN_XML.sub("?", ElementTree.tostring(root, "unicode")) + "\n"
    )
