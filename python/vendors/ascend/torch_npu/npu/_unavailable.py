"""The names of `torch.npu` that raise NotImplementedError, with their reasons."""

from cardless._api.missing import all_missing

_NAMES_BY_REASON = {
    "it needs the vendor's secure service": (
        "obfuscation_calculate obfuscation_finalize obfuscation_initialize"
    ),
}

UNAVAILABLE = all_missing("torch_npu.npu", _NAMES_BY_REASON)
