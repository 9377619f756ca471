"""Printing and saving tensors from inside a captured graph."""

import pytest
import torch
from support import held_stream

import torch_npu


def test_a_graph_prints_and_saves_at_each_replay(tmp_path, capsys):
    x, graph = torch.zeros(2, device="npu"), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        torch_npu.print_npugraph_tensor(x.add_(1), tensor_name="x")
        torch_npu.save_npugraph_tensor(x, save_path=str(tmp_path / "x"))
        x.mul_(10)
    with held_stream():
        graph.replay()
        graph.replay()
        assert capsys.readouterr().out == ""
    torch.npu.synchronize()
    assert capsys.readouterr().out.splitlines() == [
        f"x=tensor([{n}., {n}.]), shape=(2,), dtype=torch.float32" for n in (1, 11)
    ]
    assert torch.load(tmp_path / "x_device_0_0.pt").tolist() == [11, 11]
    with pytest.raises(ValueError, match="a folder that exists"):
        torch_npu.save_npugraph_tensor(x, save_path=str(tmp_path / "no" / "x"))

    graph.super_kernel_optimize({"dcci_after_kernel_end": ["add"]})
    with pytest.raises(RuntimeError, match=r"\['dcci_after_kernel_end'\]\[0\] must be str"):
        graph.super_kernel_optimize({"dcci_after_kernel_end": [1]})
