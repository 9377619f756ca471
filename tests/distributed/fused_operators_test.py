"""The vendor's operators that communicate. Every rank makes all ranks' inputs from one seed."""

from functools import partial

import pytest
import torch
import torch.distributed as dist
from ranks import on_ranks
from support import assert_ran, to_cpu, to_npu

import cardless
import torch_npu
from cardless._checks import rules

BATCH, K, WIDTH, EXPERTS = 5, 2, 64, 6


def run(name, *arguments, **options):
    arguments, options = to_npu((arguments, options))
    return to_cpu(getattr(torch_npu, name)(*arguments, **options))


def assert_near(actual, expected, error=3e-3):
    limit = error * expected.abs().max().item()
    torch.testing.assert_close(actual.double(), expected.double(), rtol=0, atol=limit)


def assert_traces(function, *arguments):
    arguments = to_npu(arguments)
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    torch.testing.assert_close(compiled(*arguments), function(*arguments), rtol=0, atol=0)


class Layer:
    """A layer in which expert e multiplies by e + 2, and the shared expert by -1."""

    def __init__(self, rank, size, group, *, shared=0, special=0, mask_rank=0, is_ragged=False):
        self.rank, self.group = rank, (group, size, rank, EXPERTS)
        self.x = torch.randn(size, BATCH, WIDTH).half()
        self.ids = torch.rand(size, BATCH, EXPERTS + special).argsort()[..., :K].int()
        self.weights = torch.rand(size, BATCH, K)
        self.active = torch.rand(size, BATCH, K) < (0.7 if mask_rank == 2 else 1)
        self.active[0, -2:] &= not (mask_rank == 1 or is_ragged)
        self.mine = rank, slice(BATCH - 2 if is_ragged and rank == 0 else BATCH)
        self.options = {"shared_expert_rank_num": shared, "global_bs": is_ragged * BATCH * size}
        if mask_rank:
            self.options["x_active_mask"] = self.active[rank, :, 0 if mask_rank == 1 else slice(K)]
        local = EXPERTS // (size - shared)
        first = (rank - shared) * local
        self.experts = [-3] if rank < shared else range(first, first + local)
        self.sent = [
            self.active.any(2) if e < 0 else (self.active & (self.ids == e)).any(2)
            for e in self.experts
        ]
        self.rows = torch.cat([self.x[sent] for sent in self.sent])
        self.counts = torch.stack([sent.sum() for sent in self.sent])
        self.row_experts = torch.tensor(self.experts).repeat_interleave(self.counts)
        factors = self.weights * self.active * (self.ids + 2) * (self.ids < EXPERTS)
        self.expected = (
            self.x.double() * (factors.sum(2) - shared * self.active.any(2))[..., None]
        )[self.mine]

    def dispatch(self, version="_v2", **options):
        inputs = self.x[self.mine], self.ids[self.mine], *self.group
        return run(f"npu_moe_distribute_dispatch{version}", *inputs, **self.options, **options)

    def combine(self, dispatched, *more, version="_v2", **options):
        rows, _, assists, _, counts, *_ = dispatched
        outputs = torch.full_like(rows, torch.nan)
        outputs[: len(self.rows)] = rows[: len(self.rows)] * (self.row_experts[:, None] + 2)
        inputs = outputs, self.ids[self.mine], assists, counts, self.weights[self.mine], *more
        name = f"npu_moe_distribute_combine{version}"
        return run(name, *inputs, *self.group, **self.options, **options)


def round_trips(new_layer):
    cases = {}, {"mask_rank": 1}, {"is_ragged": True}, {"mask_rank": 2, "shared": 1}
    for version in "", "_v2":
        for case in cases:
            layer = new_layer(**case)
            dispatched = layer.dispatch(version, expert_scales=layer.weights[layer.mine])
            rows, _, _, counts, ends, _, weights = dispatched
            assert torch.equal(rows[: len(layer.rows)], layer.rows)
            assert torch.equal(counts, layer.counts)
            by_rank = torch.cat([sent.sum(1) for sent in layer.sent])
            assert ends.tolist() == by_rank.cumsum(0).tolist()
            if (first := layer.experts[0]) >= 0:
                chosen = layer.weights[layer.active & (layer.ids == first)]
                assert torch.equal(weights[: len(chosen)], chosen)
            assert_near(layer.combine(dispatched, version=version), layer.expected)


