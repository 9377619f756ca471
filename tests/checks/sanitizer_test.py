"""Each kind of bug, and its corrected twin. The sanitizer is on for this whole file."""

import contextlib
import ctypes
import inspect
import linecache
import os

import pytest
import torch
import torch.distributed as dist
from support import held_stream

import cardless

os.environ.update(CARDLESS_SANITIZE="1", CARDLESS_RULES="enforce")


def ones(*shape):
    x = torch.ones(shape, device="npu")
    torch.npu.synchronize()
    return x


@pytest.fixture
def side():
    return torch.npu.Stream()


def findings_of(program, *arguments):
    before = {finding.message: finding.count for finding in cardless.findings()}
    program(*arguments)
    torch.npu.synchronize()
    return [f for f in cardless.findings() if f.count != before.get(f.message)]


def read_after_write(side, mended):
    x = ones(8)
    with torch.npu.stream(side):
        x.mul_(2)  # earlier
    if mended:
        torch.npu.current_stream().wait_stream(side)
    return x + 1  # later


def write_after_read(side, mended):
    x = ones(8)
    y = x.exp()  # earlier
    done = torch.npu.current_stream().record_event()
    with torch.npu.stream(side):
        if mended:
            done.wait()
        x.zero_()  # later
    torch.npu.synchronize()
    return y


def overlapping_columns(side, mended):
    x = ones(8, 8)
    x[:, 0::2].add_(1)  # earlier
    with torch.npu.stream(side):
        x[:, 1 :: 2 if mended else 3].add_(1)  # later
    torch.npu.synchronize()


def finished_but_not_awaited(side, mended):
    x = ones(8)
    with torch.npu.stream(side):
        x.fill_(3)  # earlier
    torch.ones(1 << 22).sum()  # Time passes.
    if mended:
        side.synchronize()
    x.cpu()  # later


def collective_not_awaited(side, mended):
    x = ones(8)
    work = dist.all_reduce(x, async_op=True)  # earlier
    if mended:
        work.wait()
    x.div_(2)  # later
    work.wait()


def computed_on_the_host_only_here(side, mended):
    x = ones(2, 2)
    with torch.npu.stream(side):
        y = torch.linalg.qr(x).R  # earlier
    if mended:
        side.synchronize()
    y.cpu()  # later


def written_during_a_broadcast(side, mended):
    x = ones(8)
    work = dist.broadcast(x, 0, async_op=True)  # earlier
    x.exp() if mended else x.exp_()  # later
    work.wait()


def missing_record_stream(side, mended):
    x = ones(12345)
    with torch.npu.stream(side):
        y = x * 2  # earlier
    if mended:
        x.record_stream(side)
    del x
    torch.zeros(12345, device="npu")  # later
    torch.npu.synchronize()
    return y


def early_read(side, mended):
    host = torch.zeros(8).pin_memory()
    host.copy_(ones(8), non_blocking=True)  # earlier
    if mended:
        torch.npu.current_stream().synchronize()
    host.sum()  # later


def early_read_through_numpy(side, mended):
    host = torch.zeros(8).pin_memory()
    array = host.numpy()
    host[: 4 if mended else 6].copy_(ones(8)[: 4 if mended else 6], non_blocking=True)  # earlier
    array[5:].mean()  # later
    torch.npu.synchronize()


def early_change_through_numpy(side, mended):
    host = torch.zeros(8).pin_memory()
    array = host.numpy()
    host.to("npu", non_blocking=True)  # earlier
    copied = torch.npu.current_stream().record_event()
    assert array[0] == 0
    if mended:
        copied.synchronize()
    array[0] = 1  # later


def unwritten_padding(side, mended):
    x = torch.empty(4, 8, device="npu")  # earlier
    x[:3] = 1
    y = (x @ ones(8, 8)).relu()
    (y[:3] if mended else y).sum().item()  # later


def unwritten_decision(side, mended):
    x = torch.empty(4, device="npu")  # earlier
    if mended:
        x.normal_()
    bool(x.max() > 0)  # later


def unwritten_index(side, mended):
    torch.zeros(4, dtype=torch.int64, device="npu")  # So that the index is in range after all.
    index = torch.empty(4, dtype=torch.int64, device="npu")  # earlier
    index[: 4 if mended else 3] = 0
    ones(2, 2).index_select(0, index)  # later


