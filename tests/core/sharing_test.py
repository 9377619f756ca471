"""Sending a tensor to another process leaves it, and everything that points at it, in place."""

import os
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from support import held_stream, run_python


def sent(tensor):
    return ForkingPickler.loads(ForkingPickler.dumps(tensor))


@pytest.mark.parametrize("size", [3, 5000, 3 << 20])
def test_graphs_aliases_and_queued_work_follow_a_shared_tensor(size):
    before, x, after = (torch.full((size,), value, device="npu") for value in (1.0, 2.0, 3.0))
    address, alias, graph = (
        x.data_ptr(),
        torch.from_dlpack(torch.to_dlpack(x)),
        torch.npu.NPUGraph(),
    )
    with torch.npu.graph(graph):
        y = x * 10
    with torch.npu.stream(side := torch.npu.Stream()):
        side.wait_stream(torch.npu.default_stream())
        x.add_(1)
    stats = torch.npu.memory_stats()
    received = sent(x)
    assert (x.data_ptr(), torch.npu.memory_stats()) == (address, stats)
    received.add_(1)
    sent(alias[1:]).add_(1)
    graph.replay()
    assert [t.unique().tolist() for t in (before, alias, y, after)] == [[1], [4, 5], [40, 50], [3]]


def test_a_block_is_not_reused_until_its_receiver_and_its_queued_work_are_done():
    baseline = torch.npu.memory_allocated()
    x = torch.ones(4096, device="npu")
    received = sent(x)
    x.mul_(2).add_(1)
    del x
    tenants = [torch.zeros(4096, device="npu") for _ in range(8)]
    assert received.eq(3).all()
    with held_stream():
        received.fill_(7)
        del received
        torch.npu.ipc_collect()
        assert torch.npu.memory_allocated() == baseline + 9 * 16384
    assert not torch.stack(tenants).any()
    del tenants
    assert torch.npu.memory_allocated() == baseline


def test_sharing_leaks_no_descriptor():
    def count():
        torch.npu.empty_cache()
        links = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
        return sum("memfd:cardless" in os.path.realpath(link) for link in links)

    before = count()
    for _ in range(5):
        assert sent(torch.ones(4 << 20, device="npu"))[-1] == 1
    # The thread that serves descriptors closes its own just after it has sent it.
    assert count() <= before + 2


@pytest.mark.parametrize("settings", ["", "expandable_segments:True"])
def test_another_process_shares_a_tensor_that_stays_in_place(tmp_path, settings):
    (tmp_path / "share.py").write_text("""if True:
        import os, torch, cardless

        def child(weight, pipe):
            unwritten, kept = pipe.recv()
            padded = torch.empty_like(unwritten)
            padded[:2] = 6
            unwritten.copy_(padded)
            weight.add_(1)
            pipe.send(weight[4:])
            pipe.recv()
            pipe.send((kept.tolist(), cardless.findings()))
            os._exit(0)  # It ends without a word, as if it had crashed.

        if __name__ == "__main__":
            context = torch.multiprocessing.get_context("spawn")
            weight, unwritten = torch.ones(8).npu(), torch.empty(4, device="npu")
            graph = torch.npu.NPUGraph()
            with torch.npu.graph(graph):
                y = weight * 2
            pipe, childs = context.Pipe()
            process = context.Process(target=child, args=(weight, childs))
            process.start()
            childs.close()
            baseline = torch.npu.memory_allocated()
            pipe.send((unwritten, torch.full((3,), 5.0, device="npu")))
            tenant = torch.zeros(3, device="npu")
            pipe.recv().add_(1)
            graph.replay()
            assert y.tolist() == [4] * 4 + [6] * 4
            assert unwritten[:2].tolist() == [6, 6]
            pipe.send(None)
            assert pipe.recv() == ([5, 5, 5], [])
            process.join()
            assert not tenant.cpu().any()
            del tenant
            assert torch.npu.memory_allocated() == baseline
            assert cardless.findings() == []
    """)
    result = run_python(
        tmp_path / "share.py",
        CARDLESS_SANITIZE="0" if settings else "1",
        PYTORCH_NPU_ALLOC_CONF=settings,
    )
    assert result.returncode == 0, result.stderr
