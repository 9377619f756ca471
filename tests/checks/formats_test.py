"""Internal formats pass on as they do on the card, and choose between its two kinds of kernel."""

import copy
import io
import warnings

import pytest
import torch
import torch.nn.functional as F
from support import run_script

import torch_npu
from torch_npu import Format, get_npu_format, npu_format_cast

NZ = Format.FRACTAL_NZ


@pytest.fixture(autouse=True)
def _formats_allowed():
    torch.npu.config.allow_internal_format = True
    yield
    torch.npu.config.allow_internal_format = False
    torch.npu.set_compile_mode(jit_compile=False)


def tiled(*shape, layout=NZ, dtype=torch.float16):
    return npu_format_cast(torch.randn(shape).to(dtype).npu(), layout)


def reloaded(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), **options)


def capture(function):
    with torch.npu.graph(torch.npu.NPUGraph()):
        function()


@pytest.mark.parametrize(
    ("derive", "expected"),
    [
        (torch.clone, NZ),
        (copy.deepcopy, NZ),
        (lambda x: copy.deepcopy(torch.nn.Parameter(x)), NZ),
        (lambda x: copy.deepcopy(x.T).T, NZ),
        (reloaded, NZ),
        (lambda x: reloaded({"weight": torch.nn.Parameter(x)})["weight"], NZ),
        (lambda x: torch.empty_like(x).copy_(x), NZ),
        (lambda x: torch.zeros_like(x) + x.cpu().npu(), NZ),
        (lambda x: 1 * x, NZ),
        (lambda x: x.T.contiguous().T, Format.ND),
        (lambda x: x.float().half(), Format.ND),
        (lambda x: x.cpu().npu() * 0 + x, Format.ND),
    ],
)
def test_a_format_passes_on_as_on_the_card(derive, expected, mode):
    x = tiled(32, 48)
    result = derive(x)
    assert get_npu_format(result) == expected
    assert torch.equal(result.cpu(), x.cpu())


def test_a_checkpoint_has_the_vendors_keys_and_opens_without_the_format():
    x = tiled(32, 48)
    assert "npu_format_/FRACTAL_NZ" in torch._utils.get_tensor_metadata(x)
    assert torch._utils.get_tensor_metadata(x.cpu().npu()) == {}
    assert torch.equal(reloaded(x, map_location="cpu"), x.cpu())
    torch.npu.config.allow_internal_format = False
    assert get_npu_format(x + 1) == get_npu_format(x.clone()) == Format.ND
    assert get_npu_format(torch_npu.empty_with_format([32, 48], acl_format=NZ)) == NZ


def test_a_convolution_gives_its_weights_format_to_the_gradient():
    torch.npu.set_compile_mode(jit_compile=True)
    layer = torch.nn.Conv2d(2, 4, 3).half().npu()
    result = layer(torch.ones(1, 2, 5, 5).half().npu()).relu()
    result.sum().backward()
    assert get_npu_format(result) == Format.NC1HWC0
    assert get_npu_format(layer.weight.grad) == Format.FRACTAL_Z
    with pytest.raises(RuntimeError, match="_foreach_norm do not support internal format"):
        torch.nn.utils.clip_grad_norm_(layer.parameters(), 1.0)
    torch.nn.utils.clip_grad_norm_(layer.parameters(), 1.0, foreach=False)


def test_a_fused_operator_reads_a_view_of_nz_as_tiles(mode):
    experts, rows, depth, width = 2, 6, 64, 128
    x = torch.randint(-9, 9, (rows, depth), dtype=torch.int8).npu()
    weight = torch.randint(-9, 9, (experts, depth, width), dtype=torch.int8).npu()
    rest = torch.tensor([2, rows]).npu(), torch.rand(experts, width).npu(), torch.rand(rows).npu()
    tiles = weight.view(experts, depth // 16, 16, width // 32, 32).permute(0, 3, 1, 2, 4)
    cast = npu_format_cast(weight, NZ)
    results = [
        torch_npu.npu_grouped_matmul_swiglu_quant(x, each, *rest)[0].cpu()
        for each in (cast, cast.view(tiles.shape), npu_format_cast(tiles.contiguous(), NZ))
    ]
    assert torch.equal(results[0], results[1])
    assert torch.equal(results[0], results[2])


def test_a_capture_refuses_each_call_that_needs_the_old_path():
    plain, weight, image = torch.ones(32, 32).half().npu(), tiled(32, 32), torch.ones(1, 1, 4, 4)
    image, vector = image.npu(), plain[0].clone()
    single, tiled_single = plain.float(), tiled(32, 32, dtype=torch.float32)
    for reason, call in {
        "`self` has the format FRACTAL_NZ": lambda: weight + 1,
        "aclop is Mm": lambda: torch.mm(weight, plain),
        "aclop is Matmul": lambda: F.linear(single, tiled_single),
        "aclop is Contiguous": lambda: weight.T.contiguous(),
        "`allow_internal_format` is on": lambda: F.conv2d(image, image),
        "no precompiled kernel for the operator": lambda: torch_npu.npu_silu(plain),
        "aclop is OneHot": lambda: torch_npu.npu_one_hot(vector.int(), depth=2),
        "from ND to NC1HWC0": lambda: npu_format_cast(vector, Format.NC1HWC0),
    }.items():
        with pytest.raises(RuntimeError, match=f"Cannot run aclop(?s:.*){reason}"):
            capture(call)
        call()

    capture(lambda: (F.linear(plain, weight), weight.clone(), weight.view(-1), plain + 1))
    torch.npu.config.allow_internal_format = False
    capture(lambda: F.conv2d(image, image))


def test_only_the_old_path_heeds_the_switch():
    torch.npu.config.allow_internal_format = False
    has_kernel = not torch.version.cann.startswith("9.0.")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert get_npu_format(reloaded(tiled(32, 48))) == (NZ if has_kernel else Format.ND)
        assert not (has_kernel and caught)
        assert get_npu_format(tiled(32, 48, dtype=torch.int64)) == Format.ND
        assert get_npu_format(npu_format_cast(torch.ones(32, 48).npu()[1:], NZ)) == Format.ND


def test_the_950_gives_nz_whatever_the_switch_says():
    source = """
        import torch, torch_npu, cardless
        for dtype in (torch.float16, torch.int32):
            cast = torch_npu.npu_format_cast(torch.ones(32, 32, dtype=dtype).npu(), 29)
            print(torch_npu.get_npu_format(cast), cardless.findings())
    """
    output = run_script(source, CARDLESS_SOC="Ascend950DT_9582")
    assert output == "FRACTAL_NZ []\nFRACTAL_NZ_C0_16 []"


def test_a_plain_format_survives_a_checkpoint(tmp_path):
    x = torch_npu.npu_format_cast(torch.randn(2, 3, 4, 5).npu(), torch_npu.Format.ND)
    torch.save(x, tmp_path / "x.pt")
    assert torch_npu.get_npu_format(torch.load(tmp_path / "x.pt")) == torch_npu.Format.ND
