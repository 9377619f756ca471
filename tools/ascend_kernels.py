"""Makes the table of the Ascend card's kernels from the wheels of torch-npu.

It reads one wheel for each row of _cardless_ascend/releases.txt, and downloads with pip those that
are not given. Nothing in a wheel is run.
"""

import argparse
import collections
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import yaml
from _cardless_ascend.releases import RELEASES, Release

TABLE = Path(__file__).parents[1] / "python/vendors/ascend/torch_npu/_rules/operators.txt"
HEADER = """\
# The aten operators that the card has a kernel for: a name, then its overloads. The rows under a
# line in brackets hold only for the releases of torch_npu that it names.
# tools/ascend_kernels.py generates this file from each release's own table.
"""
# The vendor builds every imitated release for this platform.
PLATFORM = ["--python-version=3.11", "--platform=manylinux_2_28_x86_64"]


def download(release: Release, folder: Path) -> Path:
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    command += [*PLATFORM, f"--dest={folder}", f"torch-npu=={release.version}"]
    if subprocess.run(command, check=False).returncode != 0:
        sys.exit(f"pip could not download torch-npu {release.version}.")
    (wheel,) = folder.glob(f"torch_npu-{release.version}-*.whl")
    return wheel


def read_member(wheel: Path, name: str) -> str:
    try:
        with zipfile.ZipFile(wheel) as archive:
            return archive.read(name).decode()
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        sys.exit(f"Cannot read {name} from {wheel}: {error}")


def release_of(wheel: Path) -> Release:
    facts = read_member(wheel, "torch_npu/version.py")
    for release in RELEASES:
        if repr(release.version) in facts and repr(release.commit) in facts:
            return release
    sys.exit(f"releases.txt has no row for {wheel}, whose version.py says:\n{facts.strip()}")


def kernels_of(wheel: Path) -> set[str]:
    """Returns the overloads of aten that the wheel registers, such as "add.Tensor"."""
    text = read_member(wheel, "torch_npu/csrc/aten/npu_native_functions_by_codegen.yaml")
    table = yaml.safe_load(text)

    def names(*sections: str) -> set[str]:
        # An entry is a name, or a mapping that has the schema.
        entries = (entry for section in sections for entry in table[section])
        return {(e if isinstance(e, str) else e["func"]).partition("(")[0] for e in entries}

    return names("supported", "autograd", "quant") - names("custom")


def rows(overloads: Iterable[str]) -> str:
    by_operator = collections.defaultdict(list)
    for whole in overloads:
        operator, _, overload = whole.partition(".")
        by_operator[operator].append(overload or "default")
    return "".join(f"{op} {' '.join(sorted(by_operator[op]))}\n" for op in sorted(by_operator))


def render(kernels: Mapping[str, set[str]]) -> str:
    """Lists each overload once, in the section of the versions that have it."""
    sections = collections.defaultdict(list)
    for overload in set().union(*kernels.values()):
        sections[tuple(v for v in kernels if overload in kernels[v])].append(overload)
    text = HEADER + rows(sections.pop(tuple(kernels), []))
    for versions in sorted(sections, key=lambda versions: (-len(versions), versions)):
        text += f"\n[{' '.join(versions)}]\n{rows(sections[versions])}"
    return text


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", nargs="*", type=Path, metavar="WHEEL", help="a wheel at hand")
    parser.add_argument("-o", "--output", type=Path, default=TABLE, help="the table to write")
    options = parser.parse_args(arguments)

    wheels: dict[Release, Path] = {}
    for wheel in options.wheels:
        if (first := wheels.setdefault(release_of(wheel), wheel)) != wheel:
            parser.error(f"{first} and {wheel} are the same release")
    with tempfile.TemporaryDirectory() as scratch:
        for release in RELEASES:
            if release not in wheels:
                wheels[release] = download(release, Path(scratch))
                release_of(wheels[release])  # This refuses a row whose commit is wrong.
        kernels = {release.version: kernels_of(wheels[release]) for release in RELEASES}
    try:
        options.output.write_text(render(kernels))
    except OSError as error:
        sys.exit(f"Cannot write {options.output}: {error.strerror}")
    for version, overloads in kernels.items():
        print(f"torch_npu {version}: {len(overloads)} overloads")


if __name__ == "__main__":
    main()
