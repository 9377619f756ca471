"""A Python environment outside the checkout, as a user has one."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TEST_PACKAGES = ["accelerate", "diffusers", "einops", "expecttest", "hypothesis", "ml_dtypes"]
TEST_PACKAGES += ["ninja", "pytest", "pytest-xdist", "scikit-learn", "transformers"]


class Environment:
    def __init__(self, folder):
        self.folder = folder
        self.prefix = folder / "env"
        self.python = self.prefix / "bin" / "python"

    def run(self, *command, timeout=3600, **variables):
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "CARDLESS"))
        }
        result = subprocess.run(
            list(map(str, command)),
            env=inherited | variables,
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
            timeout=timeout,
        )
        assert result.returncode == 0, result.stdout[-8000:]
        return result.stdout.strip()

    def pip(self, *arguments, **variables):
        return self.run(self.python, "-m", "pip", *arguments, **variables)

    def create(self, python, *packages):
        """Makes the environment from conda-forge's packages."""
        conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])))
        options = ["--override-channels", "--channel", "conda-forge", "--prefix", self.prefix]
        self.run(conda, "create", "--yes", *options, f"python={python}", "pip", *packages)

    def add_tests(self, packages=TEST_PACKAGES):
        """Installs what the tests need, and copies them so that they cannot reach the checkout."""
        self.pip("install", *packages)
        for name in ["docs", "examples", "tests", "tools"]:
            shutil.copytree(ROOT / name, self.folder / name)
        shutil.copy(ROOT / "pyproject.toml", self.folder)

    def check_main_job(self, mode):
        """Trains the example, with no compiler or any other tool on the path."""
        command = [self.python, "examples/train_cnn.py", "--compile-mode", mode]
        output = self.run(*command, PATH="", CARDLESS_FALLBACK="error")
        assert float(output.split("accuracy ")[-1].split("%")[0]) > 95, output
