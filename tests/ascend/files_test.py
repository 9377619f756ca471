"""The files that the vendor's package writes and reads: checkpoints, dumps and tables."""

import collections
import csv
import io
import json
import pickle
import zipfile

import numpy as np
import pytest
import torch
import torch.distributed as dist
from support import run_script

import torch_npu
from torch_npu import profiler


def test_save_async_keeps_the_values_at_its_call(tmp_path):
    source = f"""
        import torch, torch_npu
        x = torch.zeros(1000).npu()
        for _ in range(3):
            torch_npu.utils.save_async(dict(x=x), "{tmp_path}/x.pt")
            x += 1
    """
    run_script(source)
    assert torch.load(tmp_path / "x.pt")["x"].tolist() == [2] * 1000
    with pytest.raises(FileNotFoundError):
        torch_npu.utils.save_async(1, tmp_path / "no" / "x.pt")


def test_a_format_is_pickled_under_the_vendors_name():
    assert b"torch_npu.npu._format" in pickle.dumps(torch_npu.Format.ND)
    assert pickle.loads(b"ctorch_npu._formats\nFormat\n(I2\ntR.") is torch_npu.Format.ND


@pytest.mark.parametrize(("location", "device"), [(None, "npu"), ("cpu", "cpu")])
def test_a_checkpoint_from_before_2_1_opens(location, device):
    x = torch.arange(6.0).view(2, 3)

    class Old:
        def __reduce__(self):
            layout = 0, (2, 3), (3, 1), False, collections.OrderedDict()
            return print, (x._typed_storage(), *layout, 2)

    new, old = io.BytesIO(), io.BytesIO()
    torch.save(Old(), new)
    rebuild = b"torch_npu.utils.storage\n_rebuild_npu_tensor"
    with zipfile.ZipFile(new) as source, zipfile.ZipFile(old, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"__builtin__\nprint", rebuild))
    loaded = torch.load(io.BytesIO(old.getvalue()), location)
    assert (loaded.device.type, loaded.tolist()) == (device, x.tolist())


def dump(folder, **options):
    config = {"dump_path": str(folder), "dump_op_switch": "on", **options}
    (folder / "acl.json").write_text(json.dumps({"dump": config}), "utf-8-sig")
    x = torch.tensor([1.0, -2.0]).npu()
    torch.npu.init_dump()
    try:
        torch.npu.set_dump(folder / "acl.json")
        x.neg().abs()
    finally:
        torch.npu.finalize_dump()
    x.exp()
    return sorted(folder.glob("*/0/*"))


def test_a_dump_has_the_tensors_of_the_listed_operators(tmp_path):
    files = dump(tmp_path, dump_mode=" All", dump_list=[{"layer": ["Neg"]}])
    found = [(file.name.split(".")[1::4], np.load(file).tolist()) for file in files]
    assert found == [(["neg", "input"], [1, -2]), (["neg", "output"], [-1, 2])]


def test_a_dump_of_statistics_is_one_table(tmp_path):
    (table,) = dump(tmp_path, dump_data="stats")
    rows = csv.DictReader(table.read_text().splitlines())
    assert [(row["Op Name"], row["Min Value"]) for row in rows] == [("neg", "-1.0"), ("abs", "1.0")]


def test_a_bad_dump_file_is_named(tmp_path):
    with pytest.raises(RuntimeError, match=r"`dump_mode` in .*acl\.json is 'both'"):
        dump(tmp_path, dump_mode="both")
    with pytest.raises(RuntimeError, match="needs init_dump"):
        torch.npu.finalize_dump()


def test_the_profiler_tabulates_operators_memory_steps_and_communication(tmp_path):
    dist.init_process_group("hccl", f"file://{tmp_path}/store", rank=0, world_size=1)
    x = torch.ones(64, 64).npu()
    with profiler.profile(
        schedule=profiler.schedule(wait=0, active=2, repeat=1),
        on_trace_ready=profiler.tensorboard_trace_handler(str(tmp_path)),
        record_shapes=True,
        profile_memory=True,
    ) as running:
        for _ in range(2):
            dist.all_reduce(x @ x)
            torch.npu.synchronize()
            running.step()
    dist.destroy_process_group()
    (output,) = tmp_path.glob("*/ASCEND_PROFILER_OUTPUT")

    def rows(name, **wanted):
        table = csv.DictReader((output / f"{name}.csv").read_text().splitlines())
        return [row for row in table if wanted.items() <= row.items()]

    kernels = [row["Duration(us)"] for row in rows("kernel_details", Type="mm")]
    calls = rows("operator_details", Name="aten::matmul")
    assert [row["Device Total Duration(us)"] for row in calls] == kernels
    assert {(row["Input Shapes"], row["Device Self Duration(us)"]) for row in calls} == {
        ("64,64;64,64", "0.000")
    }
    assert [row["Count"] for row in rows("op_statistic", **{"OP Type": "mm"})] == ["2"]
    assert [row["Computing"] for row in rows("step_trace_time")] == kernels
    assert [row["Size(KB)"] for row in rows("operator_memory")] == ["16.000"] * 2
    assert len(rows("memory_record", **{"Device Type": "NPU:0"})) >= 3
    steps = json.loads((output / "communication.json").read_text())
    assert [list(step["collective"]) for step in steps.values()] == [["all_reduce_0"]] * 2