def quantized_tokens(layer):
    for smoothing in None, torch.rand(EXPERTS, WIDTH) + 0.5:
        rows, scales, _, totals, *_ = layer.dispatch(
            quant_mode=2, scales=smoothing, expert_token_nums_type=0
        )
        expected = layer.rows * (1 if smoothing is None else smoothing[layer.row_experts])
        assert rows.dtype == torch.int8
        assert_near((rows * scales[:, None])[: len(expected)], expected, 1 / 250)
        assert torch.equal(totals, layer.counts.cumsum(0))
    rows = layer.dispatch(quant_mode=1, scales=torch.full((EXPERTS, WIDTH), 64.0))[0]
    assert torch.equal(rows[: len(layer.rows)], (layer.rows * 64).round().clamp(-128, 127).char())
    rounded = layer.combine(layer.dispatch(), comm_quant_mode=2)
    assert_near(rounded, layer.expected, 0.01)
    assert not torch.equal(rounded, layer.combine(layer.dispatch()))


def special_experts_and_norm(layer):
    numbers = {"zero_expert_num": 1, "copy_expert_num": 1, "const_expert_num": 2}
    a, b, v = torch.randn(3, 2, WIDTH).half()
    x, ids, weights = (each[layer.mine] for each in (layer.x, layer.ids, layer.weights))
    shared, residual = torch.randn(2, BATCH, 1, WIDTH).half()
    options = {"const_expert_alpha_1": a, "const_expert_alpha_2": b, "const_expert_v": v}
    options |= {"ori_x": x, "shared_expert_x": shared, **numbers}
    expected = layer.expected + shared[:, 0]
    for number, output in enumerate([x, a[0] * x + b[0] * v[0], a[1] * x + b[1] * v[1]]):
        expected += (weights * (ids == EXPERTS + 1 + number)).sum(1, keepdim=True) * output
    dispatched = layer.dispatch(**numbers)
    assert_near(layer.combine(dispatched, **options), expected)

    gamma = torch.randn(WIDTH).half()
    results = layer.combine(dispatched, residual, gamma, version="_add_rms_norm", **options)
    total = expected[:, None] + residual
    inverse = (total.square().mean(2, keepdim=True) + 1e-6).rsqrt()
    for result, value in zip(results, [total * inverse * gamma, inverse, total], strict=True):
        assert_near(result, value)


def traced_layer(layer):
    def forward(x, ids, weights):
        results = torch_npu.npu_moe_distribute_dispatch_v2(x, ids, *layer.group)
        rows, _, assists, _, counts, *_ = results
        return *results, torch_npu.npu_moe_distribute_combine_v2(
            rows, ids, assists, counts, weights, *layer.group
        )

    def first_version(x, ids, weights):
        options = {"quant_mode": 2, "expert_scales": weights, "shared_expert_rank_num": 1}
        return torch_npu.npu_moe_distribute_dispatch(x, ids, *layer.group, **options)

    inputs = [each[layer.mine] for each in (layer.x, layer.ids, layer.weights)]
    assert_traces(forward, *inputs)
    assert_traces(first_version, *inputs)

    x, ids, weights = to_npu(inputs)
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        output = forward(x, ids, weights)[-1]
    ids.copy_((ids + 1) % EXPERTS)
    graph.replay()
    assert torch.equal(output, forward(x, ids, weights)[-1])


def bad_routes(layer):
    rows, scales, assists, totals, counts, *_ = layer.dispatch()
    with pytest.raises(RuntimeError, match="`ep_send_counts` is"):
        layer.combine((rows, scales, assists, totals, counts + 1))
    layer.ids += EXPERTS
    with pytest.raises(IndexError, match="`expert_ids` holds"):
        layer.dispatch()
    layer.options["global_bs"] = 2
    with pytest.raises(RuntimeError, match="`global_bs` is 2"):
        layer.dispatch()


