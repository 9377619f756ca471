import functools
import itertools

import pytest
import torch
from attention_formula import TRIANGLE, arrange, attention, distances
from support import FLOATS, assert_ran, run_script, sample, to_cpu, to_npu, with_gradients
from vendor_support import assert_refused, beyond_the_card, check_formula

import torch_npu

FORWARD, BACKWARD = "npu::npu_fusion_attention", "npu::npu_fusion_attention_grad"
QUERIES, KEYS = 197, 401  # More than a tile of each.
FROM_START, FROM_END = distances(QUERIES, KEYS), distances(QUERIES, KEYS, from_end=True)
RANDOM = torch.rand(2, 1, QUERIES, KEYS, generator=torch.Generator()) < 0.3
PREFIXED = (FROM_END <= 0) | (torch.arange(KEYS) < torch.tensor([300, 210]).view(2, 1, 1, 1))
COMPRESSED = torch.cat([TRIANGLE, (torch.arange(2048) >= 1024).expand(1024, -1)])


def operands(dtype=torch.float32, batch=2, queries=QUERIES, keys=KEYS):
    shapes = [(4, queries, 12), (2, keys, 12), (2, keys, 8)]
    return [sample(batch, *shape, dtype=dtype) for shape in shapes]


def fused(query, key, value, layout="BNSD", op=torch_npu.npu_fusion_attention, **options):
    on_host = ("actual_seq_qlen", "actual_seq_kvlen")
    options = {
        name: x.to(query.device) if torch.is_tensor(x) and name not in on_host else x
        for name, x in options.items()
    }
    return op(*(arrange(x, layout) for x in (query, key, value)), 4, layout, **options)


def check_gradients(function, formula, *arguments, path, op=BACKWARD, **how):
    functions = (with_gradients(lambda *x, f=f: f(*x)[0]) for f in (function, formula))
    check_formula(*functions, *arguments, op=op, path=path, **how)


@pytest.mark.parametrize(
    ("layout", "dtype"), zip(["BSH", "sbh", "BSND", "BNSD"], FLOATS, strict=True)
)
def test_layouts_and_statistics(layout, dtype, mode):
    def formula(*tensors):
        output, *statistics = attention(*tensors, scale=0.3)
        return arrange(output, layout), *(x.expand(-1, -1, -1, 8) for x in statistics)

    def function(*tensors):
        *results, reserved, seed, offset, count = fused(*tensors, layout, scale=0.3)
        assert (reserved.shape, seed, offset, count) == ((0,), 0, 0, 8 * QUERIES * KEYS)
        return results

    lanes = torch.promote_types(dtype, torch.float32)
    how = {"op": FORWARD, "path": mode, "dtypes": [dtype, lanes, lanes]}
    check_formula(function, formula, *operands(dtype), **how)
    check_gradients(function, formula, *operands(dtype), path=mode)


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"sparse_mode": 3, "next_tockens": 0}, None),
        ({"atten_mask": RANDOM}, ~RANDOM),
        ({"atten_mask": RANDOM[0, 0].byte(), "next_tockens": -2}, ~RANDOM[0] & (FROM_START <= -2)),
        ({"atten_mask": RANDOM, "sparse_mode": 1, "next_tockens": 0}, ~RANDOM),
        ({"atten_mask": TRIANGLE, "sparse_mode": 2, "pre_tockens": 1}, FROM_START <= 0),
        ({"atten_mask": TRIANGLE, "sparse_mode": 3}, FROM_END <= 0),
        (
            {"atten_mask": TRIANGLE, "sparse_mode": 4, "pre_tockens": 9, "next_tockens": 3},
            (FROM_END >= -9) & (FROM_END <= 3),
        ),
        ({"atten_mask": ~PREFIXED, "sparse_mode": 5, "prefix": [300, 210]}, PREFIXED),
        ({"atten_mask": COMPRESSED, "sparse_mode": 6, "prefix": [300, 210]}, PREFIXED),
    ],
)
def test_sparse_modes(options, kept, mode):
    formula = functools.partial(attention, kept=kept)
    check_gradients(functools.partial(fused, **options), formula, *operands(), path=mode)


