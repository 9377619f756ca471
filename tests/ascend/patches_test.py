"""What importing torch_npu changes in PyTorch, and what it has to leave alone."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch.distributed.nn.functional
from distributed.ranks import on_ranks
from support import has_torch, run_script
from torch import nn
from torch.distributed._shard import sharded_tensor
from torch.nn.attention.flex_attention import flex_attention
from torch.utils import dlpack

import torch_npu
from torch_npu import Format, get_npu_format


def test_a_cpu_program_starts_nothing_and_imports_nothing_slow():
    source = """
        import sys, torch
        print([name for name in ("torch._dynamo", "torch.distributed.fsdp") if name in sys.modules])
        model = torch.nn.Sequential(torch.nn.Conv3d(1, 1, 1), torch.nn.Linear(2, 2))
        before = model[0].weight.clone()
        model.to("cpu").to(torch.float32)
        print(torch.equal(model[0].weight, before))
        for batch in torch.utils.data.DataLoader(torch.ones(1, 1, 1, 1, 2), num_workers=1):
            model(batch).sum().backward()
            print(torch.npu.is_initialized())
            torch.optim.Adam(model.parameters()).step()
        print(torch.npu.is_initialized())
    """
    *before_step, after_step = run_script(source, CARDLESS_SOC="Ascend910A").split()
    assert before_step == ["[]", "True", "False"]
    # The optimizers of later releases ask any accelerator whether it is capturing a graph.
    assert after_step == "False" or has_torch("2.14")


@pytest.mark.usefixtures("mode")
@pytest.mark.parametrize("device", ["cpu", "npu"])
def test_moving_a_module_evaluates_no_parametrization(device):
    class Forbidden(nn.Module):
        def forward(self, weight):
            raise AssertionError("The parametrization ran.")

    modules = [nn.Conv2d(2, 2, 1), nn.Conv3d(2, 2, 1), nn.BatchNorm2d(2), nn.Linear(2, 2)]
    for module in modules:
        nn.utils.parametrize.register_parametrization(module, "weight", Forbidden(), unsafe=True)
    weightless = nn.Conv2d(2, 2, 1)
    del weightless.weight
    model = nn.Sequential(*modules, weightless).to(device).to(dtype=torch.float16)
    assert {(p.device.type, p.dtype) for p in model.parameters()} == {(device, torch.float16)}
    assert model.npu() is model


def test_an_older_chip_tiles_weights_rounds_conv3d_and_loops_over_parameters():
    source = """
        import cardless, torch, torch_npu
        from torch import nn
        model = nn.Sequential(nn.Conv2d(4, 4, 1), nn.Conv3d(4, 4, 1), nn.Linear(4, 4))
        flat, solid = (model[i].weight.detach().clone() for i in (0, 1))
        model.to("npu")
        print(*(torch_npu.get_npu_format(layer.weight) for layer in model))
        print(torch.equal(model[0].weight.cpu(), flat))
        print(torch.equal(model[1].weight.cpu(), solid.half().float()))
        torch.npu.set_mm_bmm_format_nd(False)
        print(torch_npu.get_npu_format(nn.Linear(4, 4).npu().weight))
        model[2].weight.sum().backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
        print(any("foreach" in op for op in cardless.stats()["jit"]))
    """
    expected = ["FRACTAL_Z", "FRACTAL_Z_3D", "ND", "True", "True", "FRACTAL_NZ", "False"]
    assert run_script(source, CARDLESS_SOC="Ascend910A").split() == expected


@pytest.mark.usefixtures("mode")
def test_the_default_chip_keeps_the_weights_of_conv3d():
    conv = nn.Conv3d(4, 4, 1)
    moved = copy.deepcopy(conv).npu()
    assert torch.equal(moved.weight.cpu(), conv.weight)
    assert get_npu_format(moved.weight) == Format.NCDHW


def test_workers_see_what_a_pending_copy_writes():
    data, source = torch.zeros(4).pin_memory(), torch.arange(4.0).npu()
    torch.npu._sleep(300_000_000)
    data.copy_(source, non_blocking=True)
    [batch] = torch.utils.data.DataLoader(data, batch_size=4, num_workers=1)
    assert batch.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
def test_flex_attention(dtype):
    inputs = [torch.randn(1, 2, 9, 8, requires_grad=True) for _ in range(3)]
    moved = [each.detach().npu().requires_grad_() for each in inputs]
    with torch.autocast("npu", dtype, enabled=dtype is not None):
        actual = flex_attention(*moved, lambda score, b, h, row, column: score + (column - row) / 4)
    bias = (torch.arange(9) - torch.arange(9)[:, None]) / 4
    expected = nn.functional.scaled_dot_product_attention(*inputs, bias)
    assert actual.dtype == (dtype or torch.float32)
    torch.testing.assert_close(
        [actual.float(), *torch.autograd.grad(actual.square().sum(), moved)],
        [expected, *torch.autograd.grad(expected.square().sum(), inputs)],
        atol=0.1 if dtype else 1e-4,
        rtol=0.05 if dtype else 1e-4,
        check_device=False,
    )
    with pytest.raises(ValueError, match="same device"):
        flex_attention(moved[0], moved[1].to("npu:1"), moved[2])


def test_the_deprecated_dropouts():
    x = torch.ones(4096, device="npu")
    with pytest.warns(UserWarning, match="deprecated"):
        results = nn.DropoutWithByteMask(0.5)(x), nn.functional.dropout_with_byte_mask(x, 0.5)
    assert [each.unique().tolist() for each in results] == [[0, 2]] * 2


@pytest.mark.parametrize("device", ["cpu", "npu:1"])
def test_dlpack_shares_memory(device):
    x = torch.arange(4.0, device=device)
    for shared in (torch.from_dlpack(x), dlpack.from_dlpack(dlpack.to_dlpack(x))):
        assert shared.device == x.device
        shared.mul_(2)
    assert x.tolist() == [0, 4, 8, 12]


def test_what_pytorch_does_by_itself_where_the_vendor_patches_it():
    x = torch.arange(4.0).npu()
    assert x.untyped_storage().cpu().tolist() == x.cpu().untyped_storage().tolist()
    first, second = copy.deepcopy([x[:3], x[1:]])
    first.add_(10)
    assert (x.tolist(), second.tolist()) == ([0, 1, 2, 3], [11, 12, 3])
    assert torch.utils.checkpoint.DefaultDeviceType.get_device_type() == "npu"
    assert "3." in repr(torch_npu.npu_format_cast(x, Format.NCHW))

    lstm, lengths = nn.LSTM(3, 4), [5, 2, 4]
    packed = nn.utils.rnn.pack_sequence([torch.randn(n, 3) for n in lengths], enforce_sorted=False)
    expected = lstm(packed)[0].data
    torch.testing.assert_close(lstm.npu()(packed.to("npu"))[0].data.cpu(), expected)


def distributed_patches(rank, size):
    x = torch.ones(2, 3, device="npu", requires_grad=True)
    before = dist.group.WORLD._get_sequence_number_for_group()
    whole = dist.nn.functional._all_gather_base(torch.empty(2 * size, 3, device="npu"), x)
    assert dist.group.WORLD._get_sequence_number_for_group() == before + 1
    factors = torch.arange(6.0 * size).view(-1, 3)
    (whole * factors.npu() * (rank + 1)).sum().backward()
    torch.testing.assert_close(x.grad.cpu(), 3 * factors.chunk(size)[rank])

    shard = sharded_tensor.Shard.from_tensor_and_offsets(torch.ones(2), [2 * rank], rank)
    on_host = sharded_tensor.init_from_local_shards([shard], 2 * size)
    assert on_host.npu().local_tensor().device == x.device


def test_distributed_patches():
    on_ranks(2, distributed_patches)
