"""Installs from source as users do, and tries the result. See tools/install-matrix."""

import dataclasses
import shutil
import sys
import zipfile

import pytest
from environments import ROOT, Environment


@dataclasses.dataclass
class Row:
    python: str
    torch: str
    source: str  # Of PyTorch.
    way: str


ROWS = {
    # The checkout's own environment: Bazel's disk cache gives the build that was tested.
    "pinned": Row("3.12", "2.13.0", "checkout", "wheel"),
    "absent-py3.10": Row("3.10", "2.13.0", "dependency", "wheel"),
    "conda-2.7-py3.10": Row("3.10", "2.7.1", "conda", "folder"),
    "conda-2.12-py3.11": Row("3.11", "2.12.1", "conda", "wheel"),
    "pypi-2.15-py3.11": Row("3.11", "2.15.0", "pypi", "folder"),
    "conda-2.14-py3.13": Row("3.13", "2.14.1", "conda", "wheel"),
    "pypi-2.16-py3.13": Row("3.13", "2.16.0", "pypi", "git"),
}


def make_environment(row, folder):
    environment = Environment(folder)
    if row.source == "checkout":
        environment.run(sys.executable, "-m", "venv", "--system-site-packages", environment.prefix)
    else:
        pytorch = [f"pytorch={row.torch}=cpu*"] if row.source == "conda" else []
        environment.create(row.python, *pytorch)
    if row.source == "pypi":
        environment.pip("install", f"torch=={row.torch}")
    return environment


def install(row, environment):
    source = f"git+file://{ROOT}".replace(" ", "%20") if row.way == "git" else ROOT
    if row.way == "wheel":
        environment.pip("wheel", "--no-deps", "--wheel-dir", "wheels", ROOT)
        (source,) = (environment.folder / "wheels").iterdir()
    environment.pip("install", source)


@pytest.fixture(scope="module", params=ROWS)
def installed(request, tmp_path_factory):
    row = ROWS[request.param]
    environment = make_environment(row, tmp_path_factory.mktemp("install"))
    environment.row = row
    install(row, environment)
    environment.add_tests()
    yield environment
    shutil.rmtree(environment.folder)


@pytest.mark.parametrize("mode", ["jit", "precompiled"])
def test_the_main_job_runs_with_no_tool_on_the_path(installed, mode):
    installed.check_main_job(mode)


def test_info_names_the_pytorch_that_it_was_built_for(installed):
    output = installed.run(installed.prefix / "bin" / "cardless", "info")
    assert f"built for PyTorch {installed.row.torch}\n" in output
    assert f"Installed in  {installed.prefix}" in output
    assert "Problem" not in output
    assert "Warning" not in output


def test_the_converter_is_installed(installed):
    (installed.folder / "script.py").write_text("x.cuda()")
    installed.run(installed.prefix / "bin" / "musa-converter", "-r", "script.py")
    assert (installed.folder / "script.py").read_text() == "x.musa()"


def test_it_maps_nothing_from_the_build(installed):
    source = "import torch; torch.ones(2).npu() + 1; print(open('/proc/self/maps').read())"
    maps = installed.run(installed.python, "-c", source)
    assert "cardless.libs/libabsl_status-" in maps
    assert "/toolchain-" not in maps


# Each folder of tests, with the variables that tests/BUILD gives it.
FOLDERS = {
    **{name: {} for name in ["ascend", "checks", "core", "distributed", "released", "tracing"]},
    **{name: {"CARDLESS_RULES": "off"} for name in ["abuse", "ops", "programs", "ascend/ops"]},
    "musa": {"CARDLESS_VENDOR": "musa"},
}
# Bazel has run all on the checkout's build. Packing moves the SDK, and relinks exceptions.
OF_PACKING = {"cli", "errors", "extension", "guide"}
OF_LIBRARIES = {  # They need torchvision, timm and their like.
    *["architectures", "dry_run", "examples", "external_ops", "huggingface", "launchers"],
    *["every_plugin", "libraries", "models", "vision"],
}


def test_the_products_tests_pass(installed):
    """Each file has its own process, since some replace plugins."""
    pytest_run = [installed.python, "-m", "pytest", "-q"]
    for folder, variables in FOLDERS.items():
        files = (installed.folder / "tests" / folder).glob("*_test.py")
        topics = {file.stem.removesuffix("_test") for file in files} - OF_LIBRARIES
        assert topics
        for topic in sorted(topics & OF_PACKING if installed.row.source == "checkout" else topics):
            installed.run(*pytest_run, f"tests/{folder}/{topic}_test.py", **variables)


def test_the_wheel_is_manylinux_and_holds_no_libtorch(installed):
    tags = next(installed.prefix.glob("lib/*/site-packages/cardless-*/WHEEL")).read_text()
    assert tags.count("Tag:") == 1
    assert "manylinux_2_28_x86_64" in tags
    files = installed.pip("show", "--files", "cardless")
    # The only such name is that of the linker script that stands in for the vendor's library.
    named = [line.strip() for line in files.splitlines() if "libtorch" in line]
    assert named == ["cardless/_vendors/ascend/torch_npu/lib/libtorch_npu.so"]
    assert "libc10" not in files


def test_the_wheel_has_the_licences(installed):
    folder = next(installed.prefix.glob("lib/*/site-packages/cardless-*.dist-info"))
    assert "License-Expression: BSD-3-Clause" in (folder / "METADATA").read_text()
    for file in [ROOT / "LICENSE", ROOT / "NOTICE", *ROOT.glob("third_party/licenses/*")]:
        assert (folder / "licenses" / file.relative_to(ROOT)).read_bytes() == file.read_bytes()


def test_a_real_torch_npu_installs_beside_it_and_wins(installed):
    wheel = installed.folder / "torch_npu-9.9-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("torch_npu/__init__.py", "IS_REAL = True")
        facts = "torch_npu-9.9.dist-info"
        archive.writestr(
            f"{facts}/METADATA", "Metadata-Version: 2.1\nName: torch_npu\nVersion: 9.9"
        )
        archive.writestr(f"{facts}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr(f"{facts}/RECORD", "")
    installed.pip("install", wheel)
    source = "import torch, torch_npu; print(hasattr(torch_npu, 'IS_REAL'), hasattr(torch, 'npu'))"
    assert installed.run(installed.python, "-c", source) == "True False"
    installed.pip("uninstall", "--yes", "torch_npu")
    assert installed.run(installed.python, "-c", source) == "False True"


def our_files(environment):
    paths = (str(path.relative_to(environment.prefix)) for path in environment.prefix.rglob("*"))
    return [path for path in paths if "cardless" in path or "torch_npu" in path]


def test_uninstalling_leaves_nothing(installed):
    """The last, for each row."""
    assert our_files(installed)
    installed.pip("uninstall", "--yes", "cardless")
    assert our_files(installed) == []
    assert (
        installed.run(installed.python, "-c", "import torch; print(hasattr(torch, 'npu'))")
        == "False"
    )
