"""The names of `torch.npu` that raise, with the reason."""

from cardless._api.missing import all_missing

_NAMES_BY_REASON = {
    "it updates only the vendor's own attention": "NpuGraphOpHandler register_npu_graph_handler",
    "it has no super kernels": "super_kernel_scope_begin super_kernel_scope_end",
    "it leaves the choice of attention kernel to PyTorch": """
        enable_flash_sdp enable_math_sdp enable_mem_efficient_sdp flash_sdp_enabled
        math_sdp_enabled mem_efficient_sdp_enabled sdp_kernel
    """,
    "every kernel is deterministic already": """
        disable_deterministic_with_backward enable_deterministic_with_backward
    """,
    "it has no profiler": "mstx",
    "it needs the vendor's toolkit": """
        current_blas_handle finalize_dump init_dump npurt obfuscation_calculate
        obfuscation_finalize obfuscation_initialize set_aoe set_dump
    """,
    "a simulated card has no faults to detect or recover from": """
        check_uce_in_memory restart_device stop_device stress_detect
    """,
}

UNAVAILABLE = all_missing("torch_npu.npu", _NAMES_BY_REASON)
