import torch
from attention_formula import bound
from vendor_support import assert_refused, check_formula

import torch_npu

OP = "npu::npu_advance_step_flashattn"
TABLES = torch.tensor([[7, 2, 5], [1, 9, 4], [3, 8, 6]])


def advance(tokens, sampled, positions, lengths, slots, **options):
    op = bound(torch_npu.npu_advance_step_flashattn, block_tables=TABLES, **options)
    op(
        tokens,
        sampled,
        positions,
        lengths,
        slots,
        num_seqs=3,
        num_queries=len(sampled),
        block_size=4,
    )
    return tokens, positions, lengths, slots


def test_plain_step():
    rows = [1, 1, 1], [[20], [21]], [9, 9, 9], [3, 6, 2], [5, 5, 5]
    expected = [20, 21, 0], [3, 6, 0], [4, 7, 2], [7 * 4 + 3, (2 + 3) * 4 + 2, -1]
    check_formula(
        advance,
        lambda *_: [torch.tensor(row) for row in expected],
        *map(torch.tensor, rows),
        op=OP,
        path="precompiled",
    )


def test_speculative_step():
    drafts, accepted = torch.tensor([[30], [31], [32]]), torch.tensor([1, 0, 1])

    def formula(_tokens, _sampled, positions, *_):
        positions = positions + accepted.repeat_interleave(2) + 1
        slots = TABLES.gather(1, positions.view(3, 2) // 4).flatten() * 4 + positions % 4
        return torch.tensor([21, 30, 22, 31, 24, 32]), positions, positions + 1, slots

    zeros = [torch.zeros(6, dtype=torch.int64) for _ in range(3)]
    check_formula(
        lambda *x: advance(*x, spec_token=drafts, accepted_num=accepted),
        formula,
        zeros[0],
        torch.tensor([[20, 21], [22, -1], [23, 24]]),
        torch.tensor([1, 2, 6, 7, 4, 5]),
        *zeros[1:],
        op=OP,
        path="precompiled",
    )


def test_a_position_beyond_the_table():
    rows = [1, 1, 1], [[20]], [9, 9, 9], [12, 6, 2], [5, 5, 5]
    assert_refused(
        "position 12", lambda *x: advance(*x)[0].cpu(), *map(torch.tensor, rows), error=IndexError
    )
