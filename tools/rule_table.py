"""Prints docs/rules.md."""

import os
import subprocess
import sys

import _cardless_site
import torch  # noqa: F401  It loads the vendor's table.

from cardless._checks import rules
from cardless._checks.kinds import Kind

INTRODUCTION = """\
# Rules

`tools/rule_table.py` writes this page. [Finding faults](checks.md) says how the rules are applied.
Each vendor's part is in `_rules` in its package, with the data files that it cites. It is
model-compiled from the vendor's sources and documents, and from users' logs; none of it was tried
on a card. "A2" stands for the 910B and the 910_93 chips, "qy1" for the MTT S80, and "qy2" for the
S4000."""
VENDORS = {vendor: facts["title"] for vendor, facts in _cardless_site.facts().items()}


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|")


def print_head(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_vendors_part(title: str) -> None:
    print_head(title, "Rule", "Severity", "Where", "Cause", "Fix", "Source")
    for rule in rules.catalogue():
        if isinstance(rule, rules.Rule):
            ops = ", ".join(f"`{op}`" for op in (rule.ops or "").split())
            where = "; ".join(filter(None, [ops, ", ".join(rule.chips or [])]))
            print_row(f"`{rule.name}`", rule.severity, where, rule.cause, rule.fix, rule.source)


def main() -> None:
    print(INTRODUCTION, flush=True)
    for vendor, title in VENDORS.items():  # A process has one vendor.
        command = [sys.executable, __file__, title]
        subprocess.run(command, env=os.environ | {"CARDLESS_VENDOR": vendor}, check=True)
    print_head("Found as the program runs", "Rule", "Severity", "Cause", "Fix")
    for kind in rules.catalogue():
        if isinstance(kind, Kind):
            print_row(f"`{kind.name}`", kind.severity, kind.cause, kind.fix)


if __name__ == "__main__":
    if sys.argv[1:]:
        print_vendors_part(sys.argv[1])
    else:
        main()
