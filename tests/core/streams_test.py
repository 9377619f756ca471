import pytest
import torch
from support import held_stream, run_script

import cardless


def test_a_stream_context_restores_both_devices():
    side = torch.npu.Stream("npu:1")
    with torch.npu.stream(side):
        assert torch.npu.current_device() == 1
        assert torch.npu.current_stream() == side != torch.npu.default_stream()
    assert torch.npu.current_device() == 0
    assert torch.npu.current_stream(1) == torch.npu.default_stream(1)
    assert torch.npu.ExternalStream(side.npu_stream, 1) == side


@pytest.mark.parametrize("device", [0, 1])
def test_a_stream_waits_for_another(device):
    side = torch.npu.Stream(device)
    with held_stream():
        event = torch.npu.current_stream().record_event()
        assert side.query()
        side.wait_event(event)
        assert not event.query()
        assert not side.query()
    side.synchronize()
    assert event.query()


def test_events_time_a_stream_while_others_go_on():
    start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
    start.record()
    torch.npu._sleep(20_000_000)
    end.record()
    assert start.elapsed_time(end) >= 20
    with pytest.raises(ValueError, match="enable_timing"):
        torch.npu.current_stream().record_event().elapsed_time(end)


def test_record_stream_delays_the_reuse_of_a_block():
    side = torch.npu.Stream()
    x = torch.empty(3 << 20, device="npu")
    address = x.data_ptr()
    with torch.npu.stream(side):
        hold = cardless._C.Hold()
    x.record_stream(side)
    del x
    other = torch.empty(3 << 20, device="npu")
    hold.release()
    assert other.data_ptr() != address


def test_pinned_copies_are_asynchronous():
    source = torch.ones(4).pin_memory()
    assert source.is_pinned()
    assert torch.npu.host_memory_stats()["allocated_bytes.current"] >= 16
    with held_stream():
        result = (source.npu(non_blocking=True) + 1).to("cpu", non_blocking=True)
        source.fill_(5)  # As on the card, the upload has not read it yet.
        del source
    torch.npu.synchronize()
    assert result.is_pinned()
    assert result.tolist() == [6] * 4


def test_a_data_loader_with_workers_pins():
    torch.npu.init()
    data = torch.arange(12.0)
    batches = list(torch.utils.data.DataLoader(data, batch_size=4, num_workers=2, pin_memory=True))
    assert all(batch.is_pinned() for batch in batches)
    assert sum(batch.npu(non_blocking=True).sum() for batch in batches).item() == 66


def test_launch_blocking_raises_at_the_call():
    source = """
        import pytest, torch
        x, target = torch.ones(1, 3).npu(), torch.tensor([7]).npu()
        with pytest.raises(IndexError, match="nll_loss_forward failed: Target 7"):
            torch.nn.functional.nll_loss(x, target)
        print((x @ x.T).is_npu and torch.npu.current_stream().query())
    """
    assert run_script(source, ASCEND_LAUNCH_BLOCKING="1", TASK_QUEUE_ENABLE="2") == "True"
