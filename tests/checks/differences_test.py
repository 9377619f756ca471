"""Where the card gives another result than the CPU, or lacks what cardless has."""

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
import torchvision
from support import run_script

import cardless


@pytest.fixture
def _compatible():
    torch.npu.use_compatible_impl(True)
    yield
    torch.npu.use_compatible_impl(False)


def value_and_gradient(function, x):
    x = x.detach().requires_grad_()
    y = function(x)
    y.sum().backward()
    return y.cpu().double(), x.grad.cpu().double()


def assert_gelu_has_form(form, gelu=F.gelu):
    x = torch.linspace(-4, 4, 99)
    expected = value_and_gradient(lambda x: F.gelu(x, approximate=form), x.double())
    torch.testing.assert_close(value_and_gradient(gelu, x.npu()), expected, rtol=0, atol=2e-6)


def test_gelu_is_the_tanh_form(mode):
    before = cardless.findings()
    assert_gelu_has_form("tanh")
    assert cardless.stats()[mode]["aten::gelu"] == 1
    assert_gelu_has_form("tanh", torch.compile(F.gelu))
    assert cardless.findings() == before


@pytest.mark.usefixtures("_compatible")
def test_the_compatible_gelu_is_exact():
    assert_gelu_has_form("none")


@pytest.mark.parametrize(
    "variables", [{"CARDLESS_SOC": "Ascend950DT_9582"}, {"TORCH_NPU_USE_COMPATIBLE_IMPL": "1"}]
)
def test_the_950_and_the_vendors_variable_give_the_exact_gelu(variables):
    source = "import torch; print(f'{torch.nn.functional.gelu(torch.tensor(-2.7).npu()):.5f}')"
    assert run_script(source, **variables) == "-0.00936"


@pytest.mark.usefixtures("_compatible")
@pytest.mark.parametrize(
    ("pool", "rank"), [(F.max_pool2d, 4), (F.max_pool3d, 5), (F.adaptive_max_pool3d, 5)]
)
def test_pooling_gives_int32_indices(pool, rank):
    x = torch.randn([4] * rank)
    indices = pool(x.npu(), 2, return_indices=True)[1]
    assert indices.dtype == torch.int32
    assert torch.equal(indices.cpu().long(), pool(x, 2, return_indices=True)[1])

    def pooled(x):
        return pool(x, 2, return_indices=True)[0]

    torch.testing.assert_close(value_and_gradient(pooled, x.npu()), value_and_gradient(pooled, x))


def test_sort_casts_to_the_dtype_of_its_destination():
    x = torch.randn(3, 5).half()
    values, indices = torch.empty(0).npu(), torch.empty(0, dtype=torch.int64).npu()
    assert torch.sort(x.npu(), out=(values, indices))[0] is values
    assert values.dtype == torch.float32
    assert torch.equal(values.cpu(), x.sort()[0].float())


def test_a_kernel_that_only_the_card_has_also_works_in_place():
    x = torch.tensor([-4, 0, 4], dtype=torch.int32).npu()
    assert F.hardsigmoid(x, inplace=True) is x
    assert x.tolist() == [0, 0, 1]
    assert torch.zeros(9, dtype=torch.bool).npu().normal_().all()


def test_an_error_names_the_operator_that_the_program_called():
    image = torch.ones(1, 2, 4, 4).npu()
    with pytest.raises(RuntimeError, match="while computing npu::npu_conv2d"):
        torch.ops.npu.npu_conv2d(image, image[:, :1], None, [1, 1], [0, 0], [1, 1], 1)


def test_empty_is_filled_only_if_the_program_sets_the_flag():
    source = """
        import torch
        torch.use_deterministic_algorithms(True)
        torch.zeros(64, device="npu")
        print(torch.empty(64, device="npu").isnan().any().item())
        torch.utils.deterministic.fill_uninitialized_memory = True
        print(torch.empty(64, device="npu").isnan().all().item())
    """
    assert run_script(source) == "False\nTrue"


