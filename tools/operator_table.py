"""Prints docs/operators.md: tools/python tools/operator_table.py > docs/operators.md"""

import collections
import os
import textwrap
from pathlib import Path

import torch  # noqa: F401  Importing it loads the plugins.

from cardless import _C, _plugins

INTRODUCTION = """\
# Operators

This page lists the operators that cardless's {plugins} plugins serve, by their folder under `ops`.
`tools/operator_table.py` generates it from the registry. `cardless ops --forms` lists each
overload, and the [reference](reference.md#operators) says what every plugin promises.

A plugin also serves the in-place, `out=` and `_foreach_` variants of its operators. Any other
operator is composed of these by PyTorch, or falls back to the CPU. A vendor's operators are loaded
only for that vendor.

"Generated" operators run generated machine code when the JIT is on. "Plain C++" ones run the same
code in both compile modes.

torchvision's operators compute fp16 and bf16 in float32. Under autocast they take float32, and
return the input's dtype. A region that is not finite, names no image or needs more than 65,536
samples along a bin raises at the next synchronization."""
KINDS = {True: "Generated", False: "Plain C++"}


def main() -> None:
    names: dict[tuple[Path, bool], set[str]] = collections.defaultdict(set)
    files = set()
    for overload, plugin in _C.served_forms().items():
        if plugin.built_in:
            file = Path(os.fsdecode(plugin.file)).relative_to(_plugins.BUILT_IN)
            files.add(file)
            names[file.parent, plugin.generates].add(
                overload.partition(".")[0].removeprefix("aten::")
            )
    print(INTRODUCTION.format(plugins=len(files)))
    for folder in sorted({file.parent for file in files}):
        print(f"\n## {folder}\n")
        for generates, kind in KINDS.items():
            ops = names[folder, generates]
            # An in-place variant is listed only if the plugin serves no other.
            listed = [f"`{op}`" for op in sorted(ops) if op[-1] != "_" or op[:-1] not in ops]
            if listed:
                line = f"- {kind}: {', '.join(listed)}"
                print(textwrap.fill(line, 100, subsequent_indent="  ", break_long_words=False))


if __name__ == "__main__":
    main()
