import copy
import io
import pickle

import pytest
import safetensors.torch
import torch
from support import run_python


@pytest.mark.parametrize(
    ("map_location", "device"),
    [
        (None, "npu:1"),
        ("cpu", "cpu"),
        ("npu", "npu:0"),
        (torch.device("npu:0"), "npu:0"),
        ({"npu:1": "npu:0"}, "npu:0"),
        (lambda storage, location: storage, "cpu"),
        (lambda storage, location: storage.npu(1), "npu:1"),
    ],
)
@pytest.mark.parametrize("zipped", [True, False])
def test_save_and_load_keep_values_and_views(map_location, device, zipped):
    x = torch.arange(6.0).to("npu:1")
    file = io.BytesIO()
    torch.save([x, x[2:]], file, _use_new_zipfile_serialization=zipped)
    file.seek(0)
    whole, part = torch.load(file, map_location=map_location, weights_only=zipped)
    assert whole.device == torch.device(device)
    part.zero_()
    assert whole.tolist() == [0, 1, 0, 0, 0, 0]


def test_pickles_copies_and_safetensors(tmp_path):
    x = torch.arange(6.0).bfloat16().to("npu:1")
    safetensors.torch.save_file({"x": x}, tmp_path / "x.safetensors")
    loaded = safetensors.torch.load_file(tmp_path / "x.safetensors", device="npu:1")["x"]
    twins = [loaded, copy.deepcopy(x), pickle.loads(pickle.dumps(x))]
    x.zero_()
    for twin in twins:
        assert (twin.device, twin.dtype, twin.tolist()) == (x.device, x.dtype, list(range(6)))


def test_a_spawned_process_shares_a_tensor(tmp_path):
    (tmp_path / "share.py").write_text("""if True:
        import torch

        def child(part, queue, done):
            part += 10
            queue.put(part * 2)
            done.wait()

        if __name__ == "__main__":
            context = torch.multiprocessing.get_context("spawn")
            x, queue, done = torch.arange(4.0).to("npu:1"), context.Queue(), context.Event()
            process = context.Process(target=child, args=(x[2:], queue, done))
            process.start()
            doubled = queue.get(timeout=120)
            done.set()
            process.join()
            print(x.tolist(), doubled.tolist(), doubled.device)
    """)
    result = run_python(tmp_path / "share.py")
    assert result.stdout.strip() == "[0.0, 1.0, 12.0, 13.0] [24.0, 26.0] npu:1", result.stderr


def test_a_result_outlasts_the_function_that_queued_it(tmp_path):
    (tmp_path / "leave.py").write_text("""if True:
        import time, torch

        def child(queue, leaving):
            queue.put(torch.ones(2).npu().cpu())
            leaving.set()

        if __name__ == "__main__":
            context = torch.multiprocessing.get_context("spawn")
            queue, leaving = context.Queue(), context.Event()
            context.Process(target=child, args=(queue, leaving)).start()
            leaving.wait(120)
            time.sleep(0.3)
            print(queue.get(timeout=120).tolist())
    """)
    result = run_python(tmp_path / "leave.py")
    assert result.stdout.strip() == "[1.0, 1.0]", result.stderr


def test_legacy_types():
    x = torch.npu.HalfTensor([1, 2])
    assert (x.device.type, x.dtype, x.tolist()) == ("npu", torch.float16, [1, 2])
    assert isinstance(x.type(torch.npu.LongTensor), torch.npu.LongTensor)
    assert not isinstance(x, torch.npu.FloatTensor)
    assert torch.npu.FloatTensor(2, 3).shape == (2, 3)
    assert torch.npu.FloatStorage(4).device.type == "npu"
