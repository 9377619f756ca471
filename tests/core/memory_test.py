import pickle

import pytest
import torch
from support import build_c, held_stream, run_script
from torch.cuda import _memory_viz

import torch_npu

MIB = 1 << 20


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="npu:1")


@pytest.fixture(autouse=True)
def _nothing_is_cached():
    torch.npu.init()
    torch.npu.empty_cache()
    torch.npu.reset_peak_memory_stats(1)


def test_statistics_follow_the_cards_block_sizes():
    small, large = block(1), block(3 * MIB)
    stats = torch.npu.memory_stats("npu:1")
    assert stats["allocated_bytes.small_pool.current"] == 512
    assert stats["requested_bytes.all.current"] == 3 * MIB + 1
    assert stats["inactive_split_bytes.large_pool.current"] == 17 * MIB
    assert torch.npu.mem_get_info(1) == (64 * 1024 * MIB - 22 * MIB, 64 * 1024 * MIB)
    assert f"{22 * 1024} KiB" in torch.npu.memory_summary(1)
    del small, large
    assert (torch.npu.memory_allocated(1), torch.npu.memory_reserved(1)) == (0, 22 * MIB)
    assert torch.npu.max_memory_allocated(1) == 3 * MIB + 512
    torch.npu.empty_cache()
    assert torch.npu.memory_reserved(1) == 0


def test_the_fraction_limits_memory_after_the_cache_is_given_back():
    torch.npu.set_per_process_memory_fraction(1 / 1024, 1)
    try:
        block(40 * MIB)
        kept = block(50 * MIB)
        with pytest.raises(torch.OutOfMemoryError, match=r"^NPU out of memory.*64\.00 MiB allowed"):
            block(30 * MIB)
        assert kept[:3].fill_(2).sum() == 6
    finally:
        torch.npu.set_per_process_memory_fraction(1.0, 1)


def test_raw_allocations():
    address = torch.npu.caching_allocator_alloc(MIB, 1, torch.npu.Stream(1))
    assert torch.npu.memory_allocated(1) == MIB
    torch.npu.caching_allocator_delete(address)
    assert torch.npu.memory_allocated(1) == 0
    with pytest.raises(RuntimeError, match="invalid device pointer"):
        torch.npu.caching_allocator_delete(address)


def test_a_pool_keeps_its_memory_apart_while_it_lives():
    pool = torch.npu.MemPool()
    with torch.npu.use_mem_pool(pool, 1):
        address = block(100).data_ptr()
    assert block(100).data_ptr() != address
    torch.npu.empty_cache()
    assert [segment["address"] for segment in pool.snapshot()] == [address]
    block(100)
    del pool
    assert [segment["segment_pool_id"] for segment in cached_on(1)] == [(0, 0)]


def cached_on(device):
    return [segment for segment in torch.npu.memory_snapshot() if segment["device"] == device]


@pytest.mark.parametrize("erases", [False, True])
def test_erase_stream_lets_a_block_be_reused_at_once(erases):
    other, x = torch.npu.Stream(1), block(100)
    address = x.data_ptr()
    with torch.npu.stream(other), held_stream():
        x.record_stream(other)
        if erases:
            torch_npu.erase_stream(x, other)
        del x
        with torch.npu.stream(torch.npu.default_stream(1)):
            assert (block(100).data_ptr() == address) == erases


def test_pytorchs_viewer_reads_a_snapshot(tmp_path):
    torch.npu.memory._record_memory_history()
    kept = block(3 * MIB)
    block(100)
    torch.npu.memory._dump_snapshot(tmp_path / "snapshot.pickle")
    torch.npu.memory._record_memory_history(None)
    snapshot = pickle.loads((tmp_path / "snapshot.pickle").read_bytes())

    events = snapshot["device_traces"][1]
    assert [event["action"] for event in events[:2]] == ["segment_alloc", "alloc"]
    assert [event["action"] for event in events[-2:]] == ["free_requested", "free_completed"]
    assert events[1]["addr"] == kept.data_ptr()
    assert events[1]["frames"][0]["name"] == "block"
    assert "17.0MiB (0.0% internal) free" in _memory_viz.segsum(snapshot)
    assert "3.0MiB" in _memory_viz.trace(snapshot)


@pytest.mark.parametrize(("expandable", "fits"), [("False", False), ("True", True)])
def test_expandable_segments_undo_fragmentation(expandable, fits):
    source = """
        import torch
        def block(mib):
            return torch.empty(mib << 20, dtype=torch.uint8, device="npu")
        block(160)
        kept = block(20).fill_(3)  # It pins the segment of 160 MiB.
        try:
            block(170).fill_(1)
            print(True, kept.min().item())
        except torch.OutOfMemoryError:
            print(False, kept.min().item())
    """
    options = {"PYTORCH_NPU_ALLOC_CONF": f"expandable_segments:{expandable}"}
    assert run_script(source, CARDLESS_MEMORY="256MiB", **options) == f"{fits} 3"


def test_a_pluggable_allocator_is_called(tmp_path):
    counting = """
        #include <stdlib.h>
        long live;
        void* take(size_t size, int device, void* stream) { live += size; return malloc(size); }
        void give(void* at, size_t size, int device, void* stream) { live -= size; free(at); }
    """
    library = build_c(counting, tmp_path / "counting.so")
    source = f"""
        import ctypes, pytest, torch
        live = ctypes.c_long.in_dll(ctypes.CDLL("{library}"), "live")
        allocator = torch.npu.NPUPluggableAllocator("{library}", "take", "give")
        torch.npu.change_current_allocator(allocator)
        x = torch.ones(256, device="npu")
        print(live.value, x.tolist()[0])
        with pytest.raises(RuntimeError, match="already initialized"):
            torch.npu.change_current_allocator(allocator)
        del x
        print(live.value)
    """
    assert run_script(source).split() == ["1024", "1.0", "0"]


def test_emptying_the_cache_waits_for_the_device_as_on_the_card():
    torch.npu._sleep(10_000_000)
    host = torch.ones(4, device="npu").to("cpu", non_blocking=True)
    torch.npu.empty_cache()
    assert torch.npu.current_stream().query()
    assert host.tolist() == [1] * 4


def test_zeros_take_no_host_memory_until_they_are_written():
    source = """
        import resource, torch
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        torch.ones(1, device="npu").item()
        before = peak()
        cache = torch.zeros(56 << 30, dtype=torch.int8, device="npu")
        cache[1 << 35 :][:3] = 7
        print(cache[(1 << 35) - 1 :][:5].tolist(), peak() - before < 256)
    """
    assert run_script(source) == "[0, 7, 7, 7, 0] True"


@pytest.mark.parametrize("value", [0.0, -0.0, 2.0])
def test_a_large_fill_overwrites_exactly_its_own_elements(value, mode):
    whole = torch.empty(12 * MIB, device="npu")
    whole[: 5 * MIB] = whole[-MIB:] = 1
    whole[3:-5].fill_(value)
    expected = torch.ones(12 * MIB)
    expected[3:-5] = value
    assert torch.equal(whole.cpu().view(torch.int32), expected.view(torch.int32))
