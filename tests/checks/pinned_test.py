"""A sound program that uses pinned memory behaves under the sanitizer as it does without."""

import ctypes
import os
import socket
import termios
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from support import build_c, held_stream, run_script

import cardless

os.environ.update(CARDLESS_SANITIZE="1", CARDLESS_RULES="enforce")


@pytest.fixture(autouse=True)
def found():
    """Gives the findings since it was last called. A test has to take all that it causes."""
    counts = {finding.message: finding.count for finding in cardless.findings()}

    def take():
        torch.npu.synchronize()
        new = [f for f in cardless.findings() if f.count != counts.get(f.message)]
        counts.update({finding.message: finding.count for finding in new})
        return [(finding.rule, finding.code) for finding in new]

    torch.npu.init()
    yield take
    assert take() == []


def count_mappings():
    return len(Path("/proc/self/maps").read_text().splitlines())


def through_file(source, target, path):
    with path.open("w+b", buffering=0) as file:
        file.write(source)
        file.seek(0)
        file.readinto(target)


def through_vectors(source, target, path):
    with path.open("w+b") as file:
        os.pwritev(file.fileno(), [source[:5], source[5:]], 0)
        os.readv(file.fileno(), [target[:9], target[9:]])


def through_socket(source, target, path):
    sender, receiver = socket.socketpair()
    with sender, receiver:
        sender.sendmsg([source[:7]])
        sender.sendall(source[7:])
        receiver.recvmsg_into([target[:3]])
        receiver.recv_into(target[3:], 0, socket.MSG_WAITALL)


def through_stdio_and_dlsym(source, target, path):
    source.tofile(path)
    with path.open("rb") as file:
        address = ctypes.c_void_p(target.ctypes.data)
        assert ctypes.CDLL(None).read(file.fileno(), address, target.nbytes) == target.nbytes


@pytest.mark.parametrize("width", [100, 5000])
@pytest.mark.parametrize("downloads", [False, True])
@pytest.mark.parametrize(
    "move", [through_file, through_vectors, through_socket, through_stdio_and_dlsym]
)
def test_system_calls_reach_the_rows_beside_a_pending_copy(move, downloads, width, tmp_path):
    values = torch.arange(3.0 * width).view(3, width)
    rows, on_card = values.pin_memory(), torch.full((width,), -1.0, device="npu")
    array = rows.numpy()
    with held_stream():
        if downloads:
            rows[1].copy_(on_card, non_blocking=True)
        else:
            on_card.copy_(rows[1], non_blocking=True)
        # The source of an upload may itself be read.
        source = 0 if downloads else 1
        move(array[source], array[2], tmp_path / "rows")
    torch.npu.synchronize()
    assert torch.equal(rows[2], values[source])
    assert torch.equal(on_card.cpu(), torch.full((width,), -1.0) if downloads else values[1])
    assert torch.equal(rows[1], on_card.cpu())


def test_a_system_call_that_was_blocked_before_the_copy_began_completes():
    rows = torch.zeros(2, 16).pin_memory()
    sender, receiver = socket.socketpair()
    with sender, receiver:
        thread = threading.Thread(target=receiver.recv_into, args=(rows[1].numpy(),))
        thread.start()
        time.sleep(0.05)  # The other order has to work too.
        rows[0].copy_(torch.ones(16, device="npu"), non_blocking=True)
        sender.sendall(np.full(16, 2, np.float32))
        thread.join()
    torch.npu.synchronize()
    assert rows.tolist() == [[1] * 16, [2] * 16]


def test_an_ioctl_writes_beside_a_pending_copy():
    rows = torch.zeros(2, 1, dtype=torch.int32).pin_memory()
    sender, receiver = socket.socketpair()
    with sender, receiver:
        sender.sendall(b"12345")
        rows[0].copy_(torch.ones(1, dtype=torch.int32, device="npu"), non_blocking=True)
        address = ctypes.c_void_p(rows[1].data_ptr())
        assert ctypes.CDLL(None).ioctl(receiver.fileno(), termios.FIONREAD, address) == 0
    torch.npu.synchronize()
    assert rows.tolist() == [[1], [5]]


