"""musa-converter and SimplePorting: what they rewrite, and that they lose nothing."""

import codecs
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import run_python

from torch_musa.utils import musa_converter, simple_porting
from torch_musa.utils.simple_porting import SimplePorting


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def read(name):
    return Path(name).read_bytes().decode()


def snapshot():
    """Changes if any file is made, removed or written, even with the same bytes."""
    return {path: (path.lstat().st_ino, path.lstat().st_mtime_ns) for path in Path().rglob("*")}


def convert(*words):
    return musa_converter.main(["-r", *words])


def converted(source, *words):
    """Also asserts that a second run writes nothing."""
    write({"a.py": source})
    assert convert("a.py", *words) == 0
    before = snapshot()
    assert convert("a.py", *words) == 0
    assert snapshot() == before
    return Path("a.py").read_bytes() if isinstance(source, bytes) else read("a.py")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x.cuda().is_cuda  # CUDA, nvcc", "x.musa().is_musa  # MUSA, mcc"),
        ('f"cuda:{NCCL}", b"nccl", torch.cuda.amp', 'f"musa:{MCCL}", b"mccl", torch.musa.amp'),
        (r'"\nccl \xccuda \\nccl \ncuda"', r'"\nccl \xccuda \\mccl \nmusa"'),
        ("import torch, torch.cuda", "import torch, torch_musa"),
        ("import torch.cuda.amp", "import torch, torch_musa.amp"),
        ("import torch.cuda as é, torch.musa as b", "import torch_musa as é, torch_musa as b"),
        ("def f():\n\tfrom torch.cuda.amp import a", "def f():\n\tfrom torch_musa.amp import a"),
        ("from torch import cuda", "from torch import musa"),
        ("from .torch.cuda import a", "from .torch.musa import a"),
        (
            "from torch.utils.cpp_extension \\\n  import load",
            "from torch_musa.utils.musa_extension \\\n  import load",
        ),
    ],
)
def test_what_the_converter_rewrites(source, expected):
    assert converted(source) == expected


@pytest.mark.parametrize(
    "template",
    [
        b"import torch\r\nfrom %b import a\r\n",
        b"import torch\rfrom %b import a\r",
        b"import torch\r\n\nfrom %b import a",
        codecs.BOM_UTF8 + b"from %b import a\n",
        b"# coding: latin-1\nx = '\xe9'; from %b import a\n",
        "# coding: gbk\n# 显卡\nfrom %b import a\n".encode("gbk"),
        # libcst's own output would drop a part of each.
        b"\x0cfrom %b import a\n",
        b"try: pass\nexcept A : from %b import a\n",
        b"if x:\n\tfrom %b import a\n\n  # The end.\n   ",
    ],
)
def test_every_other_byte_stays(template):
    assert converted(template % b"torch.cuda") == template % b"torch_musa"


@pytest.mark.parametrize(
    "expected",
    [
        "<import torch_musa\n>",
        "# Only this.<\nimport torch_musa\n>",
        "#!/usr/bin/python\r\n\r\n<import torch_musa\r\n>import os\r\n",
        '"""Trains."""\nfrom __future__ import annotations\n<import torch_musa\n>@f\ndef g(): ...',
        '"Trains."; <import torch_musa; >x = 1',
        "<import torch_musa\n>import torch_musa as tm",
        "import os, torch_musa",
    ],
)
def test_the_launch_script_imports_torch_musa_first(expected):
    source = re.sub("<[^>]*>", "", expected)
    assert converted(source, "-l", "a.py") == re.sub("[<>]", "", expected)


