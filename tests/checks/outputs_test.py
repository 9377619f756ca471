"""Files are written whole or not at all, and a command replaces only a file of its own kind."""

import contextlib
import errno
import json
import os
import resource
import stat
from pathlib import Path

import pytest
import torch
from support import run_cardless, run_python

import torch_npu
from cardless import Finding, _files, _outputs
from cardless._checks import accepted, options, reports
from cardless._cli import main
from cardless._summary import page

FINDING = Finding(rule="rank", severity="error", message="m", file="a.py", line=1)
BASELINE = _outputs.Kind("a baseline", options._is_baseline)
SAMPLES = {
    reports.JSON: json.dumps(reports.as_json([FINDING], []), indent=2),
    reports.SARIF: json.dumps(reports.as_sarif([FINDING], succeeded=True), indent=2),
    page.KIND: page.render([FINDING], [], command=["a.py"], failure=None, processes=[]),
    BASELINE: accepted.baseline([FINDING]),
}
FOREIGN = ["import torch\n", "# Notes\n", '{"format_version": 1}', "<!DOCTYPE html><title>Me", "\0"]


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextlib.contextmanager
def room_for(size):
    """No file can grow past `size`, as on a disk that fills up."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents():
    return {path.name: path.read_text() for path in Path().iterdir()}


@pytest.mark.parametrize("kind", SAMPLES, ids=lambda kind: kind.name)
def test_an_output_replaces_its_own_kind_and_no_other(kind):
    own = SAMPLES[kind]
    accepted_texts = ["", own, own[: max(400, len(own) // 2)], "\ufeff" + own.replace("\n", "\r\n")]
    for text in [*accepted_texts, *FOREIGN, *SAMPLES.values()]:
        Path("file").write_bytes(text.encode())
        with contextlib.suppress(_outputs.OutputError):
            _outputs.Output("--it", "file", kind).write("new")
        assert Path("file").read_bytes().decode() == ("new" if text in accepted_texts else text)


def test_an_export_replaces_its_own_kind_and_no_other():
    graph, x = torch.npu.NPUGraph(), torch.ones(4, device="npu")
    with torch.npu.graph(graph):
        x.add_(1)
    options = {"record_shapes": True, "profile_memory": True, "with_stack": True}
    with torch_npu.profiler.profile(**options) as profiler:
        x.exp().sum().item()

    def save(name):
        torch_npu.save_npugraph_tensor(x, save_path=name.replace("_device_0", ""), overwrite=True)
        torch.npu.synchronize()

    exports = {
        "graph": graph.debug_dump,
        "snapshot": torch.npu.memory._dump_snapshot,
        "trace.json": profiler.export_chrome_trace,
        "trace.gz": profiler.export_chrome_trace,
        "timeline.json": profiler.export_memory_timeline,
        "stacks": profiler.export_stacks,
        "saved_device_0.pt": save,
    }
    for name, export in exports.items():
        for text in [*FOREIGN, "epochs 3\n"]:
            Path(name).write_text(text)
            with pytest.raises(FileExistsError, match=name):
                export(name)
            assert Path(name).read_text() == text
        Path(name).write_text("")
        export(name)
        assert Path(name).stat().st_size > 0
        export(name)


def test_links_and_permissions_stay_and_a_read_only_file_is_refused():
    Path("target").write_text("old")
    Path("target").chmod(0o640)
    Path("link").symlink_to("target")
    _files.write("link", b"new")
    assert (os.readlink("link"), Path("target").read_text()) == ("target", "new")
    assert stat.S_IMODE(Path("target").stat().st_mode) == 0o640
    Path("target").chmod(0o444)
    with pytest.raises(PermissionError, match="read-only: 'link'"):
        _files.write("link", b"newer")
    assert contents() == {"link": "new", "target": "new"}


def test_a_descriptor_is_written_to_where_it_stands():
    with open("log", "w") as log:
        print("first", file=log, flush=True)
        _outputs.Output("--it", f"/dev/fd/{log.fileno()}", reports.JSON).write("second\n")
        print("third", file=log)
    assert contents() == {"log": "first\nsecond\nthird\n"}


def test_a_full_disk_leaves_each_file_as_it_was():
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        torch.ones(2, device="npu")
    with torch.npu.stream(torch.npu.Stream()):
        torch.ones(2, device="npu")
    for write in [
        torch.npu.memory._dump_snapshot,
        graph.debug_dump,
        lambda file: _files.append_to_report(file, "a longer line"),
    ]:
        write("old")
        before = Path("old").read_bytes()
        with room_for(8), pytest.raises(OSError, match="'old'") as caught:
            write("old")
        assert (caught.value.errno, os.listdir()) == (errno.EFBIG, ["old"])
        assert Path("old").read_bytes() == before
        os.remove("old")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run --html notes job", "--html would overwrite notes, which is not a page"),
        ("run --sarif __init__.py job", "which names a Python program"),
        ("run --write-baseline notes job", "which is not a baseline"),
        ("run --json same --sarif ./same job", "--json and --sarif name the same file"),
        ("run --json job job", "PROGRAM and --json name the same file"),
        ("run --suppressions ours --write-baseline ours job", "name the same file, ours"),
        ("jit-dump -o notes job", "-o would overwrite notes, which is not a listing"),
    ],
)
def test_a_command_refuses_before_the_program_runs(capsys, monkeypatch, words, message):
    monkeypatch.setattr("sys.path", [])
    files = {"notes": "mine", "__init__.py": "", "job": "", "ours": "rank\n"}
    for name, text in files.items():
        Path(name).write_text(text)
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err
    assert contents() == files


def test_new_op_writes_all_of_its_files_or_none(capsys):
    assert main(["new-op", "aten::hypot"]) == 0
    source, test = (len(text) for _, text in sorted(contents().items()))
    assert source < test
    for path in Path().iterdir():
        path.unlink()
    with room_for(source):
        assert main(["new-op", "aten::hypot"]) == 2
    assert "File too large: 'test_hypot.py'" in capsys.readouterr().err
    assert contents() == {}


def test_the_other_reports_are_written_if_one_cannot_be():
    words = "--html", "/dev/full", "--sarif", "mine", "--json", "/dev/stdout"
    result = run_cardless("run", *words, "-c", "open('mine', 'w').write('results')")
    assert result.returncode == 2
    assert "cannot write /dev/full: No space left on device" in result.stderr
    assert "--sarif would overwrite mine" in result.stderr
    assert json.loads(result.stdout)["usage"] == {"processes": 0, "launches": 0, "transfers": 0}
    assert contents() == {"mine": "results"}


LOSES_A_FINDING = """
import resource, torch
def test_it():
    x, limits = torch.ones(1).npu(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    x.double()
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
if __name__ == "__main__":
    test_it()
"""


@pytest.mark.parametrize(
    "words",
    [
        "cardless run --write-baseline=old a_test.py",
        "pytest --cardless --cardless-write-baseline=old --capture=sys",
    ],
)
def test_a_finding_that_cannot_be_recorded_fails_the_run(words):
    Path("a_test.py").write_text(LOSES_A_FINDING)
    Path("old").write_text("rank\n")
    result = run_python("-m", *words.split())
    output = result.stdout + result.stderr
    assert result.returncode == 2
    assert "findings may have been lost" in output
    assert "no findings" not in output
    assert Path("old").read_text() == "rank\n"
