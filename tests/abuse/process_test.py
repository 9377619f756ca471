"""Signals, exits, forks and hosts that forbid things. A hang fails by the script's time limit."""

import signal
import textwrap

import pytest
from support import build_c, run_python, run_script

import cardless


def queue_work(jit, size=6000):
    """Returns a script that queues products, hours of them at the default size."""
    return textwrap.dedent(f"""
        import os, signal, sys, threading, time, torch, cardless
        cardless.set_compile_mode(jit_compile={jit})
        x = torch.empty({size}, {size}, device="npu")
        for _ in range(3000):
            x @ x
    """)


def test_ctrl_c_ends_each_kind_of_wait():
    source = """
        import os, pytest, signal, threading, torch, cardless
        x = torch.ones(3, device="npu")
        loss = x.sum()
        hold = cardless._C.Hold()
        def fill_the_queue():
            while True:
                x * 2
        waits = [torch.npu.synchronize, x.cpu, loss.item, x.nonzero, fill_the_queue]
        for wait in [*waits, torch.npu.current_stream().record_event().synchronize]:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                wait()
        hold.release()
        print(x.sum().item())
    """
    assert run_script(source) == "3.0"


def test_ctrl_c_in_a_backward_pass_is_raised_once_unless_the_program_handles_it():
    source = """
        import os, pytest, signal, threading, torch, cardless
        w = torch.ones((), device="npu").requires_grad_()
        def wait_for(gradient):
            threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
            print(gradient.item())
        w.register_hook(wait_for)
        def backward(seconds):
            hold = cardless._C.Hold()
            release = threading.Timer(seconds, hold.release)
            release.start()
            try:
                (3 * w).backward()
            finally:
                release.cancel()
                hold.release()
        with pytest.raises(KeyboardInterrupt):
            backward(200)
        signal.signal(signal.SIGINT, lambda *_: print("handled"))
        backward(1.5)
    """
    assert run_script(source).split() == ["3.0", "handled"]


@pytest.mark.parametrize(
    "wait",
    [
        "x.expand(10**6, -1, -1).sum().item()",
        "torch.nn.functional.scaled_dot_product_attention(*[x.new_ones(1, 1, 2**21, 1)] * 3).cpu()",
        "(x.expand(10**6, -1, -1).sum() * w).backward()",
    ],
    ids=["large", "slow", "backward"],
)
def test_ctrl_c_ends_the_process_within_one_long_kernel(wait):
    source = f"""if True:
        import os, signal, threading, torch
        x, w = torch.zeros(3000, 3000, device="npu"), torch.ones((), device="npu").requires_grad_()
        (w * 1).backward()  # The first pass is slow to start.
        w.register_hook(lambda gradient: print(gradient))
        torch.npu.synchronize()
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        {wait}
    """
    result = run_python("-c", source)
    assert result.returncode == -signal.SIGINT, result.stderr
    assert "KeyboardInterrupt" in result.stderr


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("", 0),
        ("sys.exit(3)", 3),
        ("raise ValueError", 1),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
    ],
    ids=["end", "exit", "exception", "signal"],
)
@pytest.mark.parametrize("jit", [False, True])
def test_a_process_exits_with_its_own_status_while_work_is_queued(ending, status, jit):
    result = run_python("-c", queue_work(jit) + ending)
    assert result.returncode == status, result.stderr


def test_a_daemon_thread_that_waits_for_the_device_does_not_abort_the_exit():
    # It runs last and keeps the GIL, so a thread that wants that is still waiting as Python ends.
    last = "import atexit; atexit.register(sum, range(3 * 10**7))"
    ending = "threading.Thread(target=x.cpu, daemon=True).start(); time.sleep(0.5); sys.exit(4)"
    result = run_python("-c", last + queue_work(jit=False) + ending)
    assert result.returncode == 4, result.stderr


