"""An operator that takes a cache needs memory for its tokens only, eagerly and compiled."""

import pytest
import torch

import torch_npu

BLOCKS, BLOCK = 512, 128  # Each cache takes at least 8 MiB.


def half(*shape, dtype=torch.half):
    return torch.ones(shape, dtype=dtype, device="npu")


def ints(*values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype, device="npu")


def pages(width=64, **options):
    return half(BLOCKS, BLOCK, 1, width, **options)


def tokens(width=64):
    return half(1, 1, width)


def table():
    return ints([3, 1])


def host_lengths():
    return torch.tensor([9], dtype=torch.int32)


def latent():
    return half(1, 1, 1, 576), half(512), *half(2, 1, 1, 1, 64), ints(3, dtype=torch.int64)


PAGED = {"num_heads": 1, "block_size": BLOCK, "input_layout": "BSH"}
# Each gives the arguments and the options of a call.
CALLS = {
    "npu_kv_rmsnorm_rope_cache": lambda: ((*latent(), pages(), pages(512)), {"cache_mode": "PA"}),
    "npu_scatter_pa_kv_cache": lambda: (
        (tokens(), tokens(), pages(), pages(), ints(3)),
        {"cache_mode": "Norm"},
    ),
    "npu_scatter_pa_cache": lambda: ((tokens(), ints(3)), {"key_cache": pages()}),
    "_npu_reshape_and_cache": lambda: ((tokens(), tokens(), pages(), pages(), ints(3)), {}),
    "_npu_reshape_and_cache_siso": lambda: ((tokens(), pages(), ints(3)), {}),
    "npu_gather_pa_kv_cache": lambda: (
        (pages(), pages(), table(), ints(1), tokens(), tokens()),
        {},
    ),
    "npu_scatter_nd_update_": lambda: ((half(BLOCKS * BLOCK, 64), ints([3]), half(1, 64)), {}),
    "scatter_update_": lambda: (
        (half(1, 1, BLOCKS * BLOCK, 64), ints(3), half(1, 1, 1, 64), 2),
        {},
    ),
    "npu_quant_scatter_": lambda: (
        (
            half(1, 2 * BLOCKS * BLOCK, 64, dtype=torch.int8),
            ints(3),
            half(1, 1, 64, dtype=torch.bfloat16),
            half(64, dtype=torch.bfloat16),
        ),
        {},
    ),
    "_npu_paged_attention": lambda: (
        (tokens(), pages(), pages(), 1, 1, 1.0, table(), host_lengths(), tokens()),
        {},
    ),
    "_npu_paged_attention_mla": lambda: (
        (tokens(), pages(), 1, 1, 1.0, table(), host_lengths(), 32, tokens(32)),
        {},
    ),
    "npu_fused_infer_attention_score": lambda: (
        (tokens(), *half(2, BLOCKS, BLOCK, 64)),
        {"block_table": table(), "actual_seq_lengths_kv": [9], **PAGED},
    ),
    "npu_incre_flash_attention": lambda: (
        (tokens(), *half(2, BLOCKS, BLOCK, 64)),
        {"block_table": table(), "actual_seq_lengths": [9], **PAGED},
    ),
    "_npu_rotary_embedding": lambda: (
        (ints(3), half(1, 64), half(1, 64), 64, half(BLOCKS * BLOCK, 64), True),
        {},
    ),
    "npu_mrope": lambda: (
        (ints(3, dtype=torch.int64), half(1, 64), half(1, 64), half(BLOCKS * BLOCK, 64), 64),
        {},
    ),
}


def extra_bytes(function, *arguments, **options):
    torch.npu.reset_peak_memory_stats()
    before = torch.npu.memory_allocated()
    function(*arguments, **options)
    torch.npu.synchronize()
    return torch.npu.max_memory_allocated() - before


@pytest.mark.parametrize("name", CALLS)
def test_no_cache_is_copied(name):
    arguments, options = CALLS[name]()
    assert extra_bytes(getattr(torch_npu, name), *arguments, **options) < 2**20


@pytest.mark.parametrize("name", [name for name in CALLS if "scatter" in name or "cache" in name])
def test_no_cache_is_copied_in_compiled_code(name):
    operator = getattr(torch_npu, name)

    def step(*arguments, **options):
        operator(*arguments, **options)

    torch.compiler.reset()
    arguments, options = CALLS[name]()
    assert extra_bytes(torch.compile(step, fullgraph=True), *arguments, **options) < 2**20


def test_the_latent_caches_are_returned_themselves():
    arguments, options = CALLS["npu_kv_rmsnorm_rope_cache"]()
    results = torch_npu.npu_kv_rmsnorm_rope_cache(*arguments, **options)
    assert results[0] is arguments[-2]
    assert results[1] is arguments[-1]
