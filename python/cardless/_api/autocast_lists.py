"""The autocast policy of each operator, as all vendors share it.

The lists follow CUDA's, and autocast leaves any other operator alone.
"""

from cardless import _C
from cardless._C import AutocastPolicy

_SHARED = {
    AutocastPolicy.LOWER: """
        _convolution _convolution.deprecated _scaled_dot_product_flash_attention
        _thnn_fused_gru_cell _thnn_fused_lstm_cell addbmm addmm addmv addr baddbmm bmm chain_matmul
        conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d.input conv_transpose3d.input
        convolution einsum gru_cell linalg_multi_dot
        linear lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell scaled_dot_product_attention
    """,
    AutocastPolicy.FLOAT32: """
        acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss
        cosine_similarity dist erfinv exp expm1 frobenius_norm.dim group_norm hinge_embedding_loss
        huber_loss kl_div l1_loss layer_norm log log10 log1p log2 logsumexp margin_ranking_loss
        mse_loss multi_margin_loss multilabel_margin_loss native_layer_norm nll_loss nll_loss2d
        norm.Scalar norm.ScalarOpt_dim nuclear_norm nuclear_norm.dim pdist poisson_nll_loss
        pow.Scalar pow.Tensor_Scalar pow.Tensor_Tensor reciprocal renorm rsqrt sinh smooth_l1_loss
        soft_margin_loss softplus tan triplet_margin_loss
    """,
    AutocastPolicy.FLOAT32_RESULT: """
        cumprod cumsum linalg_matrix_norm linalg_matrix_norm.str_ord linalg_vector_norm
        log_softmax.int prod prod.dim_int softmax.int sum sum.dim_IntList
    """,
    AutocastPolicy.WIDEST: """
        addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot
    """,
    AutocastPolicy.UNSAFE: "binary_cross_entropy",
}
# torchvision registers autocast only for the devices that it knows. These may be listed before
# torchvision is imported.
_TORCHVISION = ("nms", "roi_align", "ps_roi_align", "roi_pool", "ps_roi_pool", "deform_conv2d")


def register(own: dict[AutocastPolicy, str]) -> None:
    """Registers the shared lists, and the overloads in `own`, which only this vendor casts."""
    for policy, names in _SHARED.items():
        _C.register_autocast(policy, f"{names} {own.get(policy, '')}".split())
    vision = [f"torchvision::{op}" for op in _TORCHVISION]
    _C.register_autocast(AutocastPolicy.FLOAT32_INSIDE, vision)