def test_an_import_that_becomes_torch_musa_is_not_repeated():
    assert converted("import torch.cuda", "-l", "a.py") == "import torch, torch_musa"
    assert converted("import torch.cuda.amp", "-l", "a.py").startswith("import torch_musa\n")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"x = 1\nprint 'cuda'\n", "at line 2"),
        (b"def f(:\n", "at line 1"),
        (b"x = 1\n\n# cuda \xe9\n", "utf-8"),
        ("x.cuda()".encode("utf-16"), "null bytes"),
        (b"# coding: cp932\n# cuda \x87\x90\n", "would change other bytes"),
        (b"cuda = " + b"(" * 5000 + b")" * 5000, "nested"),
        (b"cuda = 1" + b" + 1" * 100_000, "recursion"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named_and_left_alone(capsys, source, cause):
    write({"bad.py": source, "good.py": "cuda"})
    assert convert(".") == 1
    assert re.search(f"bad.py: left alone: .*{cause}", capsys.readouterr().err)
    assert (Path("bad.py").read_bytes(), read("good.py")) == (source, "musa")


def test_permissions_stay_and_a_read_only_file_is_left(capsys):
    write({"run.py": "cuda", "locked.py": "cuda"})
    os.chmod("run.py", 0o750)
    os.utime("run.py", (0, 0))
    os.chmod("locked.py", 0o444)
    assert convert(".") == 1
    assert "locked.py: left alone: it is read-only" in capsys.readouterr().err
    assert (read("run.py"), read("locked.py")) == ("musa", "cuda")
    assert os.stat("run.py").st_mode & 0o777 == 0o750
    assert os.stat("run.py").st_mtime > 0


def test_a_failed_write_leaves_the_file_whole():
    write({"a.py": "cuda\n" * 100})
    source = """
import resource, sys
from _cardless_musa.converter import main
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
sys.exit(main(["-r", "."]))"""
    result = run_python("-c", source)
    assert (result.returncode, "File too large" in result.stderr) == (2, True)
    assert (os.listdir(), read("a.py")) == (["a.py"], "cuda\n" * 100)


def test_only_the_projects_own_scripts_are_converted(capsys):
    left = ["out/a.py", "p/a.txt", "p/skip.py", "p/third/a.py", "p/env/a.py", "p/env/pyvenv.cfg"]
    write(dict.fromkeys([*left, "p/real.py", "p/deep/er/a.py"], "cuda"))
    links = {"in.py": "real.py", "out.py": "../out/a.py", "out": "../out", "loop.py": "loop.py"}
    for name, target in (links | {"gone.py": "nothing.py", "again.py": "skip.py"}).items():
        Path("p", name).symlink_to(target)
    assert convert("p", "-e", "p/skip.py", "p/third") == 0
    assert {read(name) for name in left} == {"cuda"}
    assert read("p/in.py") == read("p/deep/er/a.py") == "musa"
    assert Path("p/in.py").is_symlink()
    told = capsys.readouterr().err
    skipped = re.findall(r"p/(\S+): skipped", told)
    assert sorted(skipped) == ["env", "gone.py", "loop.py", "out", "out.py"]
    assert "changed 2 of 2 files" in told


def test_a_launch_script_outside_the_root_only_gets_the_import():
    write({"p/a.py": "cuda", "train.py": "import torch.cuda"})
    assert convert("p", "-l", "train.py") == 0
    assert read("train.py") == "import torch_musa\nimport torch.cuda"


def test_it_tells_what_the_respelling_may_break(capsys):
    write({"cuda_ops/a.py": "use_cuda, use_musa = 1, 2", "b.py": "torch.backends.cuda.matmul"})
    assert convert(".") == 0
    told = capsys.readouterr().err
    assert "cuda_ops: converted scripts look for it as musa_ops" in told
    assert "also had the MUSA spelling of use_cuda" in told
    assert "b.py: mend it, since torch_musa has no torch.backends.musa" in told


@pytest.mark.parametrize("words", ["gone", "a.txt", ". -l gone.py", ". -l .", ". -e gone.py"])
def test_a_bad_argument_stops_it_before_any_write(capsys, words):
    write({"a.py": "cuda", "a.txt": ""})
    with pytest.raises(SystemExit, match="2"):
        convert(*words.split())
    assert words.split()[-1] in capsys.readouterr().err.splitlines()[-1]
    assert read("a.py") == "cuda"


def test_the_converters_diff_writes_nothing(capsysbinary):
    write({"a b.py": b"# coding: latin-1\r\ncuda  # \xe9", "same.py": "x"})
    before = snapshot()
    assert convert(".", "--diff") == 0
    assert snapshot() == before
    end = b"  # \xe9\n\\ No newline at end of file\n"
    assert capsysbinary.readouterr().out == (
        b"--- a b.py\t\n+++ a b.py\t\n@@ -1,2 +1,2 @@\n # coding: latin-1\r\n"
        b"-cuda%b+musa%b" % (end, end)
    )


def test_a_large_file_with_many_changes():
    write({"cuda/a.cu": "".join(f"cudaFree(p{i});\nint y{i};\n" for i in range(50_000))})
    assert SimplePorting().diff().count(b"\n+musaFree") == 50_000
    script = "".join(f"x{i}.cuda()\ny{i}\n" for i in range(2000))
    assert converted(script, "-l", "a.py") == "import torch_musa\n" + script.replace("cuda", "musa")


@pytest.mark.parametrize("vendor", ["ascend", "none"])
def test_the_command_needs_neither_pytorch_nor_the_vendor(vendor):
    write({"a.py": "cuda"})
    folders = [Path(os.environ.get("PYTHONUSERBASE", ""), "bin"), Path(sys.executable).parent]
    variables = {"PATH": ":".join(map(str, folders)), "PYTHONPROFILEIMPORTTIME": "1"}
    result = subprocess.run(
        ["musa-converter", "--root_path", "a.py"],
        env=os.environ | variables | {"CARDLESS_VENDOR": vendor},
        capture_output=True,
        text=True,
        check=True,
    )
    assert read("a.py") == "musa"
    assert "libcst" in result.stderr
    assert not re.search(r"\|\s+torch", result.stderr)


CUDA_SCRIPT = '''"""Fits a line on every GPU."""
from __future__ import annotations

import os

import torch
import torch.distributed as dist
from torch.cuda.amp import GradScaler, autocast

assert torch.cuda.is_available() and dist.is_nccl_available()
rank = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl")
torch.manual_seed(rank)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1).cuda(), device_ids=[rank])
optimizer, scaler = torch.optim.SGD(model.parameters(), lr=0.2), GradScaler(init_scale=8)
for _ in range(40):
    x = torch.randn(32, 4).pin_memory().to(f"cuda:{rank}", non_blocking=True)
    optimizer.zero_grad()
    with autocast():
        # Each rank pulls towards its own slope, so only the mean of their gradients gives 2.
        loss = (model(x) - (1 + 2 * rank) * x.sum(1, keepdim=True)).square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
torch.cuda.synchronize()
slope = model.module.weight.mean().item()
with open(f"{rank}.txt", "w") as file:
    print(x.device, x.is_cuda, dist.get_backend(), slope, file=file)
dist.destroy_process_group()
'''


def test_a_converted_training_script_runs_on_two_ranks():
    assert "cuda" not in converted(CUDA_SCRIPT, "-l", "a.py")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launcher = ["torch.distributed.run", "--nproc-per-node", 2, "--master-port", port]
    result = run_python("-m", *launcher, "a.py", CARDLESS_FALLBACK="error")
    assert result.returncode == 0, result.stderr
    first, second = read("0.txt").split(), read("1.txt").split()
    assert first[:3] == ["musa:0", "True", "mccl"]
    assert second == ["musa:1", *first[1:]]
    assert float(first[3]) == pytest.approx(2, abs=0.3)


def ported(source, **options):
    write({"src/a.cu": source})
    SimplePorting("src", **options).run()
    return (
        Path("src_musa/a.mu").read_bytes() if isinstance(source, bytes) else read("src_musa/a.mu")
    )


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("cudaMalloc(make_cudaPos(CUDA_R_32F))", "musaMalloc(make_musaPos(MUSA_R_32F))"),
        ("AT_CUDNN_CHECK(cudnnGetCudartVersion())", "AT_CUDNN_CHECK(mudnnGetMusartVersion())"),
        ("#if __CUDA_ARCH__ > CUDART_VERSION", "#if __MUSA_ARCH__ > MUSART_VERSION"),
        ("#ifdef CUDART_VERSION", "#if 0"),
        ("CUstream_st cudaErrorNvlinkUncorrectable", "MUstream_st musaErrorMtlinkUncorrectable"),
        ("<cuda_fp16.h> <cublas_v2.h> <nppi.h>", "<musa_fp16.h> <mublas.h> <mtppi.h>"),
        ("at::cuda::getCurrentCUDAStream()", "at::cuda::getCurrentMUSAStream()"),
        ("  // cudaFree", "  // musaFree"),
    ],
)
def test_the_default_rules(source, expected):
    assert ported(source) == expected


