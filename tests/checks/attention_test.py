"""What each chip accepts of attention, rotary embeddings and KV caches."""

import re

import pytest
import torch
import torch.nn.functional as F

import cardless
import torch_npu
from cardless._checks import rules
from cardless._checks.call_facts import CallFacts, TensorFacts

HALF, BFLOAT, FLOAT, INT8 = torch.float16, torch.bfloat16, torch.float32, torch.int8


def heads(count, size=16, batch=2, dtype=FLOAT):
    return torch.randn(batch, count, 5, size).to(dtype)


def attend(*tensors, **options):
    return F.scaled_dot_product_attention(*(x.npu() for x in tensors), **options).cpu()


@pytest.fixture
def _compatible():
    torch.npu.use_compatible_impl(True)
    yield
    torch.npu.use_compatible_impl(False)


def test_the_fused_kernel_groups_heads_unasked():
    tensors = [heads(count).requires_grad_() for count in (6, 2, 2)]
    repeated = (x.repeat_interleave(3, 1) for x in tensors[1:])
    before = cardless.findings()
    both = attend(*tensors), F.scaled_dot_product_attention(tensors[0], *repeated)
    torch.testing.assert_close(*((y, torch.autograd.grad(y.sum(), tensors)) for y in both))
    assert cardless.findings() == before


@pytest.mark.parametrize(("size", "mask"), [(6, []), (516, []), (16, [torch.zeros(5, 5)])])
def test_the_composed_form_needs_enable_gqa(size, mask):
    with pytest.raises(RuntimeError, match="must match"):
        attend(heads(6, size), heads(2, size), heads(2, size), *mask)


@pytest.mark.usefixtures("_compatible")
def test_the_compatible_form_composes_large_heads():
    assert attend(heads(6, 256), heads(2, 256), heads(2, 256)).shape == (2, 6, 5, 256)
    with pytest.raises(RuntimeError, match="must match"):
        attend(heads(6, 260), heads(2, 260), heads(2, 260))


@pytest.mark.parametrize(
    ("message", "tensors", "options"),
    [
        ("kD >= vD", [heads(2), heads(2), heads(2, 32)], {}),
        ("`key` has 1 samples", [heads(2), heads(2, batch=1), heads(2, batch=1)], {}),
        ("`attn_mask` has one dimension", [*[heads(2)] * 3, torch.ones(5).bool()], {}),
        ("keep_prob", [heads(2)] * 3, {"dropout_p": 1.0}),
    ],
)
def test_only_the_fused_kernel_refuses(message, tensors, options):
    with pytest.raises(RuntimeError, match=message):
        attend(*tensors, **options)
    composed = [*tensors[:3], torch.zeros(5, 5)]
    expected = F.scaled_dot_product_attention(*composed, **options)
    torch.testing.assert_close(attend(*composed, **options), expected)


def test_an_ignored_argument_warns_and_changes_nothing():
    x = heads(2, dtype=HALF).npu()
    plain = torch_npu.npu_fusion_attention(x, x, x, 2, "BNSD")[0]
    for name, value in {"prefix": [4], "actual_seq_qlen": [5], "padding_mask": x}.items():
        with pytest.warns(UserWarning, match=f"ignores `{name}`|gives `{name}`"):
            actual = torch_npu.npu_fusion_attention(x, x, x, 2, "BNSD", **{name: value})[0]
        assert torch.equal(actual, plain)


# The remaining tests ask the rules about a call without making it, so they can name any chip.
def t(*shape, dtype=HALF):
    return TensorFacts(dtype, list(shape), True, True)


def call(op, *arguments, **options):
    schema = getattr(torch.ops.npu, op).default._schema
    given = {each.name: x for each, x in zip(schema.arguments, arguments, strict=False)} | options
    assert set(given) <= {each.name for each in schema.arguments}
    return schema.name, {a.name: given.get(a.name, a.default_value) for a in schema.arguments}


def rotary(x, cos, mode="half"):
    return call("npu_rotary_mul", t(*x), t(*cos), t(*cos), mode)


def apply(x=(2, 4, 2, 128), cos=(2, 4, 1, 128), dtype=HALF, **options):
    tensors = (t(*shape, dtype=dtype) for shape in (x, x, cos, cos))
    return call("npu_apply_rotary_pos_emb", *tensors, **options)


