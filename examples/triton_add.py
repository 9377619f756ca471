"""One Triton kernel, launched three ways: it runs, it overflows the card's buffer, it overruns.

It needs the vendor's Triton, which `pip install 'cardless[triton]'` brings.
"""

# mypy: allow-untyped-decorators

import torch
import triton
import triton.language as tl
from triton.compiler.errors import MLIRCompilationError

SIZE = 100_000


@triton.jit
def add_kernel(x: tl.tensor, y: tl.tensor, out: tl.tensor, size: int, block: tl.constexpr) -> None:
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    mask = offsets < size
    total = tl.load(x + offsets, mask=mask) + tl.load(y + offsets, mask=mask)
    tl.store(out + offsets, total, mask=mask)


def add(x: torch.Tensor, y: torch.Tensor, out: torch.Tensor, block: int) -> torch.Tensor:
    add_kernel[(triton.cdiv(SIZE, block),)](x, y, out, SIZE, block)
    return out.cpu()


def main() -> None:
    x, y = torch.randn(SIZE, device="npu"), torch.randn(SIZE, device="npu")

    torch.testing.assert_close(add(x, y, torch.empty_like(x), block=1024), x.cpu() + y.cpu())
    print("Blocks of 1,024 values give the right sum.\n")

    try:
        add(x, y, torch.empty_like(x), block=65_536)
    except MLIRCompilationError as error:
        print(f"Blocks of 65,536 values do not fit the card's unified buffer:{error}")

    try:
        add(x, y, torch.empty(SIZE - 1, device="npu"), block=1024)
    except IndexError as error:
        print(f"An output that is one value short is overrun:\n{error}")


if __name__ == "__main__":
    main()
