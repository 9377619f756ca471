"""Write a new plugin's source and its test into the current folder.

They build and pass as they are, around a placeholder: put the maths into both.
SCHEMA is a schema, the name of an overload that PyTorch has, entries of a
vendor's YAML, a file of those, or - for standard input. An operator without a
namespace is PyTorch's if that has one of its name, and otherwise the vendor's.

examples:
  cardless new-op "my_ops::swish(Tensor self, float beta=1.0) -> Tensor"
  cardless new-op aten::hypot
  cardless new-op op_plugin_functions.yaml npu_swiglu npu_swiglu_backward
"""

import argparse
import collections
import contextlib
import os
import re
import sys
from pathlib import Path

from cardless import _files
from cardless._cli.errors import CommandError, load_backend, reporting

MAX_BYTES = 4 << 20  # This is over ten times the size of any vendor's YAML file.
MAX_UNNAMED = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("schema", metavar="SCHEMA")
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"the operators to take from the YAML; needed if it has more than {MAX_UNNAMED}",
    )


def _yaml_of(schema: str) -> str | bytes | None:
    if re.search(r"^[\s-]*func\s*:(?!:)", schema, re.MULTILINE | re.IGNORECASE):
        return schema
    if schema != "-" and not os.path.isfile(schema) and not re.search(r"\.ya?ml$", schema, re.I):
        return None
    with reporting(OSError), sys.stdin.buffer if schema == "-" else open(schema, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise CommandError(f"{schema} is larger than the {MAX_BYTES >> 20} MiB that are read")
    return content


def run(options: argparse.Namespace) -> None:
    text = _yaml_of(options.schema)
    if text is None and options.names:
        raise CommandError("names choose from a YAML file. Is the schema in quotes?")
    load_backend()
    from cardless._cli.new_op import operators, pasted, scaffold, vendor_yaml

    if text is None:
        chosen = [operators.from_text(pasted.as_ascii(options.schema))]
    else:
        names = [pasted.as_ascii(name) for name in options.names]
        entries = operators.select(vendor_yaml.read(text), names)
        count = len({operators.stem_of(entry.overload) for entry in entries})
        if count > MAX_UNNAMED and not options.names:
            raise CommandError(f"that is {count} operators. Name those that you want after it")
        chosen = operators.from_entries(entries)
    by_file = collections.defaultdict(list)
    for operator in chosen:
        by_file[operator.stem].append(operator)

    files = {}
    for stem, group in by_file.items():
        files[Path(f"{stem}.cc")] = scaffold.source(stem, group)
        files[Path(f"test_{stem}.py")] = scaffold.test(stem, group)
    if taken := [str(file) for file in files if os.path.lexists(file)]:
        raise CommandError(f"not overwriting {', '.join(taken)}")
    with reporting(OSError), contextlib.ExitStack() as undoing:
        for file, content in files.items():
            _files.write_report(file, content)
            undoing.callback(file.unlink)  # A leftover file would block the next attempt.
        undoing.pop_all()
    for stem, group in by_file.items():
        print(*(operator.schema for operator in group), sep="\n")
        print(f"  Wrote {stem}.cc and test_{stem}.py. Build and test: python test_{stem}.py")
