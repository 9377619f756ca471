"""A dry run changes no file, and yet the program sees every change that it has made."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
import torch
from support import run_cardless, run_python

from cardless import _dry_run

IN_LAYER = _dry_run.module_command("joining")


def state(folder):
    """Each entry's mode, time of change and content."""

    def describe(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return status.st_mode, status.st_mtime_ns, content

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


# Prints the outcome of each of some random calls, and now and then all that it can see.
RANDOM_CALLS = """
import errno, os, random, shutil, stat, sys
from pathlib import Path

def name():
    return "/".join(random.choices("abc", k=random.choice([1, 2, 2, 3])))

def write(mode):
    with open(name(), mode) as file:
        file.write(str(random.random()))

def from_inside():
    os.chdir(name())
    try:
        Path("a").write_text("inside")
        return os.path.relpath(os.getcwd(), top), sorted(os.listdir())
    finally:
        os.chdir(top)

def by_descriptor():
    folder = os.open(name(), os.O_RDONLY)
    os.rename("a", "b", src_dir_fd=folder, dst_dir_fd=folder)

def show(folder):
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_symlink():
            yield entry.path, os.readlink(entry), os.path.exists(entry)
        elif entry.is_dir():
            yield entry.path, list(show(entry))
        else:
            yield entry.path, stat.filemode(entry.stat().st_mode), Path(entry).read_text()

CALLS = [
    *(lambda mode=mode: write(mode) for mode in ["w", "a", "x", "r+"]),
    *(lambda call=call: call(name()) for call in [os.mkdir, os.mkdir, os.rmdir, os.unlink]),
    *(lambda call=call: call(name(), name()) for call in [os.rename, os.rename, os.symlink]),
    lambda: shutil.rmtree(name()),
    lambda: os.link(name(), name(), follow_symlinks=False),
    lambda: os.truncate(name(), 3),
    lambda: os.chmod(name(), 0o750),
    lambda: os.utime(name(), (1, 1)),
    lambda: os.path.isdir(name() + "/../" + name() + "/"),
    lambda: Path(name()).read_text(),
    lambda: list(show(".")),
    from_inside,
    by_descriptor,
]
for seed in sorted(os.listdir()):
    random.seed(seed)
    os.chdir(top := os.path.join(sys.argv[1], seed))
    for step in range(40):
        try:
            print(seed, step, random.choice(CALLS)())
        except OSError as error:
            # A call with two bad paths may name either fault.
            is_bad_path = error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
            print(seed, step, "bad path" if is_bad_path else error.errno)
    print(list(show(".")))
"""


def test_random_calls_give_what_they_give_on_the_real_files(tmp_path):
    for seed in range(40):
        top = tmp_path / "dry" / str(seed)
        for file in "a/a", "a/b/a", "a/b/c", "b/b", "b/c/b":
            (top / file).parent.mkdir(parents=True, exist_ok=True)
            (top / file).write_text(file)
        (top / "c").symlink_to("a/b")
        (top / "b/a").symlink_to("../a/a")
    dry, real = tmp_path / "dry", shutil.copytree(tmp_path / "dry", tmp_path / "real", True)
    before = state(dry)
    outputs = [
        subprocess.check_output([*start, sys.executable, "-c", RANDOM_CALLS, top], cwd=top)
        for start, top in [(IN_LAYER, dry), ([], real)]
    ]
    assert outputs[0].splitlines() == outputs[1].splitlines()
    assert state(dry) == before
    assert state(real).keys() != before.keys()


@pytest.fixture
def short_path():
    """A socket's path has at most 107 bytes, and Bazel's temporary folder alone has more."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


def test_shell_commands_sockets_and_new_programs_work_and_leave_nothing(short_path):
    (short_path / "last.pt").write_text("trained\n")
    (short_path / "tmp").mkdir()
    before = state(short_path)
    script = """
        exec 7< last.pt && echo more >> /dev/fd/7 && chmod 600 /dev/fd/7
        mv last.pt old.pt && cp old.pt copy.pt && echo zeros > last.pt && rm old.pt
        printf '#!/bin/sh\\ncat "$@"\\n' > show && chmod +x show && ./show copy.pt last.pt
        "$0" -c 'import multiprocessing as m; print(m.Manager().list("ab"))' > /dev/stdout
        ls . tmp
    """
    result = subprocess.run(
        [*IN_LAYER, "/bin/sh", "-ec", script, sys.executable],
        cwd=short_path,
        env=os.environ | {"TMPDIR": str(short_path / "tmp"), "LC_ALL": "C"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.stderr == ""
    listing = [".:", "copy.pt", "last.pt", "show", "tmp", "tmp:"]
    assert result.stdout.split() == ["trained", "more", "zeros", "['a',", "'b']", *listing]
    assert state(short_path)["last.pt"] == before["last.pt"]
    assert sorted(os.listdir(short_path)) == ["last.pt", "tmp"]


def test_ranks_that_were_started_apart_see_each_others_files_and_may_be_killed(tmp_path):
    def start(script):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        command = [*IN_LAYER, "/bin/sh", "-c", script]
        return subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **pipes)

    with start("echo shard > saved; echo written; read line") as first:
        assert first.stdout.readline() == "written\n"
        assert start("cat saved").communicate() == ("shard\n", "")
        assert not (tmp_path / "saved").exists()
        first.kill()
    assert first.returncode == -signal.SIGKILL
    assert start("test -e saved || echo gone").communicate() == ("gone\n", "")


SAVES = """
    import os, pickle, shutil, sys
    if os.path.exists("scratch"):
        shutil.rmtree("scratch")
    import numpy, safetensors.torch, torch, torch.distributed.checkpoint as dcp, transformers as hf

    weights = {"w": torch.full((1 << 19,), float(sys.argv[1]), device="npu")}
    torch.save(weights, "last.pt")
    with open("draft", "wb") as file:
        torch.save(weights, file)
    os.replace("draft", "best.pt")
    safetensors.torch.save_file(weights, "model.safetensors")
    numpy.save("w.npy", weights["w"].cpu().numpy())
    dcp.save(weights, checkpoint_id="sharded", no_dist=True)
    os.symlink(f"step-{sys.argv[1]}", "link")
    os.replace("link", "latest")
    dcp.load(sharded := {"w": torch.ones(1 << 19)}, checkpoint_id="sharded", no_dist=True)
    loaded = torch.load("last.pt"), torch.load("best.pt"), sharded
    loaded += (safetensors.torch.load_file("model.safetensors"), {"w": numpy.load("w.npy")})
    print("read", *(each["w"][0].item() for each in loaded), os.readlink("latest"))

    sizes = dict(hidden_size=8, intermediate_size=8, num_attention_heads=1, vocab_size=16)
    model = hf.LlamaForCausalLM(hf.LlamaConfig(num_hidden_layers=1, **sizes))
    data = [dict(input_ids=row, labels=row) for row in torch.randint(16, (2, 4))]
    steps = dict(max_steps=int(sys.argv[1]), save_steps=1, eval_steps=1, eval_strategy="steps")
    options = dict(save_total_limit=1, load_best_model_at_end=True, report_to="none", **steps)
    hf.Trainer(model, hf.TrainingArguments("run", **options), None, data, data).train()
    model.save_pretrained("final")
    print("kept", f"checkpoint-{sys.argv[1]}" in os.listdir("run") or len(os.listdir("run")) == 1)
    os.mkdir("scratch")
    os.mkdir(f"reports-{sys.argv[1]}")
    torch.npu.memory._dump_snapshot(f"memory-{sys.argv[1]}.pickle")
    with torch.profiler.profile() as profiler:
        weights["w"].neg()
    profiler.export_chrome_trace(f"reports-{sys.argv[1]}/trace.json")
"""


def test_checkpoints_of_every_library_stay_as_they_were_and_reports_are_written(tmp_path):
    (tmp_path / "train.py").write_text(textwrap.dedent(SAVES))
    real = run_python("train.py", 1, cwd=tmp_path)
    assert "read 1.0 1.0 1.0 1.0 1.0 step-1\n" in real.stdout, real.stderr
    before = state(tmp_path)
    assert "run/checkpoint-1/model.safetensors" in before

    dry = run_cardless("run", "--dry-run", "--json", "run.json", "train.py", 3, cwd=tmp_path)
    assert dry.returncode == 0, dry.stderr
    assert "read 0.0 0.0 0.0 0.0 0.0 step-3\n" in dry.stdout
    assert "kept True\n" in dry.stdout
    after = state(tmp_path)
    kept = "dry-run-reports/reports-3"
    reports = {"run.json", "memory-3.pickle", "dry-run-reports", kept, f"{kept}/trace.json"}
    assert f"{kept}/trace.json" in dry.stderr
    assert after.keys() - before.keys() == reports
    assert {name: after[name] for name in before} == before
    assert json.loads((tmp_path / "run.json").read_text())["processes"][0]["is_dry_run"]


SET_LATE = """
    import os, subprocess, sys, threading, torch
    go = threading.Event()
    older = threading.Thread(target=lambda: go.wait() and torch.save(0, "last.pt"))
    older.start()
    os.environ["CARDLESS_DRY_RUN"] = "1"
    torch.ones(1, device=0)
    go.set()
    older.join()
    real = "import torch; torch.ones(1, device=0)"
    subprocess.run([sys.executable, "-c", real], env=os.environ | {"CARDLESS_DRY_RUN": "0"})
"""


@pytest.mark.parametrize(
    ("source", "variables", "message"),
    [
        (
            "import torch; torch.save(0, 'last.pt'); torch.ones(1, device=0)",
            {"CARDLESS_DRY_RUN": "1", "CARDLESS_VENDOR": "musa"},
            "changes to files are discarded",
        ),
        (SET_LATE, {}, "Start the real run from outside the dry run"),
    ],
    ids=["before", "late"],
)
def test_the_variable_protects_files_whenever_it_is_set(tmp_path, source, variables, message):
    torch.save(7, tmp_path / "last.pt")
    result = run_python("-c", textwrap.dedent(source), cwd=tmp_path, **variables)
    assert result.returncode == 0, result.stderr
    assert message in result.stderr
    assert torch.load(tmp_path / "last.pt") == 7


def test_a_dry_run_does_not_start_where_it_cannot_protect_files():
    source = """
        import sys
        from cardless._cli import main
        from cardless._dry_run import kernel
        kernel.filter_calls(traced=[], refused=[101])  # This container forbids ptrace.
        sys.exit(main(["run", "--dry-run", "-c", "print('ran')"]))
    """
    result = run_python("-c", textwrap.dedent(source))
    assert (result.returncode, result.stdout) == (2, "")
    assert "A dry run cannot keep your files from being overwritten here: ptrace" in result.stderr
