"""The memory snapshot that OOM_SNAPSHOT_ENABLE writes when an allocation fails."""

import pickle

import pytest
from support import run_script


@pytest.mark.parametrize("level", ["1", "2"])
def test_a_snapshot_at_out_of_memory(level, tmp_path):
    script = """
        import torch
        held = torch.empty(1 << 20, dtype=torch.uint8, device="npu")
        try:
            torch.empty(1 << 30, dtype=torch.uint8, device="npu")
        except torch.OutOfMemoryError:
            print("raised")
    """
    variables = {"OOM_SNAPSHOT_ENABLE": level, "OOM_SNAPSHOT_PATH": str(tmp_path)}
    assert run_script(script, CARDLESS_MEMORY="64MiB", **variables) == "raised"
    table, dump = sorted(tmp_path.glob("oom_snapshot_*"))
    snapshot = pickle.loads(dump.read_bytes())
    held = snapshot["segments"][0]["blocks"][0]
    assert (held["requested_size"], held["frames"][0]["line"]) == (1 << 20, 3)
    assert bool(snapshot["device_traces"][0]) == (level == "1")
    assert table.read_text().splitlines()[1].startswith("NPU:0,")
