import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from torch_npu.contrib.function import matmul_transpose

Matmul_transpose = matmul_transpose


class _MHAConfig:
    """The vendor's switch, in its spelling. Until it is set, the module returns (None, None)."""

    use_fussion_mha = False

    @classmethod
    def set_fussion(cls) -> None:
        cls.use_fussion_mha = True


def _warn_of_ignored(**options: object) -> None:
    if given := [name for name, value in options.items() if value]:
        warnings.warn(f"the NPU's MultiheadAttention ignores {', '.join(given)}", stacklevel=3)


class MultiheadAttention(nn.Module):
    """Fairseq's attention, on [batch * length, width]. Its dropout applies in eval mode too."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        kdim: int | None = None,
        vdim: int | None = None,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        self_attention: bool = False,
        encoder_decoder_attention: bool = False,
        q_noise: float = 0.0,
        qn_block_size: int = 8,
    ) -> None:
        super().__init__()
        self.embed_dim, self.kdim, self.vdim = embed_dim, kdim or embed_dim, vdim or embed_dim
        self.num_heads, self.head_dim = num_heads, embed_dim // num_heads
        self.qkv_same_dim = self.kdim == self.vdim == embed_dim
        self.self_attention = self_attention
        self.encoder_decoder_attention = encoder_decoder_attention
        self.dropout_prob = dropout
        if embed_dim % num_heads:
            raise ValueError(f"{num_heads} heads do not divide `embed_dim`, {embed_dim}")
        if self_attention and not self.qkv_same_dim:
            raise ValueError("`self_attention` needs `kdim` and `vdim` to be `embed_dim`")
        if q_noise > 0 and any(n % qn_block_size for n in (embed_dim, self.kdim, self.vdim)):
            raise ValueError(f"`qn_block_size` is {qn_block_size}, but has to divide the widths")
        _warn_of_ignored(add_bias_kv=add_bias_kv, add_zero_attn=add_zero_attn, q_noise=q_noise)
        self.k_proj, self.v_proj, self.q_proj, self.out_proj = (
            nn.Linear(width, embed_dim, bias)
            for width in (self.kdim, self.vdim, embed_dim, embed_dim)
        )
        self.bias_k, self.bias_v = (
            nn.Parameter(torch.empty(1, 1, embed_dim)) if add_bias_kv else None for _ in "kv"
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for projection in (self.k_proj, self.v_proj, self.q_proj):
            nn.init.xavier_uniform_(projection.weight, 0.5**0.5 if self.qkv_same_dim else 1)
        nn.init.xavier_uniform_(self.out_proj.weight)
        if self.out_proj.bias is not None:
            nn.init.zeros_(self.out_proj.bias)
        for extra in (self.bias_k, self.bias_v):
            if extra is not None:
                nn.init.xavier_normal_(extra)

    def prepare_for_onnx_export_(self) -> None:
        self.onnx_trace = True

    def prepare_for_tpu_(self, **kwargs: object) -> None:
        self.tpu = True

    def apply_sparse_mask(self, attn_weights: Tensor, tgt_len: int, src_len: int, bsz: int) -> Any:
        """Masks nothing. Fairseq's sparse attention overrides it."""
        return attn_weights

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        bsz: int,
        tgt_len: int,
        s_len: int,
        key_padding_mask: Tensor | None = None,
        incremental_state: dict[str, Any] | None = None,
        need_weights: bool = True,
        static_kv: bool = False,
        attn_mask: Tensor | None = None,
        before_softmax: bool = False,
        need_head_weights: bool = False,
    ) -> tuple[Tensor | None, None]:
        if not _MHAConfig.use_fussion_mha:
            return None, None
        _warn_of_ignored(
            incremental_state=incremental_state is not None,
            static_kv=static_kv,
            attn_mask=attn_mask is not None,
            before_softmax=before_softmax,
            need_head_weights=need_head_weights,
        )
        return self.multi_attn(query, key, value, key_padding_mask, bsz, tgt_len), None

    def multi_attn(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None,
        bsz: int,
        tgt_len: int,
    ) -> Tensor:
        """`key_padding_mask` is added to the scores, which are [batch, heads, queries, keys].

        The card's kernel reads it as flat memory, so it may also have those in two dimensions.
        """
        mask = None if key_padding_mask is None else key_padding_mask.to(query.dtype)
        scores = torch.Size([bsz, self.num_heads, tgt_len, len(key) // bsz])
        if mask is not None and mask.numel() == scores.numel():
            mask = mask.reshape(scores)

        def project(layer: nn.Linear, x: Tensor) -> Tensor:
            bias = None if layer.bias is None else layer.bias.to(x.dtype)
            return functional.linear(x, layer.weight.to(x.dtype), bias)

        def heads(layer: nn.Linear, x: Tensor) -> Tensor:
            return project(layer, x).view(bsz, -1, self.num_heads, self.head_dim).transpose(1, 2)

        attended = functional.scaled_dot_product_attention(
            heads(self.q_proj, query),
            heads(self.k_proj, key),
            heads(self.v_proj, value),
            mask,
            self.dropout_prob,
        )
        merged = attended.transpose(1, 2).reshape(bsz * tgt_len, self.embed_dim)
        return project(self.out_proj, merged)

    def upgrade_state_dict_named(self, state_dict: dict[str, Tensor], name: str) -> None:
        """Splits the joint input projection of an old checkpoint into query, key and value."""
        prefix = name and f"{name}."
        for kind in ("weight", "bias"):
            if (joint := state_dict.pop(f"{prefix}in_proj_{kind}", None)) is not None:
                for letter, part in zip("qkv", joint.chunk(3), strict=True):
                    state_dict[f"{prefix}{letter}_proj.{kind}"] = part
