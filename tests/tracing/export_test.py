"""`torch.export` keeps what plugins declare, in a process that never calls `torch.compile`."""

import copy

import pytest
import torch
from support import run_script, sample, to_cpu, to_npu

import torch_npu


class Function(torch.nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.function = forward

    def forward(self, *arguments):
        return self.function(*arguments)


def rotate(x, cos):
    query, key = x + 1, x[:, :, :1] - 1
    torch_npu.npu_apply_rotary_pos_emb(query, key, cos, cos)
    return query * key


def gather_statistics(x, sums, counts):
    mean, variance = x.new_zeros(3), x.new_ones(3)
    torch_npu.batch_norm_gather_stats_update(x, sums, sums * 9, mean, variance, 0.5, 1e-5, counts)
    return mean, variance


def scatter(x, at):
    rows = x * 2
    return torch_npu.npu_scatter_nd_update_(rows, at, x[:1]).add_(1), rows


def drop_twice(x):
    first, second = (
        torch_npu.npu_fusion_attention(x, x, x, 2, "BSND", keep_prob=0.5) for _ in "12"
    )
    return first[0] - second[0], second[5]


PROGRAMS = {
    rotate: lambda: (sample(2, 3, 2, 128), sample(2, 3, 1, 128)),
    gather_statistics: lambda: (sample(4, 3), sample(2, 3), torch.tensor([2, 2]).int()),
    scatter: lambda: (sample(4, 3), torch.tensor([[2]])),
    drop_twice: lambda: (sample(2, 5, 2, 16),),
}


@pytest.mark.parametrize("decomposes", [False, True])
@pytest.mark.parametrize("function", PROGRAMS)
def test_an_exported_program_gives_the_eager_results(function, decomposes):
    arguments = to_npu(PROGRAMS[function]())
    program = torch.export.export(Function(function), arguments)
    exported = (program.run_decompositions() if decomposes else program).module()
    results = []
    for run in (exported, function):
        torch.manual_seed(1)
        results.append(to_cpu(run(*arguments)))
    torch.testing.assert_close(*results)


def test_a_dynamic_program_with_a_hidden_write_loads_in_another_process(tmp_path):
    length = {1: torch.export.Dim("length", min=2, max=2**20)}
    arguments = to_npu(PROGRAMS[rotate]())
    program = torch.export.export(Function(rotate), arguments, dynamic_shapes=[(length, length)])
    torch.export.save(program.run_decompositions({}), tmp_path / "rotate.pt2")
    longer = to_npu((sample(2, 7, 2, 128), sample(2, 7, 1, 128)))
    torch.save((longer, rotate(*longer)), tmp_path / "call.pt")
    script = f"""
        import torch
        arguments, expected = torch.load({str(tmp_path / "call.pt")!r})
        program = torch.export.load({str(tmp_path / "rotate.pt2")!r})
        print(torch.equal(program.module()(*arguments), expected))
    """
    assert run_script(script) == "True"


def test_a_torchscript_trace_records_convolutions(mode):
    model = torch.nn.Sequential(torch.nn.Conv1d(2, 3, 2), torch.nn.ConvTranspose1d(3, 2, 3))
    x = torch.randn(1, 2, 5, requires_grad=True)
    expected = model(x)
    actual = torch.jit.trace(copy.deepcopy(model).npu(), torch.ones(1, 2, 5).npu())(x.npu()).cpu()
    torch.testing.assert_close(*((y, torch.autograd.grad(y.sum(), x)) for y in (actual, expected)))