BUGS = {
    read_after_write: ("stream-race", "wait_stream"),
    write_after_read: ("stream-race", "event"),
    overlapping_columns: ("stream-race", "wait_stream"),
    finished_but_not_awaited: ("stream-race", "wait_stream"),
    collective_not_awaited: ("stream-race", "work.wait()"),
    computed_on_the_host_only_here: ("stream-race", "wait_stream"),
    written_during_a_broadcast: ("stream-race", "work.wait()"),
    missing_record_stream: ("reused-block", "record_stream"),
    early_read: ("pinned-race", "synchronize"),
    early_read_through_numpy: ("pinned-race", "synchronize"),
    early_change_through_numpy: ("pinned-race", "synchronize"),
    unwritten_padding: ("unwritten-value", "torch.zeros"),
    unwritten_decision: ("unwritten-value", "torch.zeros"),
    unwritten_index: ("unwritten-index", "torch.zeros"),
}


@pytest.fixture(scope="module", autouse=True)
def _group(tmp_path_factory):
    store = tmp_path_factory.mktemp("group") / "store"
    dist.init_process_group("hccl", f"file://{store}", rank=0, world_size=1)
    yield
    dist.destroy_process_group()


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_is_found_with_both_lines_and_its_twin_is_silent(bug, side, mode):
    rule, mending = BUGS[bug]
    torch.npu.empty_cache()
    assert findings_of(bug, side, True) == []
    torch.npu.empty_cache()
    [finding] = findings_of(bug, side, False)
    assert (finding.rule, finding.severity) == (rule, "error")
    assert mending in finding.message
    earlier = linecache.getline(finding.earlier_file, finding.earlier_line)
    assert (earlier.strip()[-7:], finding.code[-5:]) == ("earlier", "later")
    assert earlier in inspect.getsource(bug)


def test_a_race_in_the_backward_pass_names_its_line(side):
    def program():
        x = ones(8).requires_grad_()
        x.grad = ones(8)
        x.sum().backward()
        with torch.npu.stream(side):
            x.grad.zero_()

    [finding] = findings_of(program)
    assert "x.sum().backward()" in finding.message


@pytest.mark.filterwarnings("ignore:CAUTION")
def test_an_op_that_the_card_leaves_to_the_cpu_waits(side):
    def program():
        x = ones(8)
        with torch.npu.stream(side):
            y = x.lgamma()
        y.cpu()

    assert [finding.rule for finding in findings_of(program)] == ["cpu-fallback"]


def test_an_unwritten_index_that_fails_is_blamed():
    def program():
        x = ones(4)
        torch.full((2,), 99, device="npu")
        index = torch.empty(2, dtype=torch.int64, device="npu")
        with pytest.raises(IndexError):
            x[index].cpu()

    assert [finding.rule for finding in findings_of(program)] == ["unwritten-index"]


def test_unwritten_values_that_are_masked_or_overwritten_are_no_finding(mode):
    def program():
        x = torch.empty(4, 4, device="npu")
        x[0] = 1
        unwritten = torch.arange(4, device="npu")[:, None] > 0
        assert x.masked_fill(unwritten, 0).sum() == 4
        assert torch.where(unwritten, 0, x).sum() == 4
        assert x[torch.zeros(2, dtype=torch.int64, device="npu")].sum() == 8
        assert torch.addmm(x, ones(4, 4), ones(4, 4), beta=0).sum() == 64
        x[torch.arange(1, 4, device="npu")] = 2.0
        assert x.sum() == 28

    assert findings_of(program) == []


@pytest.mark.parametrize("uses_pointer", [False, True])
@pytest.mark.parametrize(
    "write_first_column",
    [lambda x: x[:, 0].fill_(1), lambda x: torch.mul(ones(2), 1, out=x[:, 0])],
)
@pytest.mark.parametrize(
    "make",
    [lambda: torch.empty(2, 2, device="npu"), lambda: torch.empty(0, device="npu").resize_(2, 2)],
)
def test_a_write_through_a_pointer_counts(make, write_first_column, uses_pointer):
    def program():
        x = make()
        write_first_column(x)
        torch.npu.synchronize()
        if uses_pointer:
            values = (ctypes.c_float * 4).from_address(x.data_ptr())
            values[1], values[3] = 0, 7
        result = x.add(1).tolist()
        assert not uses_pointer or result == [[2, 1], [2, 8]]

    assert [f.rule for f in findings_of(program)] == ([] if uses_pointer else ["unwritten-value"])


