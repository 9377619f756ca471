"""Tries one released wheel beside every supported PyTorch. See tools/install-matrix.

The wheel is built first, unless RELEASE_WHEEL names one for Python 3.12.
"""

import os
import runpy
import shutil
import zipfile
from pathlib import Path

import pytest
from environments import ROOT, Environment

PYTHON = "3.12"
RELEASES = runpy.run_path(str(ROOT / "tools/wheel/backend.py"))["TORCH_RELEASES"]
# The releases that conda-forge has for this Python. install_test.py has rows for its others.
CONDA_RELEASES = ["2.7.1", "2.8.0", "2.9.1", "2.10.0", "2.13.0"]
TEST_PACKAGES = ["einops", "ml_dtypes", "pytest", "pytest-xdist", "scikit-learn"]
# These compare with torchvision, which would pin PyTorch.
NEED_TORCHVISION = ["tests/ops/vision_test.py"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if "RELEASE_WHEEL" in os.environ:
        return Path(os.environ["RELEASE_WHEEL"]).resolve()
    folder = tmp_path_factory.mktemp("wheels")
    Environment(folder).run(ROOT / "tools/release-wheels", "--python", PYTHON, ".", timeout=None)
    (made,) = folder.iterdir()
    return made


def environment_with(wheel, folder, *conda_packages, pip_packages=()):
    environment = Environment(folder)
    environment.create(PYTHON, *conda_packages)
    environment.add_tests([*TEST_PACKAGES, *pip_packages])
    environment.pip("install", wheel, PATH="")
    return environment


@pytest.fixture(scope="module")
def upgraded(wheel, tmp_path_factory):
    """One environment, in which only PyTorch is ever installed again."""
    folder = tmp_path_factory.mktemp("upgraded")
    yield environment_with(wheel, folder, pip_packages=[f"torch=={RELEASES[0]}"])
    shutil.rmtree(folder)


def check(environment, release):
    source = "import torch, cardless; print(cardless._C.__file__)"
    assert environment.run(environment.python, "-c", source).endswith(f"/_cores/{release}/_C.so")
    for mode in ("jit", "precompiled"):
        environment.check_main_job(mode)
    pytest_run = [environment.python, "-m", "pytest", "-q", "--tb=short", "-n", "auto"]
    ignored = [f"--ignore={file}" for file in NEED_TORCHVISION]
    environment.run(*pytest_run, "tests/ops", "tests/ascend/ops", *ignored, CARDLESS_RULES="off")
    # The backend for collectives is where builds of one release differ the most.
    environment.run(
        environment.python, "-m", "pytest", "-q", "tests/distributed/collectives_test.py"
    )


def test_the_wheel_has_each_core_and_one_copy_of_the_plugins(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    cores = {name.split("/")[2] for name in names if name.endswith("/_C.so")}
    assert cores == set(RELEASES)
    assert sum(name.endswith("/arithmetic/add.so") for name in names) == 1


@pytest.mark.parametrize("release", RELEASES)
def test_after_an_upgrade_from_pypi(upgraded, release):
    upgraded.pip("install", "--no-compile", "--no-cache-dir", f"torch=={release}")
    check(upgraded, release)


@pytest.mark.parametrize("release", CONDA_RELEASES)
def test_beside_conda_forges_build(wheel, release, tmp_path):
    check(environment_with(wheel, tmp_path, f"pytorch={release}=cpu_mkl*"), release)
    shutil.rmtree(tmp_path)
