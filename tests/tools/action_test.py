"""Runs the shell steps of the GitHub action as a runner would, and checks the examples' inputs."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "tools/action/action.yml").read_text())
STEPS = {step["id"]: step for step in ACTION["runs"]["steps"] if "run" in step}
TAG = "cp{}{}".format(*sys.version_info)
TESTS = """
import torch
def test_clean(): torch.ones(1).npu().neg()
def test_faulty(): torch.ones(1).npu().double()
"""
# It stands in for GitHub's client, and has one release.
GH = """#!/bin/bash
[[ $1\\ $2\\ $4 == "release download https://github.invalid/some/fork" && ${10} == v1 ]] || exit 1
[[ $GH_TOKEN == made-up ]] && cp "$RELEASE"/$6 "$8"
"""
BACKEND = """
import glob, os, shutil
def build_wheel(folder, *others, **options):
    assert "GH_TOKEN" not in os.environ
    return os.path.basename(shutil.copy(*glob.glob("*.whl"), folder))
"""


def write_wheel(folder, name, version, tag=TAG):
    folder.mkdir(exist_ok=True)
    wheel = folder / f"{name}-{version}-{tag}-{tag}-linux_x86_64.whl"
    facts = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(
            f"{facts}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"
        )
        archive.writestr(f"{facts}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr(f"{facts}/RECORD", "")
    return wheel


class Runner:
    """A job's workspace, and a copy of the action in a checkout that builds at once."""

    def __init__(self, folder):
        self.folder, self.workspace = folder, folder / "work space"
        self.workspace.mkdir()
        (self.workspace / "a_test.py").write_text(TESTS)

        checkout = folder / "the action"
        shutil.copytree(ROOT / "tools/action", checkout / "tools/action")
        write_wheel(checkout, "cardless", "3")
        (checkout / "backend.py").write_text(BACKEND)
        (checkout / "pyproject.toml").write_text(
            '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
        )
        write_wheel(folder / "release", "cardless", "1")
        write_wheel(folder / "release", "cardless", "1", tag="cp39")
        write_wheel(folder / "index", "pytest", "1")
        write_wheel(folder / "index", "cardless", "99")  # This stranger must never be installed.
        (folder / "gh").write_text(GH)
        (folder / "gh").chmod(0o755)
        self.context = {
            "github.action_path": str(checkout / "tools/action"),
            "github.action_repository": "some/fork",
            "github.action_ref": "v1",
            "github.token": "made-up",
        }

    def expand(self, text, context):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: context[match[1]], text)

    def run(self, step, **inputs):
        context = dict(self.context)
        inputs = {"python": sys.executable} | inputs
        for name, declaration in ACTION["inputs"].items():
            default = self.expand(declaration["default"], context)
            context[f"inputs.{name}"] = str(inputs.pop(name.replace("-", "_"), default))
        assert not inputs
        variables = {
            "GITHUB_OUTPUT": self.folder / "outputs",
            "GITHUB_SERVER_URL": "https://github.invalid",
            "RUNNER_TEMP": self.folder,
            "PATH": f"{self.folder}:{os.environ['PATH']}",
            "RELEASE": self.folder / "release",
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": (self.folder / "index").as_uri(),
            "PIP_TARGET": self.folder / "site",
        } | {name: self.expand(value, context) for name, value in STEPS[step]["env"].items()}
        (self.folder / "outputs").write_text("")
        return subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEPS[step]["run"]],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            cwd=self.workspace,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )

    def install(self, **inputs):
        """Returns the versions that the step installed, and whether it warned of a build."""
        result = self.run("install", **inputs)
        assert result.returncode == 0, result.stdout
        return sorted(
            path.stem for path in self.folder.glob("site/*")
        ), "::warning" in result.stdout

    @property
    def outputs(self):
        return (self.folder / "outputs").read_text()


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)


def test_no_expression_is_spliced_into_a_script():
    assert [step["run"] for step in STEPS.values() if "${{" in step["run"]] == []


