"""Convert Python scripts from CUDA to MUSA, in place.

A file that cannot be converted is named and left as it is, and the exit code is
then 1, or 2 if the disk is full. A second run changes nothing.

example:
  musa-converter -r project -l project/train.py --diff
"""

import argparse
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from cardless import _files

from . import files, python_source


def _existing(word: str) -> Path:
    if not os.path.exists(word):
        raise argparse.ArgumentTypeError(f"there is no file or folder {word!r}")
    return Path(word)


def _parse(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="musa-converter",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("-r", "--root_path", type=_existing, required=True, help="a .py file, or a folder")
    add("-l", "--launch_path", type=_existing, help="the script that gets `import torch_musa`")
    add(
        *["-e", "--excluded_path"],
        type=_existing,
        nargs="*",
        action="extend",
        default=[],
        help="files or folders not to convert",
    )
    add("--diff", action="store_true", help="print the changes, and write nothing")
    options = parser.parse_args(words)
    if not options.root_path.is_dir() and options.root_path.suffix != ".py":
        parser.error(f"{options.root_path} is neither a folder nor a .py file")
    if options.launch_path and not options.launch_path.is_file():
        parser.error(f"the launch script {options.launch_path} is not a file")
    return options


def _tell(path: Path, message: str) -> None:
    print(f"musa-converter: {path}: {message}", file=sys.stderr)


def _real(path: Path) -> Path:
    """Resolves links. Unlike `Path.resolve`, it does not raise for a loop."""
    return Path(os.path.realpath(path))


def _scripts(root: Path, excluded: list[Path]) -> Iterator[Path]:
    """Yields the scripts under `root`, skipping links that lead out of it."""
    real_root = _real(root)

    def is_wanted(path: Path) -> bool:
        real = _real(path)
        if any(real.is_relative_to(other) for other in excluded):
            return False
        if not real.is_relative_to(real_root):
            _tell(path, f"skipped, since it links to {real}, outside {root}")
        elif any(os.path.exists(path / sign) for sign in ["pyvenv.cfg", "conda-meta"]):
            _tell(path, "skipped, since it is a Python environment")
        elif not (path.is_dir() or path.is_file()):
            _tell(path, "skipped, since it is no regular file")
        else:
            return True
        return False

    if not root.is_dir():
        yield from filter(is_wanted, [root])
        return
    for folder, folders, names in files.walk(root):
        folders[:] = [name for name in folders if is_wanted(folder / name)]
        yield from filter(is_wanted, (folder / name for name in names if name.endswith(".py")))


def _tell_of_names(root: Path, scripts: list[Path]) -> None:
    """Names the files that the user has to rename, since only imports are converted."""
    parts = {part for script in scripts for part in [script, *script.parents]}
    for path in sorted(parts - {root, *root.parents}):
        if (name := python_source.respell(path.name)) != path.name:
            _tell(path, f"converted scripts look for it as {name}, so rename it")


def _convert(path: Path, converts: bool, launches: bool, shows: bool) -> bool:
    """Converts one file, and returns whether there was anything to change."""
    old = path.read_bytes()
    new = python_source.convert(old, converts=converts, launches=launches)
    if new == old:
        return False
    # The mode is checked here because a rename would replace a read-only file, and root may write
    # to any.
    if not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise PermissionError("it is read-only")
    if shows:
        files.show(files.unified_diff(path, path, new))
    else:
        _files.write(path, new)
    if converts and (words := python_source.merged_words(old)):
        _tell(path, f"check it, since it also had the MUSA spelling of {', '.join(words)}")
    if converts and (names := python_source.absent_names(new)):
        _tell(path, f"mend it, since torch_musa has no {', '.join(names)}")
    return True


def main(words: Sequence[str] | None = None) -> int:
    options = _parse(words)
    try:
        found = list(_scripts(options.root_path, [*map(_real, options.excluded_path)]))
    except OSError as error:
        _tell(error.filename, f"{error.strerror}, so nothing was converted. Exclude it with -e")
        return 1
    # Links are sorted first, so that a file's own name replaces theirs.
    scripts = {_real(path): path for path in sorted(found, key=Path.is_symlink, reverse=True)}
    launcher = {_real(options.launch_path): options.launch_path} if options.launch_path else {}

    changed = failed = 0
    is_full = False
    for real, path in sorted((launcher | scripts).items()):
        try:
            changed += _convert(path, real in scripts, real in launcher, options.diff)
        except (OSError, python_source.SourceError) as error:
            _tell(path, f"left alone: {error}")
            failed += 1
            is_full |= _files.is_lack_of_room(error)
    _tell_of_names(options.root_path, found)
    verb = "would change" if options.diff else "changed"
    summary = f"{verb} {changed} of {len(launcher | scripts)} files"
    _tell(options.root_path, summary + (f", and left {failed} alone" if failed else ""))
    return 2 if is_full else 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
