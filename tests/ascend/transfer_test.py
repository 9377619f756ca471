import re
from pathlib import Path

from support import run_python, run_script


def test_cudas_names_mean_the_npu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = """
        import pickle, torch
        from accelerate.utils.imports import is_cuda_available
        assert torch.cuda.is_available() and not is_cuda_available()
        with torch.device("cuda:1"):
            tensors = [torch.ones(1)]
        tensors += [torch.ones(1).cuda(1), torch.ones(1).to(1), torch.zeros(1, device=1)]
        tensors.append(torch.nn.LazyLinear(2).to("cuda:1").weight)
        tensors.append(torch.rand(1, device="cuda:1", generator=torch.Generator("cuda")))
        assert tensors[0].is_cuda and isinstance(torch.default_generator, torch.Generator)
        tensors.append(torch.nn.LazyLinear(2).cuda("cuda:1").weight)
        torch.save(torch.ones(1), "cuda.pt")
        tensors.append(torch.load("cuda.pt", "cuda:1"))
        assert torch.cuda.memory.memory_allocated("cuda:1") > 0
        assert pickle.loads(pickle.dumps(torch.Generator().manual_seed(3))).initial_seed() == 3
        with torch.cuda.stream(torch.cuda.Stream(torch.device("cuda:1"), priority=-1)):
            assert isinstance(torch.cuda.current_stream(), torch.cuda.Stream)
            tensors.append(torch.ones(1, device="cuda"))
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
        print(*{tensor.device for tensor in tensors}, torch.distributed.get_backend())
    """
    assert run_script(source, TORCH_TRANSFER_TO_NPU="1") == "npu:1 hccl"


def test_a_bad_switch_is_named():
    result = run_python("-c", "import torch", TORCH_TRANSFER_TO_NPU="yes")
    assert "ValueError: TORCH_TRANSFER_TO_NPU='yes' is not valid" in result.stderr


def test_the_cuda_example_trains():
    example = Path(__file__).parents[2] / "examples/cuda_amp.py"
    result = run_python(example, CARDLESS_FALLBACK="error")
    assert result.returncode == 0, result.stderr
    found = re.search(r"torch.float16 on npu:0: test accuracy ([\d.]+)%", result.stdout)
    assert float(found[1]) >= 95