def expert_gemms(rank, size, group):
    counts = torch.tensor([[[2, 0, 1], [3, 0, 2]], [[1, 0, 4], [0, 2, 1]]])
    tokens = [torch.randn(each.sum(), 16).half() for each in counts]
    weights = torch.randn(size, 3, 16, 8).half()
    blocks = [x.split(each.flatten().tolist()) for x, each in zip(tokens, counts, strict=True)]
    arrived = [torch.cat([each[3 * rank + e] for each in blocks]) for e in range(3)]
    products = torch.cat(
        [x.double() @ w.double() for x, w in zip(arrived, weights[rank], strict=True)]
    )
    own = torch.cat(
        [x.double() @ w.double() for x, w in zip(blocks[rank], weights.flatten(0, 1), strict=True)]
    )
    lists = counts[rank].flatten().tolist(), counts[:, rank].flatten().tolist()
    x, rows, shared = tokens[rank], torch.cat(arrived), torch.randn(5, 16).half()

    options = {"mm_x": x, "mm_weight": shared, "trans_mm_weight": True, "trans_gmm_weight": True}
    inputs = weights[rank].mT.contiguous(), group, size
    results = run("npu_alltoallv_gmm", x, *inputs, *lists, permute_out_flag=True, **options)
    for result, value in zip(
        results, [products, x.double() @ shared.double().T, rows], strict=True
    ):
        assert_near(result, value)
    returned, nothing = run("npu_gmm_alltoallv", rows, weights[rank], group, size, *lists[::-1])
    assert_near(returned, own)
    assert nothing is None
    # All rows go to the first rank, so the second has nothing to multiply.
    lopsided = [2, 0, 0, 0, 0, 0], [2 * (rank == 0), 0, 0] * size
    rows = run("npu_alltoallv_gmm", x[:2], weights[rank], group, size, *lopsided)[0]
    assert rows.shape == (4 * (rank == 0), 8)
    returned = run("npu_gmm_alltoallv", rows, weights[rank].mT, group, size, *lopsided[::-1])[0]
    assert_near(returned, x[:2].double() @ weights[0, 0].double() @ weights[0, 0].double().T)
    with pytest.raises(RuntimeError, match="`send_counts` sums to"):
        run("npu_alltoallv_gmm", x[1:], weights[rank], group, size, *lists)


def resharding_gemms(rank, size, group):
    x, w, bias = (
        torch.randn(size, 6, 8).half(),
        torch.randn(8 * size, 4).half(),
        torch.randn(4).half(),
    )
    rows = torch.cat(list(x[:, 3 * rank : 3 * rank + 3]), 1)
    product, received = run("npu_all_to_all_matmul", x[rank], w, group, size, bias)
    assert torch.equal(received, rows)
    assert_near(product, rows.double() @ w.double() + bias)
    columns = (x.flatten(0, 1).double() @ w[:8].double() + bias).chunk(size, 1)[rank]
    assert_near(run("npu_matmul_all_to_all", x[rank], w[:8], group, size, bias), columns)

    def both(x, w):
        product, rows = torch_npu.npu_all_to_all_matmul(x, w, group, 2)
        return product, torch_npu.npu_matmul_all_to_all(rows, w, group, 2)

    assert_traces(both, x[rank], w)

    def there_and_back(x, w):
        routing = group, 2, [1, 2, 3, 0], [[1, 2, 1, 2], [3, 0, 3, 0]][rank]
        rows, *others = torch_npu.npu_alltoallv_gmm(
            x, w, *routing, mm_x=x, mm_weight=w[0], permute_out_flag=True
        )
        back = torch_npu.npu_gmm_alltoallv(rows, w.mT, *routing[:2], *routing[:1:-1])
        gathered = torch_npu.npu_all_gather_quant_mm(x, w[0], group, 2)
        return *others, back, gathered, torch_npu.npu_quant_mm_reduce_scatter(x, w[0], group, 2)

    with rules.lifted():  # This chip needs at least 8 ranks.
        assert_traces(there_and_back, x[rank], w.view(2, 8, 4))


def quantized_gemms(rank, size, group):
    x, w = (torch.randint(-9, 9, (size, *shape)).char() for shape in [(4, 32), (32, 8)])
    row_scales, column_scales = torch.rand(size, 4, 1), torch.rand(size, 1, 8)
    left, right = x.double() * row_scales, w.double() * column_scales
    options = {"x1_scale": row_scales[rank], "x2_scale": column_scales[rank], "y_dtype": torch.half}
    inputs = x[rank], w[rank], group, size
    product, gathered, _ = run("npu_all_gather_quant_mm", *inputs, **options)
    assert torch.equal(gathered, x.flatten(0, 1))
    assert_near(product, left.flatten(0, 1) @ right[rank])
    part, _ = run("npu_quant_mm_reduce_scatter", *inputs, **options)
    assert_near(part, (left @ right).sum(0).chunk(size)[rank])

    sent, returned = torch.full((8,), 4.0).half(), torch.full((8,), 8.0).half()
    options = {"comm_quant_scale_1": sent, "comm_quant_scale_2": returned}
    total = run("npu_mm_all_reduce_base", x[rank].half(), w[rank].half(), group, **options)
    levels = (x.double() @ w.double() / 4).round().clamp(-128, 127).sum(0)
    assert torch.equal(total, ((levels / 2).round() * 8).half())