@pytest.mark.parametrize("shape", [(2, 4, QUERIES, KEYS), (2, 4, 1, KEYS), (1, 4, QUERIES, KEYS)])
def test_pse_is_added_before_scaling_and_a_sink_takes_weight(shape, mode):
    check_gradients(
        lambda q, k, v, pse, sink: fused(q, k, v, pse=pse, sink=sink, scale=0.2),
        lambda q, k, v, pse, sink: attention(q, k, v, 0.2, bias=0.2 * pse, sink=sink),
        *(*operands(), sample(*shape), sample(4) + 4),
        path=mode,
    )


def test_v2_has_a_rope_term_and_may_add_pse_after_scaling(mode):
    def function(q, k, v, q_rope, k_rope, pse):
        more = {"query_rope": q_rope, "key_rope": k_rope, "pse": pse, "pse_type": 0}
        return fused(q, k, v, op=torch_npu.npu_fusion_attention_v2, scale=0.2, **more)

    def formula(q, k, v, q_rope, k_rope, pse):
        return attention(torch.cat([q, q_rope], 3), torch.cat([k, k_rope], 3), v, 0.2, bias=pse)

    tensors = *operands(), *operands()[:2], sample(2, 4, 1, KEYS)
    check_gradients(function, formula, *tensors, op=f"{BACKWARD}_v2", path=mode)


@pytest.mark.parametrize(("pse_type", "shape"), [(2, (4,)), (3, (2, 4))])
def test_v2_generates_alibi(pse_type, shape, mode):
    slopes = torch.rand(shape) / 8
    gaps = (distances(QUERIES, QUERIES) + 2 - 9).abs() ** (1 if pse_type == 2 else 0.5)
    options = {"pse": slopes, "pse_type": pse_type, "q_start_idx": [9], "kv_start_idx": [2]}
    check_gradients(
        lambda *x: fused(*x, op=torch_npu.npu_fusion_attention_v2, scale=0.2, **options),
        lambda *x: attention(*x, 0.2, bias=-slopes[..., None, None] * gaps),
        *operands(torch.float16, keys=QUERIES),
        op=f"{BACKWARD}_v2",
        path=mode,
    )


LENGTHS = [(3, 5), (0, 2), (200, 390), (7, 9)]
TOTALS = {
    name: [*itertools.accumulate(lengths), 0]
    for name, lengths in zip(
        ["actual_seq_qlen", "actual_seq_kvlen"], zip(*LENGTHS, strict=True), strict=True
    )
}


def packed_operands():
    return operands(batch=1, queries=212, keys=409)  # The last rows belong to no sample.


def packed_formula(options_of, q, k, v):
    """Each result's rows, sample by sample. `options_of` takes the index and the lengths."""
    pieces = (
        x.split([*n, x.size(2) - sum(n)], 2)
        for x, n in zip(
            (q, k, v), [*zip(*((a, b, b) for a, b in LENGTHS), strict=True)], strict=True
        )
    )
    samples = list(zip(*pieces, strict=True))
    results = [attention(*samples[i], **options_of(i, *n)) for i, n in enumerate(LENGTHS)]
    return [[*rows, torch.zeros_like(rows[2][:, :, :2])] for rows in zip(*results, strict=True)]


def packed_output(options_of):
    return lambda *tensors: [arrange(torch.cat(packed_formula(options_of, *tensors)[0], 2), "TND")]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, lambda i, *n: None),
        (
            {"atten_mask": TRIANGLE[:200, :390].flip(0)},
            lambda i, q, k: ~TRIANGLE[:200].flip(0)[:q, :k],
        ),
        ({"atten_mask": TRIANGLE, "sparse_mode": 3}, lambda i, *n: distances(*n, True) <= 0),
        (
            {"atten_mask": COMPRESSED, "sparse_mode": 6, "prefix": [4, 0, 300, 2, 0]},
            lambda i, q, k: (distances(q, k, True) <= 0) | (torch.arange(k) < [4, 0, 300, 2][i]),
        ),
        (
            {"atten_mask": TRIANGLE, "sparse_mode": 7, "next_tockens": -2},
            lambda i, *n: distances(*n, True) <= (-2 if i == 3 else 0),
        ),
        (
            {"atten_mask": TRIANGLE, "sparse_mode": 8, "next_tockens": 1},
            lambda i, *n: distances(*n, i == 0) <= (i == 0),
        ),
    ],
)
def test_packed_sequences(options, kept, mode):
    function = functools.partial(fused, layout="TND", **TOTALS, **options)
    formula = packed_output(lambda *sample: {"kept": kept(*sample)})
    check_gradients(function, formula, *packed_operands(), path=mode)


