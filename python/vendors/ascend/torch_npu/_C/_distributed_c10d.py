"""The backend `hccl`, with the vendor's options and methods."""

import dataclasses
import json
import os
from datetime import timedelta
from pathlib import Path
from typing import Any

from cardless._api import distributed, network_interfaces
from cardless._torch import internals
from cardless._torch.internals import Store
from torch_npu.distributed import _is_support_hccl_comm_name

__all__ = ["ProcessGroupHCCL", "_is_support_hccl_comm_name"]

_TEXT_KEYS = (
    "group_name",
    "hccl_algo",
    "hccl_retry_enable",
    "hccl_retry_params",
    "hccl_buffer_name",
)
_NUMBER_KEYS = (
    "hccl_buffer_size",
    "qos_traffic_class",
    "qos_service_level",
    "hccl_sdma_qos",
    "hccl_op_expansion_mode",
    "hccl_world_rank_id",
    "hccl_job_id",
    "hccl_exec_timeout",
)


def _check_config(config: dict[str, Any]) -> None:
    for keys, kind, word in ((_TEXT_KEYS, str, "string"), (_NUMBER_KEYS, int, "int")):
        for key in keys:
            if key in config and not isinstance(config[key], kind):
                raise RuntimeError(f"Value type of {key} should be {word}, but is {config[key]!r}.")


def _check_rank_table() -> None:
    """Only checks that RANK_TABLE_FILE is JSON, since the store already lists the ranks.

    As on the card, a missing file is no error.
    """
    table = Path(os.environ.get("RANK_TABLE_FILE", "").strip())
    try:
        if table.is_file():
            json.loads(table.read_bytes())
    except ValueError as error:
        raise RuntimeError(f"RANK_TABLE_FILE, {table}, is not JSON: {error}") from None


def _place() -> dict[str, str]:
    if address := os.environ.get("HCCL_IF_IP", "").strip():
        return {"hostname": address}
    return network_interfaces.named_by("HCCL_SOCKET_IFNAME")


class ProcessGroupHCCL(distributed.Backend):
    @dataclasses.dataclass(slots=True)
    class Options(distributed.Options):
        op_timeout: timedelta = timedelta(minutes=30)
        hccl_config: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __init__(self, store: Store, rank: int, size: int, options: Options | None = None) -> None:
        options = options or self.Options()
        _check_config(options.hccl_config)
        _check_rank_table()
        super().__init__("hccl", store, rank, size, options, **_place())
        self._comm_name: str = options.hccl_config.get(
            "group_name", f"group_name_{options.group_id}"
        )

    def get_hccl_comm_name(self, rankid: int, init_comm: bool = True) -> str:
        """Returns the name that fused collective operators take as `hcom`.

        `init_comm` has no effect, since the group is always connected.
        """
        if rankid < 0:
            raise RuntimeError(f"Invalid rank {rankid}")
        internals.name_process_group(self._options.group_id, self._comm_name)
        return self._comm_name