def test_what_the_default_rules_leave():
    write({"src/own/cudaUtils.h": ""})
    source = """cublasSgemm(x.is_cuda(), barracudaFish, cuda.handle, CUDA_KERNEL_LOOP);
// cudaFree
* cudaFree
#include <cub/cub.cuh>  // cudaFree
#include "cuda_helpers.h"
#include "add_cuda.h"
#include "own/cudaUtils.h"
"""
    assert ported(source) == source


def test_longer_keys_go_first_and_a_default_wins_a_tie(caplog):
    rules = {"cuda": "x", "cudaFree(": "Release(", "cudaMalloc": "Take"}
    assert ported("cuda cudaFree() cudaMalloc()", mapping_rule=rules) == "x Release() musaMalloc()"
    assert "rule for 'cudaMalloc', which gives 'musaMalloc', wins" in caplog.text
    assert (
        ported("cudaMalloc", mapping_rule={"Malloc": "New"}, drop_default_mapping=True) == "cudaNew"
    )


def test_a_folder_of_rules_replaces_the_defaults():
    write({"rules/a.json": codecs.BOM_UTF8 + b'{"a": "b"}', "rules/general.json": '{"F": "G"}'})
    assert ported("cudaFree", mapping_dir_path="rules") == "cudbFree"


def test_porting_keeps_every_other_byte():
    template = codecs.BOM_UTF8 + b"// cudaFree\r\n%b(); // \xcf\xd4\xbf\xa8\r\n\n\x0c\r%b"
    assert ported(template % (b"cudaFree", b"cudaFree")) == template % (b"musaFree", b"musaFree")


