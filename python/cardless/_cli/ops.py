"""List each op that a plugin serves, with its modes and its file.

An op without `jit` is plain C++, and runs the same code in both compile modes.
Built-in files are relative to the package. An op that is not listed is composed
from others by PyTorch, or falls back to the CPU.

examples:
  cardless ops softmax
  cardless ops --forms 'aten::add*'
"""

import argparse
import collections
import fnmatch
import os
from pathlib import Path

from cardless._cli.errors import CommandError, load_backend


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "search",
        nargs="*",
        metavar="TEXT",
        help="list only rows that have each, in any case; * and ? are wildcards",
    )
    parser.add_argument(
        "--forms", action="store_true", help="also show the overloads, in-place and out= forms"
    )


def run(options: argparse.Namespace) -> None:
    load_backend()
    from cardless import _C, _plugins

    forms = collections.defaultdict(list)
    for form, plugin in _C.served_forms().items():
        file = Path(os.fsdecode(plugin.file))
        if plugin.built_in:
            file = file.relative_to(_plugins.BUILT_IN.parent)
        modes = "jit, precompiled" if plugin.generates else "precompiled"
        forms[form.partition(".")[0], modes, str(file)].append(form)
    for op, modes, file_name in list(forms):
        if (base := (op.removesuffix("_"), modes, file_name)) in forms and base[0] != op:
            forms[base] += forms.pop((op, modes, file_name))

    def matches(fields: list[str]) -> bool:
        lower = [field.lower() for field in fields]
        return all(fnmatch.filter(lower, f"*{text.strip().lower()}*") for text in options.search)

    rows = [row for row in sorted(forms) if matches([*row, *forms[row]])]
    if not rows:
        raise CommandError(f"no plugin matches {' '.join(options.search)!r}")
    width = max(len(op) for op, _, _ in rows)
    for row in [("OP", "MODES", "FILE"), *rows]:
        print(f"{row[0]:<{width}}  {row[1]:<16}  {row[2]}")
        if options.forms and row in forms:
            print("   ", *forms[row])