def test_a_graph_whose_blocks_changed_tenants_replays_as_eager_calls_run(graph_mode):
    def steps(x, total):
        for width in (4096, 64, 1024, 8):  # Each result lies where a larger one was freed.
            x = torch.empty(64, width, device="npu").copy_(x[:, :1]).cos()
        padded = torch.empty(64, 16, device="npu")
        padded[:, :8] = x
        total.add_(torch.where(torch.arange(16, device="npu") < 8, padded, 0).sum())
        return x.clone()

    def program():
        x, total, expected_total = ones(64, 1), ones(1), ones(1)
        graph = torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            y = steps(x, total)
        for _ in range(3):
            x.mul_(1.5)
            graph.replay()
            assert torch.equal(y, steps(x, expected_total))
        assert torch.equal(total, expected_total)

    assert findings_of(program) == []


def test_a_replay_updates_a_freed_intermediate_once_beside_unwritten_values():
    def program():
        cache, graph = torch.empty(4, 8, device="npu"), torch.npu.NPUGraph()
        cache[0] = 3
        with torch.npu.graph(graph):
            sums = torch.ones(4, 8, device="npu").add_(cache)
            first = sums[0].clone()
            del sums
        graph.replay()
        assert first.tolist() == [4] * 8

    assert findings_of(program) == []


@pytest.mark.parametrize("size", [1 << 10, 9 << 20])
def test_the_size_of_unwritten_values_changes_no_verdict(size):
    def sound():
        cache, is_new = torch.empty(size, device="npu"), ones(size) > 0
        assert torch.where(is_new, 1.0, cache).min() == 1
        assert torch.empty_like(cache).masked_fill(is_new, 2).max() == 2
        assert torch.empty_like(cache).pow(0).max() == 1
        assert torch.empty(2, size, device="npu")[:0].sum() == 0

    def unsound():
        torch.empty(2, size, device="npu").mul(2).clone().sum().item()

    assert findings_of(sound) == []
    assert [finding.rule for finding in findings_of(unsound)] == ["unwritten-value"]


def test_padded_integers_may_pass_through_one_op_twice():
    def program():
        table = torch.empty(2, 3, dtype=torch.int64, device="npu")
        table[0] = torch.tensor([5, 9, 7])
        rows = torch.arange(2, device="npu")
        assert table[rows][rows[:1]].tolist() == [[5, 9, 7]]
        assert table.cumsum(1).cumsum(1)[0].tolist() == [5, 19, 40]
        assert table.float().argsort().argsort()[0].tolist() == [0, 2, 1]

    assert {finding.rule for finding in findings_of(program)} == {"argsort-integers"}


INDEXED_WRITES = {
    "index_put": lambda table, rows, values: table.index_put_((rows,), values),
    "index_add": lambda table, rows, values: table.index_add_(0, rows, values),
    "scatter": lambda table, rows, values: table.scatter_(0, rows[:, None].expand(2, 4), values),
}


@pytest.mark.parametrize("write", INDEXED_WRITES)
@pytest.mark.parametrize("other", [*INDEXED_WRITES, "gather", "slice", "whole"])
@pytest.mark.parametrize("held", [False, True])
def test_streams_that_index_one_table_race_only_on_a_common_row(write, other, held, side):
    uses = INDEXED_WRITES | {
        "gather": lambda table, rows, values: table[rows],
        "slice": lambda table, rows, values: table[first:6].sum(),
        "whole": lambda table, rows, values: table.sum(),
    }

    def program():
        ours, theirs = torch.tensor([0, 2]).npu(), torch.tensor([first, 5]).npu()
        table, values = ones(8, 4), ones(2, 4)
        with held_stream() if held else contextlib.nullcontext():
            INDEXED_WRITES[write](table, ours, values)
            with torch.npu.stream(side):
                uses[other](table, theirs, values)
            side.synchronize()
        torch.npu.synchronize()

    for first in (3, 2):
        races = first == 2 or other == "whole"
        assert [finding.rule for finding in findings_of(program)] == ["stream-race"] * races


@pytest.mark.filterwarnings("ignore:CAUTION")
def test_an_op_that_the_card_leaves_to_the_cpu_waits_for_its_own_device():
    def program():
        x = torch.ones(8, device="npu:1")
        with torch.npu.stream(side := torch.npu.Stream(1)), torch.npu.device(0):
            side.wait_stream(torch.npu.default_stream(1))
            y = x.lgamma()
        y.cpu()

    assert [finding.rule for finding in findings_of(program)] == ["cpu-fallback"]
