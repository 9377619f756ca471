"""The names of `torch.npu` that raise NotImplementedError, with their reasons."""

from cardless._api.missing import all_missing

_NAMES_BY_REASON = {
    "it updates only the vendor's own attention": "NpuGraphOpHandler register_npu_graph_handler",
    "it needs the vendor's toolkit": """
        finalize_dump init_dump obfuscation_calculate
        obfuscation_finalize obfuscation_initialize set_aoe set_dump
    """,
    "a simulated card has no faults to detect or recover from": """
        check_uce_in_memory restart_device stop_device stress_detect
    """,
}

UNAVAILABLE = all_missing("torch_npu.npu", _NAMES_BY_REASON)
