"""`torch_npu.profiler` and `mstx`."""

import csv
import gzip
import json
import os
import threading

import pytest
import torch
from support import held_stream, run_script

import torch_npu
from torch_npu.npu import mstx
from torch_npu.profiler import _ExperimentalConfig as Config
from torch_npu.profiler import dynamic_profile as dynamic
from torch_npu.profiler import profile, schedule, tensorboard_trace_handler
from torch_npu.profiler.profiler import analyse
from torch_npu.testing.common_utils import check_operators_in_prof

AWKWARD = 'a "b" \\ c\n模型\udcff'


@pytest.fixture
def x():
    ones = torch.ones(64, 64).npu()
    torch.npu.synchronize()
    return ones


@pytest.fixture
def exported(tmp_path):
    def export(profiler):
        profiler.export_chrome_trace(str(tmp_path / "trace.json"))
        return json.loads((tmp_path / "trace.json").read_text())["traceEvents"]

    return export


def of(events, category):
    return [event for event in events if event.get("cat") == category]


def names(events, category):
    return [event["name"] for event in of(events, category)]


def end(event):
    return event["ts"] + event["dur"]


def kernel_rows(parent):
    tables = sorted(parent.glob("*_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv"))
    return [list(csv.DictReader(table.read_text().splitlines())) for table in tables]


def steps_and_types(parent):
    return [[(row["Step Id"], row["Type"]) for row in rows] for rows in kernel_rows(parent)]


def test_the_handler_writes_the_vendors_folder_for_each_cycle(x, tmp_path):
    activities = torch_npu.profiler.ProfilerActivity
    with profile(
        activities=[activities.CPU, activities.NPU],
        schedule=schedule(1, 2, warmup=1, repeat=2),
        on_trace_ready=tensorboard_trace_handler(str(tmp_path), worker_name="w"),
        experimental_config=Config(profiler_level=torch_npu.profiler.ProfilerLevel.Level1),
    ) as profiler:
        profiler.add_metadata("note", AWKWARD)
        for _ in range(9):
            x.exp()
            torch.npu.synchronize()
            profiler.step()

    assert steps_and_types(tmp_path) == [[("2", "exp"), ("3", "exp")], [("6", "exp"), ("7", "exp")]]
    folder, row = min(tmp_path.glob(f"w_{os.getpid()}_*_ascend_pt")), kernel_rows(tmp_path)[0][0]
    events = json.loads((folder / "ASCEND_PROFILER_OUTPUT/trace_view.json").read_text())
    kernel = of(events, "kernel")[0]
    assert float(row["Duration(us)"]) == kernel["dur"]
    estimate = float(row["Estimated Card Time(us) (never compared with a card)"])
    assert estimate == pytest.approx(kernel["args"]["estimated card time (us)"], abs=1e-3)
    assert json.loads((folder / "profiler_metadata.json").read_text())["note"] == AWKWARD
    processes = [event for event in events if event["name"] == "process_name"]
    assert [e["args"]["name"] for e in processes if e["pid"] != os.getpid()] == ["Simulated NPU 0"]


def test_analysis_can_be_put_off_and_a_trace_exported_again(x, tmp_path, monkeypatch):
    monkeypatch.setenv("ASCEND_WORK_PATH", str(tmp_path))
    parent = tmp_path / "profiling_data"
    profiler = profile(
        activities=[torch_npu.profiler.ProfilerActivity.NPU],
        on_trace_ready=tensorboard_trace_handler(analyse_flag=False),
    )
    profiler.start()
    x.exp()
    profiler.stop()
    profiler.stop()
    assert kernel_rows(parent) == []
    analyse(str(parent))
    assert steps_and_types(parent) == [[("", "exp")]]
    profiler.export_chrome_trace(str(tmp_path / "t.json.gz"))
    assert b"kernel exp" in gzip.decompress((tmp_path / "t.json.gz").read_bytes())


def test_memory_stacks_and_ops(x, tmp_path, exported):
    with profile(record_shapes=True, profile_memory=True, with_stack=True) as profiler:
        x.exp()
    profiler.export_memory_timeline(str(tmp_path / "memory.json"))
    _, sizes = json.loads((tmp_path / "memory.json").read_text())
    assert max(map(sum, sizes)) == 2 * x.nbytes
    curve = [event["args"]["Allocated"] for event in exported(profiler) if event["ph"] == "C"]
    assert curve == [torch.npu.memory_allocated() + x.nbytes, torch.npu.memory_allocated()]
    profiler.export_stacks(str(tmp_path / "stacks"), "self_npu_time_total")
    assert "exp" in (tmp_path / "stacks").read_text()
    assert check_operators_in_prof(["aten::exp"], profiler, ["aten::mm"])
    assert not check_operators_in_prof(["aten::mm"], profiler)
    assert not check_operators_in_prof([], profiler, ["aten::exp"])


def test_a_range_on_a_stream_holds_what_was_queued_in_it(x, exported):
    stream = torch.npu.current_stream()
    with profile(experimental_config=Config(mstx=True)) as profiler, held_stream():
        x.exp()
        first = mstx.range_start("first", stream)
        x.sin()
        second = mstx.range_start("second", stream)
        x.cos()
        other = threading.Thread(target=mstx.range_end, args=[first])
        other.start()
        other.join()
        x.tanh()
        mstx.range_end(second)
        mstx.mark("done", stream)
        mstx.mark("on the host")

    events = exported(profiler)
    host = {e["name"]: e for e in of(events, "mstx") if e["pid"] == os.getpid()}
    device = {e["name"].removeprefix("kernel "): e for e in events if e["pid"] == 0}
    assert host.keys() - device.keys() == {"on the host"}
    assert end(host["second"]) < device["exp"]["ts"]
    for name, before, last in [("first", "exp", "cos"), ("second", "sin", "tanh")]:
        assert device[name]["ts"] == end(device[before])
        assert end(device[name]) == pytest.approx(end(device[last]), abs=0.01)
    assert device["done"]["ts"] == end(device["tanh"])
    assert device["first"]["tid"] != device["second"]["tid"]


