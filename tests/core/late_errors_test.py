"""An error in queued work reaches the code that caused it, and is never lost."""

import concurrent.futures
import json
import re
import textwrap
import threading
import unittest

import pytest
import torch
from support import run_cardless, run_python


def look_up(index):
    """Queues a launch that fails, and does not wait."""
    indices = torch.full((1,), index, device="npu")
    return torch.nn.functional.embedding(indices, torch.ones(4, 2, device="npu"))


class FailsInBackward(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        look_up(73)
        return gradient


@pytest.fixture
def on_other_thread():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


def test_each_thread_on_a_stream_receives_its_own_error(on_other_thread):
    on_other_thread(look_up, 71)
    assert torch.ones(1).npu().item() == 1
    look_up(72)
    with pytest.raises(IndexError, match="71") as caught:
        on_other_thread(torch.npu.synchronize)
    assert "72" not in str(caught.value)
    on_other_thread(torch.npu.synchronize)
    with pytest.raises(IndexError, match="72"):
        torch.npu.synchronize()


def test_another_thread_cannot_read_the_result_of_a_failed_launch(on_other_thread, mode):
    spoiled = on_other_thread(lambda: look_up(78).repeat(9999, 1) + 1)
    assert torch.ones(1).npu().item() == 1
    with pytest.raises(IndexError, match="78"):
        spoiled.mul(2).sum().item()
    assert torch.ones(1).npu().item() == 1
    with pytest.raises(IndexError, match="78"):
        on_other_thread(torch.npu.synchronize)
    torch.npu.synchronize()


def test_one_wait_tells_of_each_launch_that_failed():
    look_up(71), look_up(72)
    with pytest.raises(IndexError, match=r"(?s)71.*After that.*72"):
        torch.npu.synchronize()
    torch.npu.synchronize()


def test_the_caller_of_backward_receives_its_errors(on_other_thread):
    x = torch.ones(2, device="npu", requires_grad=True)
    y = FailsInBackward.apply(x)
    on_other_thread(y.backward, torch.ones_like(y))
    torch.npu.synchronize()
    with pytest.raises(IndexError, match="73"):
        on_other_thread(torch.npu.synchronize)


def test_the_main_thread_inherits_from_a_thread_that_has_ended(on_other_thread):
    for _ in range(50):  # `join` returns just before the thread is gone.
        (thread := threading.Thread(target=look_up, args=[74])).start()
        thread.join()
        with pytest.raises(IndexError, match="74"):
            torch.npu.synchronize()
    (thread := threading.Thread(target=look_up, args=[75])).start()
    thread.join()
    on_other_thread(torch.npu.synchronize)
    with pytest.raises(IndexError, match="75"):
        torch.npu.synchronize()


PRELUDE = """
import atexit, multiprocessing, os, signal, sys, threading, time, pytest
def fail(index, device=0):
    import torch
    indices, table = torch.tensor([index]).to(device), torch.ones(4, device=device)
    with torch.get_device_module().device(device), torch.Stream():
        cardless._C.sleep(2 * 10**8)
        table.index_select(0, indices)
atexit.register(lambda: "late" in sys.argv and fail(88))
import torch, cardless
"""


def test_a_process_fails_unless_it_has_received_its_errors(tmp_path):
    """Each ending is that of a forked child, which is quicker than to import PyTorch for each."""
    source = """
        def held():
            fail(84, device=1)
            cardless._C.Hold()
            torch.ones(4, device=0)[torch.zeros(1, dtype=torch.long, device=0)]
        def caught():
            fail(85)
            pytest.raises(IndexError, torch.accelerator.synchronize)
        def in_multiprocessing():
            (child := multiprocessing.get_context("fork").Process(target=fail, args=[86])).start()
            child.join()
            sys.exit(child.exitcode)
        endings = [
            lambda: fail(80),
            lambda: (fail(81), os._exit(0)),
            lambda: (fail(82), sys.exit(7)),
            lambda: threading.Thread(target=fail, args=[83]).start(),
            held,
            caught,
            in_multiprocessing,
            lambda: sys.argv.append("late"),
            lambda: (fail(89), os.execlp("true", "true")),
            lambda: (caught(), os.execlp("true", "true")),
        ]
        children = []
        for ending in endings:
            if (child := os.fork()) == 0:
                ending()
                sys.exit()
            children.append(child)
        print(*(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children))
    """
    result = run_python("-c", PRELUDE + textwrap.dedent(source), CARDLESS_VENDOR="musa")
    assert (result.returncode, result.stdout) == (0, "1 1 7 1 1 0 1 1 1 0\n"), result.stderr
    told = re.findall(r"aten::index_select failed: \D*(\d+)", result.stderr)
    assert sorted(told) == ["80", "81", "82", "83", "84", "86", "88", "89"]


def test_unittest_fails_the_test_that_queued_the_work():
    class Case(unittest.TestCase):
        def test_faulty(self):
            look_up(76)

        def test_expecting(self):
            with pytest.raises(IndexError, match="77"):
                look_up(77).cpu()

        def test_sound(self):
            assert torch.ones(1).npu().item() == 1

    names = ["test_faulty", "test_sound", "test_faulty", "test_expecting"]
    result = unittest.TestSuite(map(Case, names)).run(unittest.TestResult())
    assert (result.testsRun, result.failures) == (4, [])
    assert [(case, "76" in text) for case, text in result.errors] == [(Case(names[0]), True)] * 2


def test_cardless_run_fails_for_a_worker_that_its_pool_terminates(tmp_path):
    source = """
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(fail, [90])
    """
    result = run_cardless("run", "-c", PRELUDE + textwrap.dedent(source), cwd=tmp_path)
    assert result.returncode == 1
    assert re.search(r"aten::index_select failed: \D*90", result.stderr)


def test_cardless_run_fails_for_a_child_that_is_killed_and_ignored(tmp_path):
    source = """
        if os.fork() == 0:
            fail(87)
            cardless._C.drain()
            os.kill(os.getpid(), signal.SIGKILL)
        os.wait()
    """
    options = "--no-sanitize", "--json", "a.json", "--write-baseline", "baseline"
    result = run_cardless("run", *options, "-c", PRELUDE + textwrap.dedent(source), cwd=tmp_path)
    assert result.returncode == 1
    assert re.search(
        r"never received this error.*\naten::index_select failed: \D*87", result.stderr
    )
    report = json.loads((tmp_path / "a.json").read_text())
    assert (report["exit_code"], len(report["errors"])) == (0, 1)
    assert not (tmp_path / "baseline").exists()


TESTS = """
@pytest.fixture
def before():
    fail(60)

@pytest.fixture
def after():
    yield
    fail(61, device=1)

@pytest.fixture(autouse=True)
def sound():
    assert torch.ones(1).to(0).item() == 1
    torch.accelerator.synchronize(0), torch.accelerator.synchronize(1)

def test_passing(): fail(62)
def test_failing(): fail(63); assert False
def test_skipped(): fail(64); pytest.skip()
@pytest.mark.xfail
def test_expected(): fail(65); assert False
def test_fixture(before): pass
def test_teardown(after): pass
def test_caught(before): pytest.raises(IndexError, torch.accelerator.synchronize)
def test_thread():
    queued = threading.Event()
    threading.Thread(target=lambda: (fail(66), queued.set(), time.sleep(99)), daemon=True).start()
    queued.wait()
def test_sound(): pass
"""


@pytest.mark.parametrize("words", [[], ["--cardless", "--cardless-no-sanitize", "-n", "1"]])
def test_pytest_fails_the_test_that_caused_the_error_and_no_other(tmp_path, words):
    (tmp_path / "a_test.py").write_text(PRELUDE + "fail(67)\n" + TESTS)
    result = run_python("-m", "pytest", "-rA", *words, cwd=tmp_path)
    assert result.returncode == 1
    outcomes = re.findall(r"^([A-Z]+) a_test.py::test_(\w+)", result.stdout, re.MULTILINE)
    failed = "passing", "failing", "skipped", "expected", "fixture", "thread"
    assert set(outcomes) == {
        *(("FAILED", name) for name in failed),
        *(("PASSED", name) for name in ("teardown", "caught", "sound")),
        ("ERROR", "teardown"),
    }, result.stdout
    told = re.findall(r"^aten::index_select failed: \D*(\d+)", result.stdout, re.MULTILINE)
    assert set(told) == {str(index) for index in range(60, 68)}
    assert re.search(r"errors outside any test.*\n.*\n.*67", result.stdout)