def test_the_wheel_comes_from_the_actions_own_release(runner):
    assert runner.install() == (["cardless-1", "pytest-1"], False)


@pytest.mark.parametrize("ref", ["main", ""])
def test_without_a_release_the_actions_source_is_built(runner, ref):
    runner.context["github.action_ref"] = ref
    assert runner.install() == (["cardless-3", "pytest-1"], True)


@pytest.mark.parametrize("way", ["file", "folder", "url"])
def test_a_given_wheel_is_installed(runner, way):
    folder = runner.workspace / "$(touch spliced) wheels"
    wheel = write_wheel(folder, "cardless", "2")
    write_wheel(folder, "cardless", "2", tag="cp39")
    source = {"file": wheel, "folder": folder.name, "url": wheel.as_uri()}[way]
    assert runner.install(wheel=source) == (["cardless-2", "pytest-1"], False)
    assert not (runner.workspace / "spliced").exists()


def test_a_checkout_in_a_folder_named_cardless_is_built(runner):
    shutil.copytree(runner.folder / "the action", runner.workspace / "cardless")
    assert runner.install(wheel="cardless") == (["cardless-3", "pytest-1"], False)


@pytest.mark.parametrize(
    ("step", "inputs", "message"),
    [
        ("install", {"wheel": "cardless"}, "neither a file, a folder nor a URL"),
        ("install", {"wheel": "."}, "has 0 that match"),
        ("install", {"upload": "yes"}, "takes true or false"),
        ("install", {"python": "python; true"}, "no working interpreter"),
        ("test", {"args": "-k 'open"}, "No closing quotation"),
        ("test", {"sarif_file": "a\nother=b"}, "on one line"),
        ("test", {"sarif_file": ""}, "takes a path"),
    ],
)
def test_a_bad_input_is_named(runner, step, inputs, message):
    result = runner.run(step, **inputs)
    assert result.returncode == 2
    assert re.search(f"^::error .*{message}", result.stdout, re.MULTILINE)


def test_a_finding_fails_the_step_and_is_offered_for_upload(runner):
    assert runner.run("test").returncode == 1
    assert runner.outputs == "sarif-file=cardless.sarif\n"
    [report] = json.loads((runner.workspace / "cardless.sarif").read_text())["runs"]
    [result] = report["results"]
    assert result["ruleId"] == "float64-cast"
    assert result["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "a_test.py"}


def test_arguments_are_split_but_not_expanded(runner):
    arguments = "-k 'not faulty'\n--junit-prefix '$(touch spliced)' --junit-xml `id`.xml"
    result = runner.run("test", args=arguments, sarif_file="my out/a.sarif")
    assert result.returncode == 0, result.stdout
    assert "$(touch spliced)" in (runner.workspace / "`id`.xml").read_text()
    assert runner.outputs == "sarif-file=my out/a.sarif\n"


def test_a_file_that_pytest_did_not_write_is_not_offered(runner):
    (runner.workspace / "cardless.sarif").write_text("another tool's")
    assert runner.run("test").returncode == pytest.ExitCode.USAGE_ERROR
    assert runner.outputs == ""


def test_the_docs_list_every_input():
    page = (ROOT / "docs/ci.md").read_text()
    table = page.partition("| Input |")[2].partition("\n\n")[0]
    assert re.findall(r"^\| `(\S+)`", table, re.MULTILINE) == list(ACTION["inputs"])


def test_the_gitlab_example_runs_and_keeps_its_report(runner):
    page = (ROOT / "docs/ci.md").read_text()
    example = re.search(r"```yaml\n(# \.gitlab-ci\.yml.*?)```", page, re.DOTALL)[1]
    job = yaml.safe_load(example)["cardless"]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = ["bash", "-c", job["script"][-1]]
    result = subprocess.run(
        command, cwd=runner.workspace, env=os.environ | {"PATH": path}, check=False
    )
    assert result.returncode == 1
    assert "float64-cast" in (runner.workspace / job["artifacts"]["paths"][0]).read_text()
    assert "float64-cast" in (runner.workspace / job["artifacts"]["reports"]["junit"]).read_text()
