"""The names of `torch.musa` that raise, with the reason."""

from cardless._api.missing import all_missing

UNAVAILABLE = all_missing(
    "torch_musa",
    {
        "it needs the vendor's toolkit": "current_blas_handle current_blaslt_handle musart",
    },
)