@pytest.mark.parametrize(("softmax_layout", "order"), [("", "NTD"), ("TND", "TND")])
def test_packed_statistics_are_by_head_within_each_sample(softmax_layout, order, mode):
    def formula(*tensors):
        _, *statistics = packed_formula(lambda *_: {}, *tensors)
        flat = (torch.cat([arrange(x, order).flatten() for x in rows]) for rows in statistics)
        return [x.view(-1, 4, 1).expand(-1, -1, 8) for x in flat]

    def function(*tensors):
        return fused(*tensors, "TND", softmax_layout=softmax_layout, **TOTALS)[1:3]

    check_formula(function, formula, *packed_operands(), op=FORWARD, path=mode)


@pytest.mark.parametrize("how", ["generator", "mask", "v3"])
def test_dropout_is_that_of_the_generated_mask(how, mode):
    sizes = [4 * queries * keys for queries, keys in LENGTHS]
    mask = torch_npu._npu_dropout_gen_mask(torch.ones(1).npu(), [sum(sizes)], 0.25, 7, 0)
    bits = (mask.cpu()[:, None] >> torch.arange(8) & 1).flatten()[: sum(sizes)]
    assert abs(bits.float().mean() - 0.75) < 0.01
    formula = packed_output(
        lambda i, *n: {"gain": bits.split(sizes)[i].view(4, *n).double() / 0.75}
    )
    options = {
        "generator": TOTALS,
        "mask": TOTALS | {"dropout_mask": mask, "seed": 7},
        "v3": {"op": torch_npu.npu_fusion_attention_v3}
        | {name: torch.tensor(totals) for name, totals in TOTALS.items()},
    }[how]

    def function(*tensors):
        torch.npu.manual_seed(1 if how == "mask" else 7)
        return fused(*tensors, "TND", keep_prob=0.75, **options)

    op = f"{BACKWARD}_v3" if how == "v3" else BACKWARD
    check_gradients(function, formula, *packed_operands(), op=op, path=mode)


def test_each_call_drops_other_weights():
    tensors = to_npu(operands())
    first, second = (fused(*tensors, keep_prob=0.5) for _ in range(2))
    assert first[5] != second[5]
    assert not torch.equal(first[0], second[0])


@pytest.mark.parametrize(
    ("message", "options"),
    [
        (r"`input_layout` is 'SBND', but only \[BSH, SBH", {"layout": "SBND"}),
        ("`keep_prob` is 0", {"keep_prob": 0}),
        ("`atten_mask` has the dtype Float", {"atten_mask": RANDOM.float()}),
        (r"`atten_mask` has the shape \[2, 1, 2, 401\]", {"atten_mask": RANDOM[:, :, :2]}),
        ("needs 2 or 4 dimensions", {"atten_mask": RANDOM[0]}),
        (r"sparse_mode 3 needs \[2048, 2048\]", {"atten_mask": RANDOM, "sparse_mode": 3}),
        ("`sparse_mode` is 7", {"sparse_mode": 7}),
        ("`prefix` has 0 lengths", {"atten_mask": RANDOM, "sparse_mode": 5}),
        ("`pse` has the dtype Int", {"pse": sample(2, 4, 1, KEYS).int()}),
        ("`pse` .* has to broadcast", {"pse": sample(2, 3, 1, KEYS)}),
        (r"`sink` has the shape \[2\]", {"sink": sample(2)}),
        ("`softmax_layout` is 'TND'", {"softmax_layout": "TND"}),
        ("`actual_seq_qlen` is None", {"layout": "TND"}),
        ("needs running totals", {"layout": "TND", "actual_seq_qlen": [5, 3]}),
        ("`actual_seq_qlen` has 198", {"layout": "TND", "actual_seq_qlen": [198]}),
    ],
)
def test_refused_options(message, options):
    assert_refused(message, fused, *operands(), **options)


