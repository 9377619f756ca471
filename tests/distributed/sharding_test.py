"""The vendor's fused operators on DTensors give what they give on whole tensors."""

import pytest
import torch
from ranks import on_ranks
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

import torch_npu

EXPERTS = torch.tensor([[0, 2], [1, 0], [2, 1], [0, 1]], dtype=torch.int32)
TARGETS = torch.tensor([3, 5, 0, 7])


def attention(layout):
    def attend(query, key, value, mask):
        return torch_npu.npu_fusion_attention(query, key, value, 4, layout, atten_mask=mask)[0]

    return attend


def loss(reduction):
    return lambda x, ids: torch_npu.npu_cross_entropy_loss(x, ids, None, reduction, 5)[0]


def route(tokens, experts, probs):
    rows, slots = torch_npu.npu_moe_token_permute(tokens, experts)
    return torch_npu.npu_moe_token_unpermute(rows * rows, slots, probs)


MASK = torch.ones(2, 1, 6, 6).triu(1).bool()
MASK[1, 0, 3:, 0] = True
# Each case has a function, its arguments, and the dimensions along which they stay sharded.
CASES = [
    (lambda x, gamma: torch_npu.npu_rms_norm(x, gamma)[0], [(3, 4, 16), (16,)], {1}),
    (lambda x: torch_npu.npu_swiglu(x, 1), [(2, 8, 4)], {0, 2}),
    (torch_npu.npu_rotary_mul, [(2, 4, 2, 16), (1, 4, 1, 16), (1, 4, 1, 16)], {0, 1, 2}),
    (attention("BNSD"), [(2, 4, 6, 16), (2, 2, 6, 16), (2, 2, 6, 16), MASK], {0, 1}),
    (attention("SBH"), [(6, 2, 64), (6, 2, 64), (6, 2, 64), MASK], {1, 2}),
    (attention("BSH"), [(2, 6, 64), (2, 6, 16), (2, 6, 16), MASK[0, 0]], {0}),
    (loss("none"), [(4, 8), TARGETS], {0}),
    (loss("sum"), [(4, 8), TARGETS], set()),
    (loss("mean"), [(4, 8), TARGETS], set()),
    (route, [(4, 16), EXPERTS, (4, 2)], {1}),
]


def gradients(result, arguments):
    return torch.autograd.grad(result.sin().sum(), [x for x in arguments if x.requires_grad])


def compare(rank, size):
    mesh = init_device_mesh("npu", (size,))
    for function, samples, kept in CASES:
        whole = [
            torch.randn(each).npu().requires_grad_() if isinstance(each, tuple) else each.npu()
            for each in samples
        ]
        expected = function(*whole)
        wanted = gradients(expected, whole)
        for dim in range(whole[0].dim()):
            placements = [Shard(dim), *[Replicate()] * len(whole)]
            parts = [
                distribute_tensor(x, mesh, [at]) for x, at in zip(whole, placements, strict=False)
            ]
            result = function(*parts)
            assert result.placements[0].is_shard(dim) == (dim in kept), (samples, dim)
            found = [each.full_tensor() for each in (result, *gradients(result, parts))]
            torch.testing.assert_close(found, [expected, *wanted], rtol=1e-4, atol=1e-4)

    x = distribute_tensor(torch.ones(2, 16).npu(), mesh, [Shard(0)])
    with pytest.raises(RuntimeError, match="Make `gamma` a DTensor"):
        torch_npu.npu_rms_norm(x, torch.ones(16).npu())
    gamma = distribute_tensor(torch.ones(16).npu(), mesh, [Replicate()])
    assert torch_npu.npu_add_rms_norm(x, x, gamma)[2].full_tensor().tolist() == [[2] * 16] * 2


def test_results_and_gradients_along_each_dimension():
    on_ranks(2, compare)