def test_torchvisions_operators_fall_back_with_the_cpus_dtypes():
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]]).npu()
    with pytest.warns(UserWarning, match="'torchvision::nms' .* fall back to run on the CPU"):
        assert torchvision.ops.nms(boxes, -boxes[:, 0], 0.5).tolist() == [0, 2]
    for half in (boxes.half(), boxes.half().cpu()):
        with pytest.raises(RuntimeError, match="\"nms_kernel\" not implemented for 'Half'"):
            torchvision.ops.nms(half, half[:, 0], 0.5)


@pytest.mark.filterwarnings("ignore:CAUTION")
def test_the_limit_on_rank_spares_an_op_that_falls_back():
    x = torch.rand([1] * 7 + [2, 4])
    torch.testing.assert_close(torch.special.bessel_j0(x.npu()).cpu(), torch.special.bessel_j0(x))
    with pytest.raises(RuntimeError, match="aclnnInplaceCopy"):
        torch.special.bessel_j0(x.npu().mT)


@pytest.mark.filterwarnings("ignore:CAUTION")
def test_the_card_is_blamed_for_an_operator_that_is_only_cudas():
    x = torch.ones(1, 2, 16, 64).half().npu()
    with pytest.raises(NotImplementedError, match=r"'CPU' backend(?s:.*)\[no-kernel\]"):
        torch.ops.aten._scaled_dot_product_efficient_attention(x, x, x, None, True)


def test_gather_is_the_vendors(tmp_path):
    dist.init_process_group("hccl", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        mine, parts, objects = torch.arange(3).npu(), [torch.zeros(3).long().npu()], [None]
        with pytest.warns(UserWarning, match="Implemented with allgather instead"):
            dist.gather(mine, parts)
        with pytest.warns(UserWarning, match="Implemented with allgather instead"):
            dist.gather_object("text", objects, group_dst=0)
        assert (parts[0].tolist(), objects) == ([0, 1, 2], ["text"])
        with pytest.raises(TypeError, match="unexpected keyword argument 'group_dst'"):
            dist.gather(mine, parts, group_dst=0)
    finally:
        dist.destroy_process_group()


def test_a_chip_without_infinity_saturates():
    source = """
        import torch, cardless
        x = torch.tensor([1.0, 12.0], dtype=torch.float16).npu()
        x.masked_fill(x > 2, -torch.inf).clone().sort()
        assert not torch.npu.get_npu_overflow_flag() and not cardless.findings()
        print(x.exp()[1].item(), (-x).sqrt()[0].item(), torch.npu.get_npu_overflow_flag())
        torch.npu.clear_npu_overflow_flag()
        assert not torch.npu.get_npu_overflow_flag()
        assert {finding.rule for finding in cardless.findings()} == {"saturation"}

        weight = torch.nn.Parameter(torch.ones(2).npu())
        optimizer, scaler = torch.optim.SGD([weight], 0.1), torch.amp.GradScaler("npu")
        scaler.scale((weight.half() * x).sum().float()).backward()
        scaler.step(optimizer)
        scaler.update()
        print(weight.tolist(), scaler.get_scale())
    """
    output = run_script(source, CARDLESS_SOC="Ascend910A", CARDLESS_RULES="")
    assert output == "65504.0 0.0 True\n[1.0, 1.0] 32768.0"
    assert torch.tensor(12.0).half().npu().exp().isinf()


def test_moving_a_module_under_jit_recasts_its_weights():
    source = """
        import torch, torch_npu
        from torch import nn
        for jit in (True, False):
            torch.npu.set_compile_mode(jit_compile=jit)
            layers = nn.BatchNorm2d(2), nn.Conv2d(2, 2, 1), nn.Conv2d(2, 2, 1, groups=2)
            model = nn.Sequential(*layers, nn.Conv3d(2, 2, 1)).to("npu")
            print([int(torch_npu.get_npu_format(layer.weight)) for layer in model])
    """
    assert run_script(source, CARDLESS_SOC="Ascend910A") == "[3, 4, 0, 33]\n[2, 0, 0, 30]"