@pytest.mark.parametrize("jit", [False, True])
def test_forking_while_the_workers_are_busy(jit):
    source = """
        done = threading.Event()
        def allocate():
            with torch.npu.stream(torch.npu.Stream(1)):
                torch.ones(9).pin_memory().to("npu:1", non_blocking=True)
            cardless.stats()
        def repeat():
            while not done.is_set():
                allocate()
        allocate()  # PyTorch's first call of an op takes a lock of libc's that no fork releases.
        (thread := threading.Thread(target=repeat, daemon=True)).start()
        for _ in range(50):
            if os.fork() == 0:
                try:
                    x + 1
                except RuntimeError as error:
                    del x
                    cardless.stats()
                    os._exit(7 if "Cannot re-initialize NPU in forked" in str(error) else 1)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 7

        if os.fork() == 0:
            sys.exit(5)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 5
        loader = torch.utils.data.DataLoader(range(99), 9, num_workers=2, pin_memory=True)
        # As on the card, a loader waits for the current device before it forks its workers.
        with torch.npu.device(1):
            print(sum(batch.sum().item() for _ in range(3) for batch in loader))
        # On any device, PyTorch aborts if a daemon thread returns from an op as Python ends.
        done.set()
        thread.join()
    """
    # Each wait for the other device lasts until the running product ends, so these are smaller.
    output = run_script(queue_work(jit, size=2000) + textwrap.dedent(source))
    assert output == str(3 * sum(range(99)))


CPU_PROGRAM = """
    import io, torch
    from torch.utils.checkpoint import checkpoint
    torch.manual_seed(1)
    print(torch.accelerator.is_available(), torch.accelerator.device_count())
    print(torch.accelerator.current_accelerator(check_available=True))
    print(torch.accelerator.current_accelerator(), torch.get_device_module().__name__)
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout())
    optimizer = torch.optim.AdamW(model.parameters())
    loader = torch.utils.data.DataLoader(torch.randn(8, 4), 4, num_workers=1, pin_memory=True)
    with torch.profiler.profile(), torch.random.fork_rng(devices=[]):
        for batch in loader:
            with torch.autocast("cpu"):
                checkpoint(model, batch, use_reentrant=False).sum().backward()
            optimizer.step()
    torch.save(model.state_dict(), file := io.BytesIO())
    print(torch.load(io.BytesIO(file.getvalue())), batch.is_pinned())
    print(torch.compile(torch.sin, backend="aot_eager")(batch), torch.nn.DataParallel(model)(batch))
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group(store=store, rank=0, world_size=1)
    torch.distributed.barrier()
    print(torch.nn.parallel.DistributedDataParallel(model)(batch).sum().item())
    torch.distributed.destroy_process_group()
"""


@pytest.mark.parametrize("vendor", ["ascend", "musa"])
def test_with_no_devices_cpu_programs_run_as_without_cardless(vendor):
    variables = {"CARDLESS_DEVICES": "0", "GLOO_SOCKET_IFNAME": "lo"}
    absent = run_script(CPU_PROGRAM, CARDLESS_VENDOR="none", **variables)
    assert run_script(CPU_PROGRAM, CARDLESS_VENDOR=vendor, **variables) == absent


# Refuses to make memory executable, as SELinux's `execmem` does.
FORBID = """
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <stddef.h>
    #include <sys/mman.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int forbid(void) {
      struct sock_filter filter[] = {
          BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
          BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
          BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 13),
          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
      struct sock_fprog program = {6, filter};
      return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
             syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program);
    }
"""


@pytest.mark.skipif(cardless._C.settings().isa == "baseline", reason="there is no JIT")
@pytest.mark.parametrize("order", [1, -1])
def test_without_executable_memory_the_jit_warns_once_and_runs_precompiled_code(tmp_path, order):
    source = f"""
        import ctypes, warnings, torch, cardless
        assert ctypes.CDLL("{build_c(FORBID, tmp_path / "forbid.so")}").forbid() == 0
        torch.npu.set_compile_mode(jit_compile=True)
        attend = torch.nn.functional.scaled_dot_product_attention
        x = torch.randn(1, 2, 99, 99)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for op in [lambda x: attend(x, x, x), lambda x: (x @ x).tanh().sum(-1)][::{order}]:
                torch.testing.assert_close(op(x.npu()).cpu(), op(x), rtol=1e-4, atol=1e-4)
        assert cardless.stats()["jit"] == cardless.stats()["fallback"] == {{}}
        [warning] = caught
        print(warning.message)
    """
    assert "precompiled kernels in place of the JIT's" in run_script(source)