def fusion(count=2, **options):
    return call("npu_fusion_attention", *[t(2, count, 16, 64)] * 3, count, "BNSD", **options)


def packed_fusion(mask):
    totals = {"actual_seq_qlen": [3, 8], "actual_seq_kvlen": [3, 8]}
    return call("npu_fusion_attention", *[t(8, 2, 64)] * 3, 2, "TND", atten_mask=mask, **totals)


def infer(query=(2, 4, 8, 128), key=None, layout="BNSD", dtype=HALF, **options):
    key = key or query
    axis = layout.find("N")
    options = {"num_heads": query[axis], "num_key_value_heads": key[axis]} | options
    tensors = t(*query), *[t(*key, dtype=dtype)] * 2
    return call("npu_fused_infer_attention_score", *tensors, input_layout=layout, **options)


def packed(size=128, totals=(3, 8), **options):
    lists = {"actual_seq_lengths": list(totals), "actual_seq_lengths_kv": [3, 8]}
    return infer((8, 4, size), layout="TND", **lists, **options)


def latent(count=16, size=512, rope=64):
    ropes = {"query_rope": t(2, count, 1, rope), "key_rope": t(2, 1, 9, rope)}
    return infer((2, count, 1, size), (2, 1, 9, size), **ropes)


def paged(query=(2, 4, 1, 128), layout="BNSD", **options):
    pages = {"block_table": t(2, 3, dtype=torch.int32), "block_size": 128, "num_key_value_heads": 4}
    return infer(query, (6, 4, 128, 128), layout, **pages | options)


def flash(op, batch=2, queries=16, dtype=HALF, **options):
    tensors = t(batch, 2, queries, 64, dtype=dtype), *[t(batch, 2, 16, 64, dtype=dtype)] * 2
    return call(f"npu_{op}_flash_attention", *tensors, num_heads=2, input_layout="BNSD", **options)


def select(size, count):
    tensors = *[t(4, 2, 128)] * 3, t(4, 2, count, dtype=torch.int32)
    return call("npu_nsa_select_attention", *tensors, 1.0, 2, size, count)


def mask(*shape):
    return t(*shape, dtype=torch.bool)


