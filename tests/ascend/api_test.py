"""Chips, options, formats, and how libraries see the device."""

import pytest
import torch
import torch.distributed as dist
from support import run_script

import torch_npu


def test_the_chip_sets_what_the_device_reports():
    source = """
        import torch
        chip = torch.npu.get_device_properties(0)
        print(chip.name, chip.total_memory >> 20, torch.npu.get_soc_version())
        print(torch.npu.device_count(), torch.npu.is_bf16_supported())
    """
    output = run_script(source, CARDLESS_SOC="Ascend310P3", ASCEND_RT_VISIBLE_DEVICES="1,4,6")
    assert output.split() == ["Ascend310P3", "21527", "202", "3", "False"]
    with pytest.raises(AssertionError, match="Invalid device id 2"):
        torch.npu.get_device_properties(2)


def test_libraries_detect_the_device():
    source = """
        import accelerate, diffusers, transformers
        from diffusers import UNet2DConditionModel
        from transformers import LlamaForCausalLM
        print(transformers.utils.is_torch_npu_available(), diffusers.utils.is_torch_npu_available())
        print(accelerate.Accelerator().device.type)
    """
    assert run_script(source).split() == ["True", "True", "npu"]


def test_what_is_not_built_exists_and_raises():
    from torch_npu import npu_attention_to_ffn

    for call in (npu_attention_to_ffn, torch.npu.obfuscation_finalize):
        with pytest.raises(NotImplementedError, match=f"{call.__name__} is not available"):
            call()
    assert not hasattr(torch_npu, "npu_no_such_op")


def test_options_are_checked():
    options = {"ACL_OP_DEBUG_LEVEL": 3, "ALLOW_MATMUL_HF32": "enable"}
    torch.npu.set_option(options)
    assert options["ACL_OP_DEBUG_LEVEL"] == "3"
    assert torch.npu.matmul.allow_hf32
    assert torch.npu.conv.allow_hf32
    for bad, error in [
        ([], TypeError),
        ({"ACL_AICORE_NUM": 0}, ValueError),
        ({"X": 1}, RuntimeError),
    ]:
        with pytest.raises(error, match=r"option|ACL_AICORE_NUM"):
            torch.npu.set_option(bad)
    assert not hasattr(torch.npu.config, "allow_internal_format")
    assert torch.npu.utils._is_gte_cann_version("8.1.RC1")


def test_options_read_back_as_bytes():
    assert torch_npu._C._npu_getOption("MM_BMM_ND_ENABLE") in (b"enable", b"disable")
    assert torch_npu._C._npu_getOption("ACL_NO_SUCH_OPTION") is None


def test_a_format_is_a_tag_on_the_storage():
    x = torch.randn(4, 4).npu()
    with pytest.warns(UserWarning, match="base format"):
        assert torch_npu.get_npu_format(torch_npu.npu_format_cast(x[1:], 29)) == torch_npu.Format.ND
    torch.npu.config.allow_internal_format = True
    tiled = torch_npu.npu_format_cast(x, 29)
    assert str(torch_npu.get_npu_format(tiled[1:])) == "FRACTAL_NZ"
    assert torch_npu.get_npu_format(x) == torch_npu.Format.ND
    assert torch.equal(tiled.cpu(), x.cpu())
    assert torch_npu.npu_format_cast(tiled, 29) is tiled
    assert torch_npu.npu_format_cast(x.to("meta"), 29).is_meta
    torch.npu.config.allow_internal_format = False


def test_a_group_of_one_rank():
    dist.init_process_group("hccl", store=dist.HashStore(), rank=0, world_size=1)
    try:
        x, gathered = torch.arange(4.0).npu(), torch.empty(4, device="npu")
        dist.all_reduce(x, async_op=True).wait()
        dist.all_gather_into_tensor(gathered, x)
        dist.barrier()
        assert gathered.tolist() == [0, 1, 2, 3]
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1).npu())
        model(x).sum().backward()
        assert model.module.weight.grad.tolist() == [[0, 1, 2, 3]]
    finally:
        dist.destroy_process_group()