def test_a_library_that_is_loaded_during_a_copy_makes_system_calls(tmp_path):
    source = """
        #include <unistd.h>
        long save(int file, void* data) { return write(file, data, 4); }"""
    rows = torch.tensor([[0], [7]], dtype=torch.int32).pin_memory()
    rows[0].copy_(torch.ones(1, dtype=torch.int32, device="npu"), non_blocking=True)
    library = ctypes.CDLL(build_c(source, tmp_path / "save.so"))
    with (tmp_path / "row").open("wb") as file:
        assert library.save(file.fileno(), ctypes.c_void_p(rows[1].data_ptr())) == 4
    assert np.fromfile(tmp_path / "row", np.int32).tolist() == [7]


def test_a_system_call_that_is_too_early_is_a_finding_and_succeeds(found, tmp_path):
    array = torch.ones(8, device="npu").to("cpu", non_blocking=True).numpy()
    with (tmp_path / "early").open("wb", buffering=0) as file:
        written = file.write(array)
    assert (written, found()) == (32, [("pinned-race", "written = file.write(array)")])


def test_a_download_that_has_run_but_was_not_awaited_is_still_watched(found):
    host = torch.zeros(1 << 19).pin_memory()
    host.copy_(torch.ones(1 << 19, device="npu"), non_blocking=True)
    cardless._C.call_unseen(torch.npu.synchronize)
    total = host.numpy().sum()
    assert (total, found()) == (1 << 19, [("pinned-race", "total = host.numpy().sum()")])


def test_copies_through_one_buffer_keep_their_order():
    host, x = torch.zeros(4, 600).pin_memory(), torch.randn(4, 600)
    on_card = x.npu()
    for step in range(3):
        host.copy_(on_card + step, non_blocking=True)
        host[:, 1::2].copy_(on_card[:, 0::2], non_blocking=True)
        back = host.to("npu", non_blocking=True)
    expected = x + 2
    expected[:, 1::2] = x[:, 0::2]
    assert torch.equal(back.cpu(), expected)
    assert torch.equal(host, expected)


def test_many_tensors_and_pending_copies_leave_the_process_its_mappings(found):
    before, descriptors = count_mappings(), len(os.listdir("/proc/self/fd"))
    samples = [torch.empty(2, pin_memory=True) for _ in range(70_000)]
    assert count_mappings() - before < 1000
    assert len(os.listdir("/proc/self/fd")) == descriptors
    on_card = torch.tensor([3.0, 4.0], device="npu")
    for sample in samples[::2]:
        sample.copy_(on_card, non_blocking=True)
    assert count_mappings() - before < 20_000
    sample.tolist()
    assert found() == [("pinned-race", "sample.tolist()")]
    assert torch.stack(samples[::2]).eq(on_card.cpu()).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_its_own_copy_even_beside_a_pending_copy():
    rows = torch.ones(2, 8).pin_memory()
    array = rows.numpy()
    rows[0].copy_(torch.zeros(8, device="npu"), non_blocking=True)
    changed, tell = os.pipe()
    if (child := os.fork()) == 0:
        os.readv(changed, [array[1, :1]])
        total = int(array[1].sum())
        array[1] = 9
        os._exit(total)
    array[1] = 2
    os.write(tell, np.float32(5).tobytes())
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 5 + 7
    torch.npu.synchronize()
    assert rows.tolist() == [[0] * 8, [2] * 8]


def test_a_graph_copies_to_and_from_pinned_memory():
    source, target = torch.zeros(4).pin_memory(), torch.zeros(4).pin_memory()
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        target.copy_(source.to("npu", non_blocking=True) * 2, non_blocking=True)
    for step in range(3):
        source.fill_(step)
        graph.replay()
        torch.npu.synchronize()
        assert target.tolist() == [2 * step] * 4


@pytest.mark.parametrize(
    ("step", "expected"), [("dist.all_reduce(x)", []), ("x += 1", ["pinned-race"])]
)
def test_a_peer_may_tell_that_a_copy_before_a_collective_is_done(step, expected):
    source = f"""
        import time, torch, torch.distributed as dist, cardless
        dist.init_process_group("hccl", rank=0, world_size=1, store=dist.HashStore())
        staged = torch.ones(4).pin_memory()
        x = staged.to("npu", non_blocking=True)
        {step}
        time.sleep(1)  # This stands for a message from a rank that has the collective's result.
        staged[0] = 2
        print([finding.rule for finding in cardless.findings()])
    """
    assert run_script(source, CARDLESS_SANITIZE="1") == str(expected)