@pytest.mark.parametrize(
    ("options", "shown", "kernels"),
    [
        ({}, "", 1),
        ({"mstx": True}, "abc", 1),
        ({"msprof_tx": True, "mstx_domain_include": ["io"]}, "b", 1),
        ({"mstx": True, "mstx_domain_exclude": ["io"]}, "ac", 1),
        ({"profiler_level": "Level_none"}, "abc", 0),
    ],
)
def test_the_configuration_chooses_what_shows(x, exported, options, shown, kernels):
    @mstx.annotate()
    def c():
        raise KeyError

    assert mstx.range_push("a") == 0
    with profile(experimental_config=Config(**options)) as profiler:
        mstx.mstx_range("b", domain="io")(x.exp)()
        with pytest.raises(KeyError):
            c()
    assert [mstx.range_pop("io"), mstx.range_pop(), mstx.range_pop()] == [-1, 0, -1]
    events = exported(profiler)
    assert "".join(sorted(names(events, "mstx"))) == shown
    assert len(of(events, "kernel")) == kernels


def test_users_text_gives_valid_json_in_both_profilers(x, exported):
    with profile(experimental_config=Config(mstx=True)) as profiler:
        mstx.mark(AWKWARD, domain=AWKWARD)
        with torch.profiler.record_function('say "x"'):
            x.exp()
    events = exported(profiler)
    assert names(events, "mstx") == [AWKWARD]
    # A later PyTorch changes the quotes itself.
    later = [["say 'x'"]] if torch.__version__ >= (2, 14) else []
    assert names(events, "user_annotation") in [['say "x"'], *later]

    with torch.profiler.profile() as profiler, mstx.annotate(AWKWARD, domain="io"):
        x.exp()
    events, encoded = exported(profiler), "io: a %22b%22 %5C c%0A%E6%A8%A1%E5%9E%8B%5Cudcff"
    assert names(events, "user_annotation") == names(events, "gpu_user_annotation") == [encoded]


@pytest.mark.parametrize(
    ("call", "result", "warning"),
    [
        (lambda: mstx.mark(""), None, "Invalid message for mstx.mark"),
        (lambda: mstx.range_start("a", stream=1), 0, "Invalid stream for mstx.range_start"),
        (lambda: mstx.range_push("a", domain=1), -1, "Invalid domain for mstx.range_push"),
        (lambda: mstx.range_end(-5), None, "-5 is not an open range"),
        (lambda: schedule(wait=0, active=0).active, 1, "Invalid parameter active"),
        (lambda: Config(mstx=1).tx_enabled, False, "Invalid parameter mstx"),
        (lambda: Config(aic_metrics="fast").tx_enabled, False, "Invalid parameter aic_metrics"),
        (lambda: Config(export_type="db").export_type, ["db"], "no profiler database"),
        (lambda: profile(schedule=3).record_steps, False, "Invalid parameter schedule"),
        (lambda: profile().step(), None, "Profiler is stopped"),
        (lambda: profile().export_chrome_trace("unwritten"), None, "finished no trace"),
        (lambda: profile().export_memory_timeline("unwritten"), None, "profile_memory=True"),
        (lambda: analyse("absent"), None, "absent has no trace"),
    ],
)
def test_bad_input_warns_and_goes_on(call, result, warning):
    with pytest.warns(UserWarning, match=warning):
        assert call() == result


def test_an_edit_of_its_file_starts_the_dynamic_profiler(x, tmp_path):
    dynamic.init(str(tmp_path))
    file = tmp_path / "profiler_config.json"
    asked = json.loads(file.read_text()) | {"prof_dir": str(tmp_path), "analyse": True}

    def train(steps):
        for _ in range(steps):
            x.exp()
            torch.npu.synchronize()
            dynamic.step()

    def edit(text, version):
        file.write_text(text)
        os.utime(file, (version, version))

    dynamic.set_state({"cur_step": 10})
    edit("{", 1)
    with pytest.warns(UserWarning, match="cannot use"):
        train(1)
    edit(json.dumps(asked | {"start_step": 13, "warmup": 1, "active": 2}), 2)
    train(7)
    (tmp_path / "now.json").write_text(json.dumps(asked))
    dynamic.start(str(tmp_path / "now.json"))
    train(2)
    assert steps_and_types(tmp_path) == [[("14", "exp"), ("15", "exp")], [("18", "exp")]]


def test_it_loads_late_and_transfer_to_npu_puts_it_in_pytorchs_place(tmp_path):
    source = f"""
        import sys, torch
        print("torch_npu.profiler" in sys.modules)
        from torch_npu.contrib import transfer_to_npu
        from torch.profiler import ProfilerActivity, profile, schedule, tensorboard_trace_handler
        with profile(
            activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA],
            schedule=schedule(wait=0, warmup=0, active=1),
            on_trace_ready=tensorboard_trace_handler({str(tmp_path)!r}),
            experimental_config=torch.profiler._ExperimentalConfig(),
        ):
            torch.ones(8).cuda().exp()
    """
    assert run_script(source) == "False"
    assert steps_and_types(tmp_path) == [[("0", "exp")]]