@pytest.mark.parametrize(
    ("message", "heads", "features", "value_features"),
    [
        (None, 258, 4, 4),
        ("only 1 to 768", 4, 769, 8),
        ("`value` may not exceed", 4, 8, 12),
    ],
)
def test_sizes_that_the_card_refuses(message, heads, features, value_features, mode):
    shapes = [(heads, 5, features), (2, 7, features), (2, 7, value_features)]
    with beyond_the_card(message):
        check_gradients(
            lambda *x: torch_npu.npu_fusion_attention(*x, heads, "BNSD", scale=0.1),
            lambda *x: attention(*x, 0.1),
            *(sample(2, *shape) for shape in shapes),
            path=mode,
        )


@pytest.mark.parametrize("shape", [(2, 1, 1, KEYS), (1, 4, QUERIES, 1)])
def test_masks_and_biases_that_the_card_refuses(shape, mode):
    mask = torch.rand(shape) < 0.3
    with beyond_the_card("`sink` has.*`pse` has the dtype.*`atten_mask` has the shape.*`pse` has"):
        check_gradients(
            lambda q, k, v, pse, sink: fused(q, k, v, pse=pse, sink=sink, atten_mask=mask.char()),
            lambda q, k, v, pse, sink: attention(q, k, v, kept=~mask, bias=pse, sink=sink),
            *(*operands(), sample(*shape).half(), sample(4).half() + 4),
            path=mode,
        )


def test_refused_operands():
    query, key, value = operands()
    assert_refused("`key` has the dtype Half", fused, query, key.half(), value)
    assert_refused("`query` has the dtype Int", fused, query.int(), key, value)
    assert_refused("`key` has 3 heads", fused, query, query[:, :3], value)
    assert_refused(r"`value` has the shape", fused, query, key, value[:1])
    assert_refused("head size of value` is 0", fused, query, key, value[..., :0])
    grad = torch_npu.npu_fusion_attention_grad
    assert_refused("`attention_in` is None", grad, query, query, query, query, 4, "BNSD")


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("True hides a key", {"atten_mask": ~TRIANGLE, "sparse_mode": 3}),
        ("sample 2 has 200 queries and 390 keys", {"atten_mask": TRIANGLE[:9, :9]}),
        ("bits of the dropout mask", {"keep_prob": 0.5, "dropout_mask": torch.ones(9).byte()}),
        (
            "sample 1 has 997 queries",
            {
                "op": torch_npu.npu_fusion_attention_v3,
                "actual_seq_qlen": torch.tensor([3, 1000]),
                "actual_seq_kvlen": torch.tensor([3, 5]),
            },
        ),
    ],
)
@beyond_the_card()
def test_what_only_the_kernel_sees_is_raised_at_the_wait(message, options):
    with pytest.raises(RuntimeError, match=message):
        fused(*to_npu(packed_operands()), "TND", **TOTALS | options)[0].cpu()


def test_memory_grows_with_the_sequence_and_not_its_square():
    run_script(
        """
        import resource, torch, torch_npu
        def peak(tokens):
            x = torch.randn(1, 1, tokens, 8).npu().requires_grad_()
            pse = x[..., 0].unsqueeze(2)
            y, *_ = torch_npu.npu_fusion_attention(x, x, x, 1, "BNSD", pse, keep_prob=0.9)
            y.sum().backward()
            torch.npu.synchronize()
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        before = peak(500)
        assert peak(12000) - before < 12000**2 / 8
        """,
        CARDLESS_MEMORY="32MiB",
    )


@pytest.mark.parametrize("fill", [-1e4, -1e9])
def test_gradients_in_rows_that_a_large_bias_fills(fill, mode):
    bias = torch.full((2, 2, 40, 40), fill).triu(1)
    bias[..., :9] = fill

    def attend(*tensors):
        return torch_npu.npu_fusion_attention(*tensors, 2, "BNSD", pse=bias.npu())[0]

    def formula(query, key, value):
        return (query @ key.mT + bias).softmax(-1) @ value

    tensors = [sample(2, 2, 40, 16).round() for _ in range(3)]
    actual = with_gradients(attend)(*to_npu(tensors))
    assert_ran("npu::npu_fusion_attention_grad", mode)
    expected = with_gradients(formula)(*tensors)
    torch.testing.assert_close(to_cpu(actual), expected, rtol=1e-4, atol=1e-4)
