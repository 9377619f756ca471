"""Loads, stores and atomics of Triton kernels, and the bugs that are found in them."""

import json
import textwrap

import pytest
import torch
import triton
import triton.language as tl
from support import assert_ran, held_stream, run_cardless, sample
from triton_support import DEVICE, IS_VENDORS, assert_same

import cardless


@triton.jit
def copy_block(x, out, rows, columns, x_row, x_column, out_row, out_column):
    i = tl.program_id(0) * 8 + tl.arange(0, 8)[:, None]
    j = tl.program_id(1) * 32 + tl.arange(0, 32)[None, :]
    mask = (i < rows) & (j < columns)
    values = tl.load(x + i * x_row + j * x_column, mask=mask)
    tl.store(out + (i * out_row + j * out_column), values, mask=mask)


@pytest.mark.parametrize("dtype", [torch.bool, torch.bfloat16, torch.float32, torch.int64])
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:19, :45],
        lambda x: x[:45, :19].T,
        lambda x: x[3:41:2, 1:91:2],
        lambda x: x[5, :45].expand(19, 45),
        lambda x: x[:19, 7:8].expand(19, 45),
    ],
)
def test_strided_blocks(mode, dtype, view):
    x = sample(50, 100, dtype=dtype)
    source, out = view(x.to(DEVICE)), torch.zeros(21, 47, dtype=dtype, device=DEVICE)
    copy_block[3, 2](source, out[1:, 1:], 19, 45, *source.stride(), *out.stride())
    assert_ran("triton::copy_block", mode)
    assert_same(out, torch.nn.functional.pad(view(x), (1, 1, 1, 1)))


@triton.jit
def pick(x, places, out):
    i = tl.arange(0, 64)
    place = tl.load(places + i)
    tl.store(out + 63 - i, tl.load(x + place, mask=place >= 0, other=i.to(tl.float32)))


def test_gathers_under_any_mask(mode):
    x, places, out = sample(40), torch.randint(-20, 40, (64,)), torch.empty(64, device=DEVICE)
    places[10:30] = torch.arange(20)
    pick[(1,)](x.to(DEVICE), places.to(DEVICE), out)
    assert_same(out, torch.where(places >= 0, x[places], torch.arange(64.0)).flip(0))


@triton.jit
def sum_by_block_pointers(x, out, rows, columns):
    block = tl.make_block_ptr(x, (rows, columns), (columns, 1), (0, 0), (8, 16), (1, 0))
    total = tl.zeros((8, 16), tl.float32)
    for _ in range(0, columns, 16):
        total += tl.load(block, boundary_check=(0, 1), padding_option="zero")
        block = tl.advance(block, (0, 16))
    target = tl.make_block_ptr(out, (rows,), (1,), (0,), (8,), (0,))
    tl.store(target, tl.sum(total, 1), boundary_check=(0,))


@triton.jit
def sum_by_descriptor(x, out, rows, columns):
    descriptor = tl.make_tensor_descriptor(x, [rows, columns], [columns, 1], [8, 16])
    total = tl.zeros((8, 16), tl.float32)
    for start in range(0, columns, 16):
        total += descriptor.load([0, start])
    tl.store(out + tl.arange(0, 8), tl.sum(total, 1), mask=tl.arange(0, 8) < rows)


@pytest.mark.parametrize("kernel", [sum_by_descriptor, *[sum_by_block_pointers] * IS_VENDORS])
def test_blocks_with_boundaries(mode, kernel):
    x, out = sample(5, 40), torch.empty(5, device=DEVICE)
    kernel[(1,)](x.to(DEVICE), out, 5, 40)
    torch.testing.assert_close(out.cpu(), x.sum(1))


@triton.jit
def walk(x, y, out, steps):
    i = tl.arange(0, 4)
    uniform, spreading = x + i, x + i
    total = tl.zeros((4,), tl.float32)
    for step in range(steps):
        source = x if step % 2 == 0 else y
        total += tl.load(uniform) + 10 * tl.load(spreading) + 100 * tl.load(source + i)
        uniform += 4
        spreading += i
    tl.store(out + i, total + tl.load(uniform))