def test_the_folder_is_mirrored(caplog):
    names = ["a.b.cuh", "Makefile", "deep/a.cpp", "skip/a.cu", "skip/below/a.cu"]
    write({f"src/{name}": "cudaFree" for name in names} | {"src/blob": "\0cudaFree"})
    os.chmod("src/Makefile", 0o555)
    for name, target in {"link.cu": "Makefile", "gone": "nothing", "up": ".."}.items():
        Path("src", name).symlink_to(target)
    words = ["--cuda-dir-path", "src/", "--ignore-dir-paths", '["src/skip"]']
    assert simple_porting.main(words) == 0
    made = {str(p)[9:]: read(p) for p in Path("src_musa").rglob("[!.]*") if p.is_file()}
    names = ["a.b.muh", "Makefile", "deep/a.cpp", "skip/below/a.mu", "link.mu"]
    assert made == dict.fromkeys(names, "musaFree") | {"blob": "\0cudaFree"}
    assert os.stat("src_musa/Makefile").st_mode & 0o777 == 0o555
    assert re.findall(r"src/(\w+) is", caplog.text) == ["gone", "up", "blob"]

    before = snapshot()
    assert simple_porting.main(words) == 0
    assert snapshot() == before


@pytest.mark.parametrize("mine", ["src_musa", "src_musa/mine.mu", "src_musa/.simple_porting.json"])
def test_a_folder_that_it_did_not_make_is_not_touched(mine):
    write({"src/a.cu": "", mine: "mine"})
    before = snapshot()
    with pytest.raises(FileExistsError, match="src_musa exists"):
        SimplePorting("src").run()
    assert snapshot() == before


def test_a_new_port_keeps_the_users_files_and_drops_its_stale_ones():
    write({f"src/{name}.cu": "old" for name in ["changed", "edited", "stale", "adopted", "lost"]})
    SimplePorting("src").run()
    mine = {f"src_musa/{name}.mu": "mine" for name in ["edited", "adopted", "more/added"]}
    write(mine | {"src/changed.cu": "new"})
    for name in ["src/stale.cu", "src/adopted.cu", "src_musa/lost.mu"]:
        os.remove(name)
    SimplePorting("src").run()
    present = {str(path): read(path) for path in Path("src_musa").rglob("*.mu")}
    assert present == mine | {"src_musa/changed.mu": "new", "src_musa/lost.mu": "old"}

    write({f"src/{name}.cu": "newer" for name in ["changed", "edited", "more/added"]})
    before = snapshot()
    with pytest.raises(FileExistsError, match=r"your changes to edited\.mu, more/added\.mu"):
        SimplePorting("src").run()
    assert snapshot() == before


def test_nothing_is_written_through_a_link_in_the_port():
    assert ported("old") == "old"
    Path("src_musa/deep").symlink_to("../src/deep")
    write({"src/deep/a.cpp": "cudaFree", "src/deep/b.cu": ""})
    with pytest.raises(FileExistsError, match=r"deep/a\.cpp, deep/b\.mu"):
        SimplePorting("src").run()
    assert read("src/deep/a.cpp") == "cudaFree"


def test_the_ports_diff_writes_nothing():
    write({"cuda/a.cu": "cudaFree\n", "cuda/same.h": "x\n"})
    before = snapshot()
    result = run_python("-m", "torch_musa.utils.simple_porting", "--diff")
    assert result.stdout.replace(f"{Path.cwd()}/", "") == (
        "--- cuda/a.cu\n+++ cuda_musa/a.mu\n@@ -1 +1 @@\n-cudaFree\n+musaFree\n"
    )
    assert snapshot() == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--cuda-dir-path gone", "no folder .*gone"),
        ("--mapping-rule {cuda:musa}", "mapping_rule is not valid JSON"),
        ("--mapping-rule [1]", "mapping_rule has to map"),
        ('--mapping-rule {"":"x"}', "parts of a line"),
        ('--ignore-dir-paths "cuda"', "list of folders"),
        ("--drop-default-mapping", "leaves no rule"),
        ("--mapping-dir-path cuda", r"no \.json file"),
        ("", r"a\.cu and .*a\.mu would both be a\.mu"),
    ],
)
def test_bad_input_is_named_and_nothing_is_ported(capsys, words, cause):
    write({"cuda/a.cu": "", "cuda/a.mu": ""})
    assert simple_porting.main(words.split()) == 1
    assert re.search(cause, capsys.readouterr().err)
    assert os.listdir() == ["cuda"]


def test_the_logger_prints_from_info_up():
    source = "from torch_musa.utils.logger_util import LOGGER; LOGGER.debug('a'); LOGGER.info('b')"
    assert re.fullmatch(r"[-\d :]+ \| \S+ \| \d+ \| INFO : b\n", run_python("-c", source).stdout)