X, DECODING = (2, 4, 3, 128), (2, 4, 1, 128)
SCALES = ("key_antiquant_scale", "value_antiquant_scale")
# Each row is a call, what the rules say about it, and the chips on which they refuse it, warn of it
# and let it pass.
VERDICTS = [
    (rotary(X, X, "quarter"), "should be half or interleave", "A2 310P", "", "950"),
    (rotary(X, (2, 4, 1, 128), "interleave"), "only one dimension", "A2", "", "950"),
    (rotary(X, (1, 4, 1, 128), "interleave"), "", "", "", "A2 950"),
    (rotary(X, (1, 4, 3, 128)), "first dimension alone", "A2 950", "", "310P"),
    (rotary((1, 1, 2, 898), (1, 1, 2, 898)), "896", "A2", "", "950"),
    (rotary((4, 8, 2, 128), (1, 1, 2, 128)), r"B \* N", "", "A2", "950"),
    (apply(), "", "", "", "910A 310P A2 950"),
    (apply(dtype=BFLOAT), "bfloat16", "910A 310P", "", "A2 950"),
    (apply(rotary_mode="interleave"), "`rotary_mode`", "", "310P A2", "950"),
    (apply(layout="SBND"), "`layout`", "310P A2", "", "950"),
    (apply(cos=(2, 4, 1, 96)), "`cos` is 96", "A2", "", "950"),
    (apply(cos=(1, 4, 1, 128)), "first size", "A2", "", "950"),
    (call("npu_interleave_rope", *[t(*X)] * 3), "only 64.*one head", "A2", "", "950"),
    (fusion(258), "`head_num`", "", "A2 950", ""),
    (fusion(pse=t(1, 2, 1, 16)), "", "", "", "A2 950"),
    (fusion(actual_seq_qlen=[9], actual_seq_kvlen=[9]), "`actual_seq_qlen`", "A2", "950", ""),
    (fusion(atten_mask=mask(1, 1, 2048, 2048), sparse_mode=3), "2 dimensions", "A2", "", "950"),
    (fusion(atten_mask=mask(16, 16), sparse_mode=5), "each sample", "A2", "", "950"),
    (fusion(atten_mask=mask(16, 16), pre_tockens=1, next_tockens=-2), "no key", "A2", "", "950"),
    (
        call("npu_fusion_attention_v2", *[t(*X)] * 3, 4, "BNSD", keep_prob=0.5),
        "`seed`",
        "",
        "950",
        "A2",
    ),
    (packed_fusion(mask(5, 5)), "", "", "", "A2"),
    (packed_fusion(mask(6, 6)), "longest sample", "A2", "", "950"),
    (infer(), "", "", "", "A2 950"),
    (infer((2, 4, 8, 72)), "multiple of 16", "A2", "", "950"),
    (infer((2, 4, 1, 72)), "", "", "", "A2"),
    (infer((1, 260, 8, 16), (1, 130, 8, 16)), "at most 256", "A2", "", "950"),
    (infer((1, 260, 1, 16), (1, 130, 8, 16)), "", "", "", "A2"),
    (infer(DECODING, layout="BNSD_BSND"), "several queries", "A2", "", "950"),
    (infer(quant_scale2=t(1)), "", "", "", "A2"),
    (infer(DECODING, quant_scale2=t(1)), "float16 is not", "A2", "", "950"),
    (infer(DECODING, dtype=INT8, **dict.fromkeys(SCALES, t(1))), "", "", "", "A2"),
    (infer(DECODING, dtype=INT8, antiquant_scale=t(2, dtype=FLOAT)), "needs float16", "A2", "", ""),
    (packed(), "", "", "", "A2 950"),
    (packed(256), "", "", "", "A2 950"),
    (packed(80), "head size", "", "A2", "950"),
    (packed(512), "needs `query_rope`", "A2", "", "950"),
    (packed(totals=(3, 7)), "8 tokens", "A2", "", "950"),
    (packed(pse_shift=t(1, 4, 8, 8)), "`pse_shift`", "A2", "", "950"),
    (latent(), "", "", "", "A2 950"),
    (latent(count=12), "power of two", "A2", "", "950"),
    (latent(size=256), "128 or 512", "A2", "", "950"),
    (latent(rope=32), "head size of 64", "A2", "", "950"),
    (paged(atten_mask=mask(2, 384)), "", "", "", "A2"),
    (paged(atten_mask=mask(2, 300)), "all 384 keys", "A2", "", "950"),
    (paged((2, 1, 4, 128), "BSND"), "a paged `key`", "A2", "", "950"),
    (flash("prompt", dtype=BFLOAT), "bfloat16", "310P", "", "A2"),
    (flash("prompt", batch=129), "at most 128", "310P", "", "A2"),
    (flash("prompt", atten_mask=t(16, 16)), "`atten_mask`", "310P", "", "A2"),
    (flash("incre", batch=257, queries=1), "at most 256", "310P", "", "A2"),
    (flash("incre", queries=1, padding_mask=t(2, 16)), "`padding_mask`", "", "310P A2", ""),
    (select(32, 8), "no kernel", "950", "", "A2"),
    (select(24, 8), "`select_block_size`", "A2", "", ""),
]


@pytest.mark.parametrize(("described", "message", "refusing", "warning", "accepting"), VERDICTS)
def test_verdicts_by_chip(described, message, refusing, warning, accepting):
    name, arguments = described
    for severity, chips in (("error", refusing), ("warning", warning), (None, accepting)):
        for chip in chips.split():
            facts = CallFacts(name, "", arguments, None, False, chip)
            found = list(rules.installed_judge().breaches(facts))
            severities = [rule.severity for rule, _ in found if rule.is_reported]
            text = " ".join(
                f"{breach.phrase} {breach.detail} {rule.cause}" for rule, breach in found
            )
            assert min(severities, default=None) == severity, (chip, text)
            assert not severity or re.search(message, text), (chip, text)


@pytest.mark.usefixtures("_compatible")
def test_a_call_that_passed_in_the_composed_form_is_refused_in_the_fused_one():
    tensors = heads(2), heads(2), heads(2, 32)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        torch.testing.assert_close(attend(*tensors), F.scaled_dot_product_attention(*tensors))
    with pytest.raises(RuntimeError, match="kD >= vD"):
        attend(*tensors)