def test_pointers_that_loops_and_branches_change(mode):
    x, y, out = torch.arange(16.0), -torch.arange(4.0), torch.empty(4, device=DEVICE)
    walk[(1,)](x.to(DEVICE), y.to(DEVICE), out, 3)
    i = torch.arange(4.0)
    assert_same(out, (4 * i + 24) + 10 * 6 * i + 100 * i)


@triton.jit
def update(target, places, values, old, operation: tl.constexpr):
    i = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(old + i, operation(target + tl.load(places + i), tl.load(values + i)))


ATOMICS = {
    "add": torch.add,
    "max": torch.maximum,
    "min": torch.minimum,
    "and": torch.bitwise_and,
    "or": torch.bitwise_or,
    "xor": torch.bitwise_xor,
    "xchg": lambda old, new: new,
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *((name, torch.int32) for name in ATOMICS),
        *(("add", torch.float32), ("add", torch.float16), ("max", torch.float32)),
    ],
)
def test_atomics_happen_in_the_order_of_the_programs(name, dtype):
    places, values, expected = (
        torch.randint(0, 5, (48,)),
        sample(48, dtype=dtype),
        sample(5, dtype=dtype),
    )
    target, old = expected.to(DEVICE), torch.empty(48, dtype=dtype, device=DEVICE)
    update[(3,)](target, places.to(DEVICE), values.to(DEVICE), old, getattr(tl, f"atomic_{name}"))
    before = []
    for place, value in zip(places, values, strict=True):
        before.append(expected[place].clone())
        expected[place] = ATOMICS[name](expected[place], value)
    assert_same(target, expected)
    if name != "max":  # Upstream Triton splits a float's by its sign, and so reorders the lanes.
        assert_same(old, torch.stack(before))


@triton.jit
def column_sums(x, sums, locked_sums, lock):
    columns = tl.arange(0, 256)
    part = tl.sum(
        tl.exp(tl.load(x + tl.program_id(0) * 16384 + tl.arange(0, 64)[:, None] * 256 + columns)), 0
    )
    tl.atomic_add(sums + columns, part)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(locked_sums + columns, tl.load(locked_sums + columns) + part)
    tl.atomic_xchg(lock, 0)


def test_the_thread_count_changes_no_bit(mode):
    x, before, results = sample(100 * 64, 256), torch.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            sums = torch.zeros(2, 256, device=DEVICE)
            column_sums[(100,)](
                x.to(DEVICE), *sums, torch.zeros(1, dtype=torch.int32, device=DEVICE)
            )
            results += sums.cpu()
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(results[0], x.double().exp().sum(0).float())
    assert all(torch.equal(results[0], other) for other in results)


@triton.jit
def barrier(counter):
    tl.atomic_add(counter, 1)
    while tl.atomic_add(counter, 0) < tl.num_programs(0):
        pass


def test_waiting_for_a_later_program_is_an_error_and_no_hang():
    barrier[(2,)](torch.zeros(1, dtype=torch.int32, device=DEVICE))
    with pytest.raises(NotImplementedError, match="waits for a later program"):
        torch.accelerator.synchronize()


@triton.jit
def shifted_copy(x, out, read_shift, write_shift, count):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    values = tl.load(x + read_shift + i)
    tl.store(out + write_shift + i, values, mask=i < count)


LOAD_LINE = shifted_copy.fn.__code__.co_firstlineno + 3


@pytest.mark.parametrize(
    ("shift", "program", "element"), [(3, 1, 128), (-2, 0, -2), (2**30, 0, 2**30)]
)
def test_a_store_out_of_bounds_is_an_error_and_touches_nothing(mode, shift, program, element):
    # The allocator puts these side by side.
    before, out, after = (torch.zeros(128, device=DEVICE) for _ in range(3))
    shifted_copy[(2,)](torch.ones(128, device=DEVICE), out, 0, shift, 128)
    message = (
        rf"triton::shifted_copy.*program \({program}, 0, 0\) at .*memory_test.py:{LOAD_LINE + 1}, "
        rf"it writes out of bounds, to element {element} of `out`, whose storage has the "
        "elements 0 to 127"
    )
    with pytest.raises(IndexError, match=message):
        torch.accelerator.synchronize()
    assert not before.any()
    assert not after.any()


def test_a_view_may_reach_all_of_its_storage():
    x, out = torch.arange(128.0, device=DEVICE), torch.zeros(128, device=DEVICE)
    shifted_copy[(2,)](x[100:101], out[5:6], -100, -5, 128)
    assert_same(out, x.cpu())


