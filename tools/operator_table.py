"""Prints docs/operators.md, from the registry: tools/python tools/operator_table.py"""

import collections
import os
from pathlib import Path

import torch  # noqa: F401  It loads the plugins.

from cardless import _C

INTRODUCTION = """\
# Operators

`tools/python tools/operator_table.py` generates this page from the registry. `cardless ops --forms`
lists each overload, and the [reference](reference.md#operators) says what every plugin promises.

There are {plugins} plugins. Each also serves the in-place, `out=` and `_foreach_` forms of its
ops. An op that is not here is composed of these by PyTorch, or falls back to the CPU.

torchvision's operators compute halves in float32. Under autocast they take float32, and give the
input's dtype back. A region that is not finite, names no image or needs more than 65,536 samples
along a bin raises at the next wait.

| Family | Generated under the JIT | Plain C++ in both modes |
| --- | --- | --- |"""


def main() -> None:
    families: dict[str, dict[bool, set[str]]] = collections.defaultdict(
        lambda: {True: set(), False: set()}
    )
    files = set()
    for form, plugin in _C.served_forms().items():
        if plugin.built_in:
            file = Path(os.fsdecode(plugin.file))
            files.add(file)
            name = form.partition(".")[0].removeprefix("aten::")
            families[file.parent.name][plugin.generates].add(name)
    print(INTRODUCTION.format(plugins=len(files)))
    for family, by_kind in sorted(families.items()):
        cells = [
            ", ".join(f"`{n}`" for n in sorted(names) if n[-1] != "_" or n[:-1] not in names)
            for names in by_kind.values()
        ]
        print(f"| {family} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
