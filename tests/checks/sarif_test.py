"""The description of rules in SARIF."""

import json

from support import run_cardless

from cardless._checks import findings, reports, rules
from cardless._checks.kinds import KINDS


def finding_of(rule):
    site = findings.Site("a.py", 1)
    cause = f"add: A detail. {rule.cause}"
    return findings.describe(rule.name, rule.severity, site, cause=cause, fix=rule.fix)


def descriptors(report):
    return report["runs"][0]["tool"]["driver"]["rules"]


def test_a_rule_is_described_without_the_details_of_one_call():
    race = KINDS["race"]
    report = reports.as_sarif([finding_of(race)], succeeded=True)
    assert report["$schema"].endswith("/sarif-schema-2.1.0.json")
    [rule] = descriptors(report)
    assert rule["shortDescription"] == {"text": f"stream-race: {race.cause}"}
    assert rule["fullDescription"] == {"text": race.cause}
    assert rule["help"]["text"].startswith(race.fix)


def test_only_the_wordings_that_were_met_are_given():
    *others, met = [rule for rule in rules.catalogue() if rule.name == "ignored-argument"]
    assert {rule.cause for rule in others} - {met.cause}
    [rule] = descriptors(reports.as_sarif([finding_of(met)], succeeded=True))
    assert rule["fullDescription"] == {"text": met.cause}


def test_every_rule_has_descriptions_that_github_takes():
    catalogue = rules.catalogue()
    described = descriptors(reports.as_sarif(list(map(finding_of, catalogue)), succeeded=True))
    assert [rule["id"] for rule in described] == sorted({rule.name for rule in catalogue})
    for rule in described:
        assert 0 < len(rule["shortDescription"]["text"]) <= 1024
        assert 0 < len(rule["fullDescription"]["text"]) <= 1024
        assert "A detail" not in json.dumps(rule)


def test_a_rule_of_the_vendor_that_the_program_chose_is_described_too(tmp_path):
    source = "import os; os.environ['CARDLESS_VENDOR'] = 'musa'\n"
    source += "import torch; torch.ones(2).musa().logcumsumexp(0)"
    run_cardless("run", "--sarif", tmp_path / "a", "-c", source)
    [rule] = descriptors(json.loads((tmp_path / "a").read_text()))
    assert "torch_musa does not fall back" in rule["fullDescription"]["text"]
    assert rule["help"]["text"].startswith("Write it with ops that the card has")


def test_a_report_without_a_schema_may_be_replaced(tmp_path):
    report = reports.as_sarif([], succeeded=True)
    del report["$schema"]
    (tmp_path / "old").write_text(json.dumps(report, indent=2))
    assert reports.SARIF.may_replace(tmp_path / "old")
