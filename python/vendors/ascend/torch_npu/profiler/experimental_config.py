"""The options for what the profiler collects. The card's hardware counters are not simulated."""

import warnings

from torch_npu.profiler._arguments import checked, choice, flag, names

__all__ = [
    "AiCMetrics",
    "ExportType",
    "HostSystem",
    "ProfilerLevel",
    "_ExperimentalConfig",
    "supported_ai_core_metrics",
    "supported_export_type",
    "supported_profiler_level",
]


class ProfilerLevel:
    Level_none = "Level_none"
    Level0 = "Level0"
    Level1 = "Level1"
    Level2 = "Level2"


class AiCMetrics:
    AiCoreNone = "ACL_AICORE_NONE"
    ArithmeticUtilization = "ACL_AICORE_ARITHMETIC_UTILIZATION"
    L2Cache = "ACL_AICORE_L2_CACHE"
    Memory = "ACL_AICORE_MEMORY_BANDWIDTH"
    MemoryAccess = "ACL_AICORE_MEMORY_ACCESS"
    MemoryL0 = "ACL_AICORE_L0B_AND_WIDTH"
    MemoryUB = "ACL_AICORE_MEMORY_UB"
    PipeUtilization = "ACL_AICORE_PIPE_UTILIZATION"
    ResourceConflictRatio = "ACL_AICORE_RESOURCE_CONFLICT_RATIO"


class ExportType:
    Db = "db"
    Text = "text"


class HostSystem:
    CPU = "cpu"
    DISK = "disk"
    MEM = "mem"
    NETWORK = "network"
    NUMA = "numa"
    OSRT = "osrt"


def _members(group: type) -> set[str]:
    return {value for name, value in vars(group).items() if name[0] != "_"}


def supported_profiler_level() -> set[str]:
    return _members(ProfilerLevel)


def supported_ai_core_metrics() -> set[str]:
    return _members(AiCMetrics)


def supported_export_type() -> set[str]:
    return _members(ExportType)


def _export_types(given: str | list[str] | None) -> list[str]:
    types = names("export_type", [given] if isinstance(given, str) else given, _members(ExportType))
    if ExportType.Db in types:
        warnings.warn("cardless writes no profiler database, only the text files.", stacklevel=3)
    return types or [ExportType.Text]


class _ExperimentalConfig:
    def __init__(
        self,
        profiler_level: str = ProfilerLevel.Level0,
        aic_metrics: str = AiCMetrics.PipeUtilization,
        l2_cache: bool = False,
        msprof_tx: bool = False,
        mstx: bool = False,
        data_simplification: bool | None = True,
        record_op_args: bool = False,
        op_attr: bool = False,
        gc_detect_threshold: float | None = None,
        export_type: str | list[str] = ExportType.Text,
        host_sys: list[str] | None = None,
        mstx_domain_include: list[str] | None = None,
        mstx_domain_exclude: list[str] | None = None,
        sys_io: bool = False,
        sys_interconnection: bool = False,
    ) -> None:
        level = choice("profiler_level", profiler_level, _members(ProfilerLevel), "Level0")
        self._has_kernels = level != ProfilerLevel.Level_none
        self.tx_enabled = (
            flag("mstx", mstx) | flag("msprof_tx", msprof_tx) | (not self._has_kernels)
        )
        self._included = names("mstx_domain_include", mstx_domain_include)
        self._excluded = names("mstx_domain_exclude", mstx_domain_exclude)
        if (self._included or self._excluded) and not self.tx_enabled:
            warnings.warn(
                "The lists of mstx domains have no effect without mstx=True.", stacklevel=2
            )
        elif self._included and self._excluded:
            warnings.warn("mstx_domain_include overrides mstx_domain_exclude.", stacklevel=2)
        self.export_type = _export_types(export_type)

        # The remaining options are checked, but have no effect.
        choice("aic_metrics", aic_metrics, _members(AiCMetrics), AiCMetrics.AiCoreNone)
        names("host_sys", host_sys, _members(HostSystem))
        flag("l2_cache", l2_cache)
        flag("op_attr", op_attr)
        flag("sys_io", sys_io)
        flag("sys_interconnection", sys_interconnection)
        if data_simplification is not None:
            flag("data_simplification", data_simplification, default=True)
        self.record_op_args = flag("record_op_args", record_op_args)
        least = gc_detect_threshold
        is_valid = least is None or (isinstance(least, int | float) and least >= 0)
        self.gc_detect_threshold = checked("gc_detect_threshold", least, is_valid, "a time", None)

    def _shows(self, domain: str) -> bool:
        is_chosen = domain in self._included if self._included else domain not in self._excluded
        return self.tx_enabled and is_chosen
