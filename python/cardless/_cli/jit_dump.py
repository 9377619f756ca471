"""Run a program, and print the IR and the disassembly of what it compiled.

The program starts with jit_compile=True, and may change that. Its child
processes are not followed. Options of this command come before the program.

examples:
  cardless jit-dump --op silu -o kernels.txt train.py --epochs 1
  cardless jit-dump -c "import torch; torch.ones(8, device='npu').exp()"
"""

import argparse
import contextlib
import sys
import textwrap
from collections.abc import Iterator

from cardless import _outputs
from cardless._cli import program
from cardless._cli.errors import load_backend
from cardless._outputs import Output

_LISTING = _outputs.Kind("a listing of jit-dump", _outputs.starting_with(rb"== [^\n]*\nIR:"))


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help="by default, standard output")
    parser.add_argument(
        "--op", default="", metavar="TEXT", help="only kernels of ops whose names have this"
    )
    program.configure(parser)


def _disassemble(machine_code: bytes) -> Iterator[str]:
    import iced_x86

    formatter = iced_x86.Formatter(iced_x86.FormatterSyntax.INTEL)
    formatter.space_after_operand_separator = True
    formatter.branch_leading_zeros = formatter.uppercase_hex = False
    formatter.hex_prefix, formatter.hex_suffix = "0x", ""
    for instruction in iced_x86.Decoder(64, machine_code):
        yield f"{instruction.ip:#06x}  {formatter.format(instruction)}"
        if instruction.mnemonic == iced_x86.Mnemonic.RET:
            return


def _report(output: Output | None, wanted: str) -> None:
    from cardless import _C

    listings = _C.listings()
    chosen = [each for each in listings if wanted.strip().lower() in " ".join(each.ops).lower()]
    text = "".join(
        f"== {', '.join(listing.ops)}\nIR:\n{textwrap.indent(listing.ir, '  ')}"
        f"{_C.settings().isa}:\n"
        + "".join(f"  {line}\n" for line in _disassemble(listing.machine_code))
        for listing in chosen
    )
    if output:
        output.write(text)
    else:
        sys.stdout.write(text)
    summary = f"cardless: showed {len(chosen)} of the {len(listings)} kernels that were compiled."
    if not listings:
        summary += " That takes an op on the device, jit_compile=True, a chip with a JIT, and AVX2."
    print(summary, file=sys.stderr)


def run(options: argparse.Namespace) -> None:
    start = program.prepare(options)
    output = Output("-o", options.output, _LISTING) if options.output else None
    _outputs.claim([output] if output else [], program.inputs(options))
    load_backend()
    from cardless import _C

    with contextlib.ExitStack() as stack:
        _C.set_jit(True)
        _C.keep_listings()
        stack.callback(_report, output, options.op)
        start()
        # Kernels that call the GEMM engine compile when they run, so the queues have to drain.
        for device in range(_C.device_count() if _C.is_started() else 0):
            _C.synchronize(device)
