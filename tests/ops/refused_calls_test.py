"""A call that raises has changed none of its arguments, however late its plan finds the fault."""

import pytest
import torch
from support import sample, to_cpu, to_npu

import torch_npu

aten = torch.ops.aten


def halves(*shapes):
    return [sample(*shape, dtype=torch.half) for shape in shapes]


# In each call, the fault is in an argument that is used after another one has been written.
CALLS = {
    "the second running statistic": (
        lambda x, mean, var: torch.native_batch_norm(x, None, None, mean, var, True, 0.5, 1e-5),
        lambda: [sample(4, 5, 3), sample(5), sample(6)],
    ),
    "a gathered statistic": (
        lambda x, sums, mean, var, counts: torch_npu.batch_norm_gather_stats_update(
            x, sums, sums, mean, var, 0.5, 1e-5, counts
        ),
        lambda: [sample(4, 3), sample(2, 3), sample(3), sample(4), torch.tensor([2, 2]).int()],
    ),
    "a key whose elements repeat": (
        lambda query, key, cos: torch_npu.npu_apply_rotary_pos_emb(
            query, key.expand_as(query), cos, cos
        ),
        lambda: halves((1, 3, 4, 128), (1, 3, 1, 128), (1, 3, 1, 128)),
    ),
    "the dtype of the second `out`": (
        lambda x, low, high: torch.aminmax(x, dim=0, out=(low, high)),
        lambda: [sample(4, 3), sample(3), sample(3, dtype=torch.int32)],
    ),
    "a later gradient to unscale": (
        lambda a, b, found, scale: aten._amp_foreach_non_finite_check_and_unscale_(
            [a, b], found, scale
        ),
        lambda: [sample(3), sample(3, dtype=torch.int32), torch.zeros(1), torch.tensor([0.5])],
    ),
    "a later parameter of a fused optimizer": (
        lambda a, b, grad: aten._fused_sgd_(
            [a, b],
            [grad, grad],
            [],
            **dict.fromkeys(["weight_decay", "momentum", "dampening"], 0.0),
            **dict.fromkeys(["nesterov", "maximize", "is_first_step"], False),
            lr=0.1,
        ),
        lambda: [sample(3), sample(4), sample(3)],
    ),
}


@pytest.mark.usefixtures("mode")
@pytest.mark.parametrize("fault", CALLS)
def test_no_argument_is_changed(fault):
    call, make = CALLS[fault]
    arguments = make()
    on_device = to_npu(arguments)
    with pytest.raises(RuntimeError):
        call(*on_device)
    torch.testing.assert_close(to_cpu(on_device), arguments, rtol=0, atol=0)