def test_a_stray_load_is_an_error_only_if_its_value_is_used(mode):
    x, out = torch.arange(100.0, device=DEVICE), torch.zeros(128, device=DEVICE)
    shifted_copy[(2,)](x, out, 0, 0, 100)
    assert_same(out[:100], x.cpu())
    (note,) = (it for it in cardless.findings() if "`x`" in it.message and it.rule == "stray-load")
    assert (note.severity, note.line) == ("note", LOAD_LINE)
    assert "program (1, 0, 0) reads element 100 of `x`" in note.message

    shifted_copy[(2,)](x, out, 0, 0, 101)
    message = rf"\(1, 0, 0\) at .*:{LOAD_LINE}, it reads out of bounds, from element 100 of `x`"
    with pytest.raises(IndexError, match=message):
        torch.accelerator.synchronize()


@triton.jit
def extreme(x, out, is_max: tl.constexpr):
    values = tl.load(x + tl.arange(0, 128))
    tl.store(out, tl.max(values) if is_max else tl.min(values))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int32])
@pytest.mark.parametrize("is_max", [True, False])
def test_a_stray_load_that_could_win_a_reduction_is_an_error(dtype, is_max):
    x = torch.arange(-50, 50).to(DEVICE, dtype)
    extreme[(1,)](x, torch.zeros(1, device=DEVICE), is_max)
    with pytest.raises(IndexError, match="reads out of bounds, from element 100"):
        torch.accelerator.synchronize()


@triton.jit
def copy_through_table(table, count):
    source = tl.load(table + 2 * tl.program_id(0)).to(tl.pointer_type(tl.float32))
    target = tl.load(table + 2 * tl.program_id(0) + 1).to(tl.pointer_type(tl.float32))
    for start in range(0, count, 1024):
        i = start + tl.arange(0, 1024)
        tl.store(target + i, tl.load(source + i, mask=i < count), mask=i < count)


def table_of(*tensors):
    return torch.tensor([tensor.data_ptr() for tensor in tensors], device=DEVICE)


def test_a_table_reaches_tensors_that_are_freed_before_the_launch_runs(mode):
    x, middle, out = sample(20_000), *torch.empty(2, 20_000, device=DEVICE)
    on_card, doubled = x.to(DEVICE), torch.empty(20_000, device=DEVICE)
    table = table_of(doubled, out)
    with held_stream():
        # Fusion would drop the write of `doubled` if it did not see the kernel's read.
        torch.add(torch.mul(on_card, 2, out=doubled), 1, out=middle)
        copy_through_table[(1,)](table, 20_000)
        del doubled
        torch.empty(10, device=DEVICE)
    assert_same(out, 2 * x)


def test_an_address_from_a_table_has_bounds_too():
    x, out = torch.ones(200, device=DEVICE), torch.zeros(100, device=DEVICE)
    copy_through_table[(1,)](table_of(x, out), 101)
    with pytest.raises(IndexError, match="byte 400 of a tensor of 400 bytes"):
        torch.accelerator.synchronize()
    copy_through_table[(1,)](torch.tensor([x.data_ptr(), 64], device=DEVICE), 1)
    with pytest.raises(IndexError, match="the address 0x40, which is in no tensor"):
        torch.accelerator.synchronize()


