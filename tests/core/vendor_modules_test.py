"""Names are also found in the inner modules in which the vendor defines them."""

from pathlib import Path

import pytest
from support import run_script

FILES = sorted(Path(__file__).with_name("vendor_modules").glob("*.txt"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_each_name_imports_from_its_module(file):
    lines = file.read_text().replace("\n ", " ").splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    imports = [f"from {module[:-1]} import {', '.join(names)}" for module, *names in rows]
    source = "\n".join([*imports, "print('imported')"])
    assert run_script(source, CARDLESS_VENDOR=file.stem) == "imported"