def float8_tokens(layer):
    kind, count = torch.float8_e4m3fn, len(layer.rows)
    for quant_mode, block in (2, WIDTH), (3, WIDTH), (4, 32):
        rows, scales, *_ = layer.dispatch(quant_mode=quant_mode, y_dtype=kind)
        assert rows.dtype == kind
        scales = 2.0 ** (scales.view(torch.uint8) - 127.0) if quant_mode == 4 else scales
        values = rows.float().view(len(rows), -1, block) * scales.view(len(rows), -1, 1)
        assert_near(values.flatten(1)[:count], layer.rows, 1 / 8)
    exact = layer.combine(layer.dispatch())
    for comm_quant_mode in 3, 4:
        rounded = layer.combine(layer.dispatch(), comm_quant_mode=comm_quant_mode)
        assert_near(rounded, layer.expected, 1 / 8)
        assert not torch.equal(rounded, exact)

    layer.x, scales = layer.x.to(kind), layer.x[layer.mine][:, :2].float()
    rows, scales, *_ = layer.dispatch(scales=scales)
    assert torch.equal(rows[:count].float(), layer.rows.to(kind).float())
    assert torch.equal(scales[:count], layer.rows[:, :2].float())


def float8_gemms(rank, size, group):
    x, w = (torch.randn(size, *shape).to(torch.float8_e4m3fn) for shape in [(4, 64), (2, 64, 8)])
    x_powers, w_powers = torch.randint(-2, 3, (size, 4, 2)), torch.randint(-2, 3, (size, 2, 2, 8))
    left = x.double() * 2.0 ** x_powers.repeat_interleave(32, 2)
    right = w.double() * 2.0 ** w_powers.repeat_interleave(32, 2)
    x_scale = (x_powers[rank, :, None] + 127).byte()
    w_scale = (w_powers[rank].mT[:, None] + 127).byte().contiguous()
    e8m0 = torch_npu.float8_e8m0fnu

    inputs = x[rank], w[rank, 0], group, size
    options = {"x1_scale": x_scale, "x2_scale": w_scale[0], "y_dtype": torch.half}
    options |= {"x1_scale_dtype": e8m0, "x2_scale_dtype": e8m0, "group_sizes": [1, 1, 32]}
    gathered = run("npu_all_gather_quant_mm", *inputs, **options)[0]
    assert_near(gathered, left.flatten(0, 1) @ right[rank, 0])
    total = (left @ right[:, 0]).sum(0)
    assert_near(run("npu_quant_mm_reduce_scatter", *inputs, **options)[0], total.chunk(size)[rank])
    options = {"pertoken_scale": x_scale, "dequant_scale": w_scale[0], "y_dtype": torch.half}
    options |= {"pertoken_scale_dtype": e8m0, "dequant_scale_dtype": e8m0}
    assert_near(
        run("npu_mm_all_reduce_base", *inputs[:3], group_sizes=[1, 1, 32], **options), total
    )

    # Each rank sends two rows to the second expert of each rank, and none to the first.
    more = group, size, [0, 2] * size, [0, 2] * size, torch.half
    options = {"gmm_x_scale_dtype": e8m0, "gmm_weight_scale_dtype": e8m0}
    mine = slice(2 * rank, 2 * rank + 2)
    product = run("npu_alltoallv_quant_gmm", x[rank], w[rank], x_scale, w_scale, *more, **options)
    assert_near(product[0], left[:, mine].flatten(0, 1) @ right[rank, 1])
    scales = torch.tensor([0.5]), torch.tensor([3.0])
    product = run("npu_quant_gmm_alltoallv", x[rank], w[rank], *scales, *more)
    assert_near(product[0], 1.5 * (x.double()[:, mine] @ w.double()[:, 1]).flatten(0, 1))


def all_operators(rank, size):
    group = dist.group.WORLD._get_backend(torch.device("npu")).get_hccl_comm_name(rank)
    new_layer = partial(Layer, rank, size, group)
    for jit in True, False:
        torch.npu.set_compile_mode(jit_compile=jit)
        cardless.reset_stats()
        round_trips(new_layer)
        quantized_tokens(new_layer())
        special_experts_and_norm(new_layer(special=4))
        quantized_gemms(rank, size, group)
        with rules.lifted():  # This chip needs at least 8 ranks.
            expert_gemms(rank, size, group)
        generates = jit and cardless._C.settings().isa != "baseline"
        assert_ran("npu::npu_quant_mm_reduce_scatter", "jit" if generates else "precompiled")
    with rules.lifted():  # Only the 950 has float8.
        float8_tokens(new_layer())
        float8_gemms(rank, size, group)
    resharding_gemms(rank, size, group)
    traced_layer(new_layer())
    bad_routes(new_layer())


def test_on_two_ranks():
    on_ranks(2, all_operators)