SANITIZED = """
    import torch, triton, triton.language as tl

    device = torch.accelerator.current_accelerator()
    side = torch.Stream(device)

    @triton.jit
    def copy(x, out, read_step, write_step, first):
        i = first + tl.arange(0, 16)
        values = tl.load(x + tl.program_id(0) * read_step + i)
        tl.store(out + tl.program_id(0) * write_step + i, values)

    @triton.jit
    def shift(x):
        i = tl.program_id(0) * 16 + tl.arange(0, 16)
        tl.store(x + i, tl.load(x + i + 1))

    @triton.jit
    def add_up(x, out):
        tl.atomic_add(out, tl.load(x + tl.program_id(0)))

    @triton.jit
    def fill_through(table):
        tl.store(tl.load(table).to(tl.pointer_type(tl.float32)) + tl.arange(0, 16), 7.0)

    def fresh():
        tensors = torch.arange(64.0, device=device), torch.zeros(64, device=device)
        torch.accelerator.synchronize()
        return tensors

    @triton.jit
    def double_rows(x):
        row = x + tl.program_id(0) * 10 + tl.arange(0, 16)
        tl.store(row, 2 * tl.load(row), mask=tl.arange(0, 16) < 10)

    def sound_programs():
        x, out = fresh()
        copy[(4,)](x, out, 16, 16, 0)
        copy[(4,)](x, out, 0, 0, 0)  # They all store the same values.
        add_up[(64,)](x, out)
        double_rows[(4,)](x)  # Each reads a part of the next row too, and discards it.

    def programs_store_to_one_place():
        copy[(2,)](*fresh(), 16, 8, 0)

    def a_program_reads_what_another_stores():
        shift[(2,)](fresh()[0])

    def sound_streams():
        x, out = fresh()
        with side:
            copy[(1,)](x, out, 0, 0, 0)
        copy[(1,)](x, out, 0, 0, 16)
        out[32:].add_(1)

    def streams_meet():
        x, out = fresh()
        with side:
            copy[(1,)](x, out, 0, 0, 0)
            copy[(1,)](x, out, 0, 0, 32)
        out[15:20].sum()

    def streams_meet_through_a_table():
        x, out = fresh()
        table = torch.tensor([out.data_ptr(), x.data_ptr()], device=device)
        with side:
            x.sum(), out[16:].sum()
            out[:4].sum()
        fill_through[(1,)](table)

    def a_block_is_reused():
        x, out = fresh()
        with side:
            copy[(1,)](x, out, 0, 0, 0)
        del x
        torch.ones(64, device=device)

    def sound_empty():
        out = torch.empty(64, device=device)
        copy[(2,)](fresh()[0], out, 16, 16, 0)
        copy[(1,)](out, out[32:], 0, 0, 0)
        out[:48].cpu()
        other = torch.empty(16, device=device)
        fill_through[(1,)](torch.tensor([other.data_ptr()], device=device))
        other.cpu()

    def an_output_is_left_unwritten():
        out = torch.empty(64, device=device)
        copy[(3,)](fresh()[0], out, 16, 16, 0)
        out.cpu()

    def an_accumulator_is_not_zeroed():
        out = torch.empty(1, device=device)
        add_up[(4,)](fresh()[0], out)
        out.cpu()
"""
FINDINGS = {
    "sound_programs": None,
    "programs_store_to_one_place": (
        "program-race",
        "program (0, 0, 0) writes and program (1, 0, 0) writes element 8 of `out`",
    ),
    "a_program_reads_what_another_stores": (
        "program-race",
        "program (0, 0, 0) reads and program (1, 0, 0) writes element 16 of `x`",
    ),
    "sound_streams": None,
    "streams_meet": (
        "stream-race",
        "reads memory that triton::copy on stream 1 of device 0 writes",
    ),
    "streams_meet_through_a_table": ("stream-race", "triton::fill_through on stream 0"),
    "a_block_is_reused": ("reused-block", "triton::copy on stream 1 of device 0 reads"),
    "sound_empty": None,
    "an_output_is_left_unwritten": ("unwritten-value", "out.cpu()"),
    "an_accumulator_is_not_zeroed": ("unwritten-value", "torch.empty(1"),
}


@pytest.fixture(scope="module")
def sanitizer_findings(tmp_path_factory):
    script = tmp_path_factory.mktemp("sanitized") / "script.py"
    driver = f"""
    import cardless, json
    seen, found = set(), {{}}
    for name in {list(FINDINGS)}:
        globals()[name]()
        torch.accelerator.synchronize()
        found[name] = [(f.rule, f.message) for f in cardless.findings() if f.message not in seen]
        seen.update(message for _, message in found[name])
    print(json.dumps(found))
    """
    script.write_text(textwrap.dedent(SANITIZED + driver))
    result = run_cardless("run", script)
    assert result.returncode == 3, result.stderr
    return json.loads(result.stdout.splitlines()[0])


@pytest.mark.parametrize("name", FINDINGS)
def test_the_sanitizer_sees_the_true_accesses(sanitizer_findings, name):
    if FINDINGS[name] is None:
        assert sanitizer_findings[name] == []
    else:
        ((rule, message),) = sanitizer_findings[name]
        assert rule == FINDINGS[name][0]
        assert FINDINGS[name][1] in message
