"""The options that `cardless run` and `pytest --cardless` share."""

import dataclasses
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from cardless import _outputs
from cardless._checks import accepted
from cardless._checks.findings import Finding
from cardless._loading import require_backend
from cardless._outputs import Output

_DECLARATIONS: dict[str, dict[str, Any]] = {
    "chip": {"metavar": "NAME", "help": "the chip, as CARDLESS_SOC"},
    "devices": {"metavar": "N", "help": "how many devices, as CARDLESS_DEVICES"},
    "rules": {
        "choices": ["enforce", "report", "off"],
        "help": "as CARDLESS_RULES; by default, report: go on after each finding",
    },
    "sanitize": {"action": "store_true", "help": "run the sanitizer; this is the default"},
    "no-sanitize": {"action": "store_true", "help": "leave the sanitizer off"},
    "fail-on": {
        "choices": ["error", "warning"],
        "help": "the least severity that fails; by default, warning, but error in a library",
    },
    "suppressions": {"metavar": "FILE", "action": "append", "help": "findings to accept"},
    "baseline": {"metavar": "FILE", "help": "findings to accept, from an earlier run"},
    "write-baseline": {"metavar": "FILE", "help": "accept all findings, and write them down"},
}


def declare(add_option: Callable[..., object], prefix: str) -> None:
    for name, declaration in _DECLARATIONS.items():
        add_option(prefix + name, **declaration)


@dataclasses.dataclass(frozen=True)
class Options:
    chip: str | None
    devices: str | None
    rules: str | None
    sanitize: bool
    no_sanitize: bool
    fail_on: str | None
    suppressions: list[str] | None
    baseline: str | None
    write_baseline: str | None

    @classmethod
    def read(cls, value_of: Callable[[str], Any]) -> "Options":
        return cls(*(value_of(field.name) for field in dataclasses.fields(cls)))

    def environment(self) -> dict[str, str]:
        """Returns the variables for the run. An option overrides its variable and the default."""
        sanitize = "0" if self.no_sanitize else "1" if self.sanitize else None
        variables = {
            "CARDLESS_SOC": self.chip,
            "CARDLESS_DEVICES": self.devices,
            "CARDLESS_RULES": self.rules or os.environ.get("CARDLESS_RULES") or "report",
            "CARDLESS_SANITIZE": sanitize or os.environ.get("CARDLESS_SANITIZE") or "1",
        }
        return {name: value for name, value in variables.items() if value is not None}

    def accepted(self) -> accepted.Accepted:
        files = list(self.suppressions or [])
        if self.baseline and not self.write_baseline:  # A new baseline replaces the old one whole.
            files.append(self.baseline)
        return accepted.Accepted(files, _rule_names() if files else [])

    def fails(self, finding: Finding) -> bool:
        # Users cannot edit an installed library, so by default its warnings do not fail their run.
        failing = ("error", self.fail_on or ("error" if finding.library else "warning"))
        return not self.write_baseline and finding.severity in failing

    def claim_outputs(
        self, prefix: str, others: Sequence[Output] = (), inputs: Sequence[tuple[str, str]] = ()
    ) -> Output | None:
        """Checks the files that the run will write, and returns the new baseline's, if any."""
        inputs = [*inputs, *((f"{prefix}suppressions", file) for file in self.suppressions or [])]
        if not self.write_baseline:
            if self.baseline:
                inputs.append((f"{prefix}baseline", self.baseline))
            _outputs.claim(others, inputs)
            return None
        kind = _outputs.Kind("a baseline", _is_baseline)
        baseline = Output(f"{prefix}write-baseline", self.write_baseline, kind)
        _outputs.claim([*others, baseline], inputs)
        return baseline


def _rule_names() -> set[str]:
    require_backend()
    from cardless._checks import rules

    return {rule.name for rule in rules.catalogue()}


def _is_baseline(path: str) -> bool:
    """Recognizes a baseline by its header or, if that was removed, by its entries."""
    if _outputs.starting_with(re.escape(accepted.HEADER.strip()).encode())(path):
        return True
    try:
        return bool(accepted.Accepted([path], _rule_names()))
    except accepted.BadFileError:
        return False
