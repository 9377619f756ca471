"""Makes a manylinux wheel of a built site folder: pack.py SITE PYTHON BACKPORT OUTPUT_FOLDER"""

import runpy
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import lief
from backend import ROOT, TORCH_RELEASES, numbers, package_version
from packaging.requirements import Requirement
from packaging.version import Version
from pyproject_metadata import StandardMetadata

PLATFORM = "manylinux_2_28_x86_64"
NEWEST_SYMBOLS = {"GLIBCXX": Version("3.4.24"), "CXXABI": Version("1.3.11")}
# The platform has it, under an older version that differs only in thread cancellation.
CONDITION_WAIT = "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"
# The further licences whose terms apply to the wheel: Abseil's and {fmt}'s. See NOTICE.
BUNDLED_LICENSES = "Apache-2.0 AND MIT"
BACKPORT = "libcardless_backport.so"
CORES = "cardless/_cores"


def torch_requirement(releases: list[str]) -> Requirement:
    """Returns the requirement that admits just these releases, which are sorted."""
    oldest, newest = releases[0], releases[-1]
    if oldest == newest:
        return Requirement(f"torch=={oldest}")
    between = TORCH_RELEASES[TORCH_RELEASES.index(oldest) : TORCH_RELEASES.index(newest)]
    gaps = [f"!={release}" for release in between if release not in releases]
    return Requirement(",".join([f"torch>={oldest}", f"<={newest}", *gaps]))


def write_metadata(stage: Path, python: str) -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    metadata = StandardMetadata.from_pyproject(project, ROOT)
    releases = sorted((core.name for core in (stage / CORES).iterdir()), key=numbers)
    suffix = f"+torch{releases[0]}" if len(releases) == 1 else ""
    metadata.version = Version(package_version() + suffix)
    metadata.dependencies.append(torch_requirement(releases))
    metadata.license = f"{metadata.license} AND {BUNDLED_LICENSES}"

    folder = stage / f"cardless-{metadata.version}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_bytes(bytes(metadata.as_rfc822()))
    for file in metadata.license_files or []:
        (folder / "licenses" / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(ROOT / file, folder / "licenses" / file)
    commands = metadata.scripts | runpy.run_path(str(stage / "_cardless_site.py"))["commands"]()
    scripts = "".join(f"{name} = {target}\n" for name, target in commands.items())
    (folder / "entry_points.txt").write_text(f"[console_scripts]\n{scripts}")
    tag = f"{python}-{python}-linux_x86_64"
    (folder / "WHEEL").write_text(f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")


def is_too_new(version: str) -> bool:
    family, _, number = version.partition("_")
    return family in NEWEST_SYMBOLS and Version(number) > NEWEST_SYMBOLS[family]


def copy_libraries(extension: Path, backport: Path, copies: Path) -> None:
    """auditwheel takes them from there, once Abseil's symbols have been lowered too."""
    rpath = subprocess.check_output(["patchelf", "--print-rpath", extension], text=True)
    copies.mkdir()
    for library in Path(rpath.strip()).glob("libabsl_*.so.*"):
        shutil.copyfile(library, copies / library.name)
    shutil.copyfile(backport, copies / BACKPORT)


def lower_symbols(file: Path, backported: set[str]) -> None:
    """Lets each symbol that is too new for the platform come from any library that has it."""
    binary = lief.ELF.parse(str(file))
    too_new = [
        symbol
        for symbol in binary.imported_symbols
        if symbol.has_version
        and symbol.symbol_version.has_auxiliary_version
        and is_too_new(symbol.symbol_version.symbol_version_auxiliary.name)
    ]
    if missing := [symbol.demangled_name for symbol in too_new if symbol.name not in backported]:
        sys.exit(f"{file.name} needs {', '.join(missing)}: add that to backport.cc.")
    for symbol in too_new:
        symbol.symbol_version.as_global()
    for requirement in binary.symbols_version_requirement:
        for name in [needed.name for needed in requirement.get_auxiliary_symbols()]:
            if is_too_new(name):
                requirement.remove_aux_requirement(name)
    if too_new:
        binary.write(str(file))


def main(site: Path, python: str, backport: Path, output: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        stage = Path(scratch, "stage")
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(site, stage, ignore=skipped, copy_function=shutil.copyfile)
        write_metadata(stage, "cp" + python.replace(".", ""))

        cores, libraries = list(stage.glob(f"{CORES}/*/_C.so")), Path(scratch, "libraries")
        copy_libraries(cores[0], backport, libraries)
        provider = lief.ELF.parse(str(backport))
        backported = {CONDITION_WAIT, *(symbol.name for symbol in provider.exported_symbols)}
        # The stand-ins for the vendor's libraries are linker scripts.
        binaries = [file for file in stage.rglob("*.so") if lief.is_elf(str(file))]
        for file in [*binaries, *libraries.iterdir()]:
            lower_symbols(file, backported)
            # The compiler has written its own folder there.
            subprocess.run(["patchelf", "--remove-rpath", file], check=True)
        subprocess.run(["patchelf", "--add-needed", BACKPORT, *cores], check=True)

        subprocess.run(["wheel", "pack", stage, "--dest-dir", scratch], check=True)
        (wheel,) = Path(scratch).glob("*.whl")
        subprocess.run(
            [
                *["env", f"LD_LIBRARY_PATH={libraries}", "auditwheel", "repair", str(wheel)],
                *["--plat", PLATFORM, "--only-plat", "--wheel-dir", str(output)],
                *["--exclude", "libtorch*.so", "--exclude", "libc10.so"],
            ],
            check=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]))
