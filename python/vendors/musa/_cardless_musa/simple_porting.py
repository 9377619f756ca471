"""Port a folder DIR of CUDA C++ to its sibling DIR_musa.

Files that you add or edit there are never overwritten or deleted.

example:
  python -m torch_musa.utils.simple_porting --cuda-dir-path csrc/cuda --diff
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cardless import _files

from . import files, output_folder
from .cpp_source import Rewriter, Rules
from .files import LOGGER
from .output_folder import Output

PathLike = str | os.PathLike[str]

_SUFFIXES = {".cu": ".mu", ".cuh": ".muh"}


def _from_json(value: object, origin: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str | bytes) else value
    except ValueError as error:
        raise ValueError(f"{origin} is not valid JSON: {error}") from None


def _rules(value: object, origin: object) -> Rules:
    rules = _from_json(value, origin)
    if not isinstance(rules, Mapping):
        raise ValueError(f"{origin} has to map strings to strings, but is {rules!r}")
    for old, new in rules.items():
        if not (isinstance(old, str) and isinstance(new, str) and len(old.splitlines()) == 1):
            raise ValueError(f"{origin} has to map parts of a line to strings: {old!r}: {new!r}")
    return {old.encode(): new.encode() for old, new in rules.items()}


def _rules_in(folder: Path) -> Rules:
    # The vendor's tool skips general.json, which belongs to its other tool, musify.
    paths = [p for p in sorted(folder.glob("*.json")) if p.name != "general.json"]
    if not paths:
        raise FileNotFoundError(f"mapping_dir_path {folder} has no .json file but general.json")
    return {old: new for path in paths for old, new in _rules(path.read_bytes(), path).items()}


def _folders(value: object) -> set[str]:
    paths = _from_json(value, "ignore_dir_paths")
    if not isinstance(paths, list | tuple | set) or not all(
        isinstance(path, str | os.PathLike) for path in paths
    ):
        raise ValueError(f"ignore_dir_paths has to be a list of folders, but is {paths!r}")
    for path in paths:
        if not os.path.isdir(path):
            LOGGER.warning("ignore_dir_paths has %s, but %s has no such folder.", path, os.getcwd())
    return set(map(os.path.realpath, paths))


class SimplePorting:
    """Ports `cuda_dir_path` to `musa_dir_path`. Only `run` writes anything."""

    def __init__(
        self,
        cuda_dir_path: PathLike | None = None,
        ignore_dir_paths: Sequence[PathLike] | str | None = None,
        mapping_rule: Mapping[str, str] | str | None = None,
        drop_default_mapping: bool = False,
        mapping_dir_path: PathLike | None = None,
    ) -> None:
        self.cuda_dir_path = os.path.abspath(cuda_dir_path or "cuda")
        self.musa_dir_path = self.cuda_dir_path + "_musa"
        if not os.path.isdir(self.cuda_dir_path):
            raise NotADirectoryError(f"there is no folder {self.cuda_dir_path} to port")
        self._ignored = _folders(ignore_dir_paths or [])
        self._rules = _rules(mapping_rule or {}, "mapping_rule")
        self._defaults: Rules | None = None
        if drop_default_mapping:
            if not self._rules:
                raise ValueError("drop_default_mapping leaves no rule, so give a mapping_rule")
            if mapping_dir_path:
                LOGGER.warning("drop_default_mapping also drops the rules in %s.", mapping_dir_path)
            self._defaults = {}
        elif mapping_dir_path:
            self._defaults = _rules_in(Path(mapping_dir_path))

    def _sources(self) -> Iterator[Path]:
        for folder, folders, names in files.walk(Path(self.cuda_dir_path)):
            if os.path.realpath(folder) in self._ignored:
                continue
            links = [name for name in folders if (folder / name).is_symlink()]
            for path in (folder / name for name in [*names, *links]):
                if not path.is_file():
                    LOGGER.warning("%s is skipped: it is neither a file nor a link to one.", path)
                elif path.name != output_folder.RECORD:
                    yield path

    def _port(self) -> dict[str, Output]:
        sources = list(self._sources())
        rewriter = Rewriter(self._rules, self._defaults, [source.name for source in sources])
        outputs: dict[str, Output] = {}
        for source in sources:
            renamed = source.with_suffix(_SUFFIXES.get(source.suffix, source.suffix))
            name = str(renamed.relative_to(self.cuda_dir_path))
            if name in outputs:
                raise FileExistsError(f"{outputs[name].source} and {source} would both be {name}")
            content = source.read_bytes()
            if b"\0" in content:
                LOGGER.warning("%s is binary or UTF-16, and is copied as it is.", source)
            else:
                content = rewriter.rewrite(content)
            outputs[name] = Output(source, content)
        return outputs

    def run(self) -> None:
        """Writes the port. If that would lose a file of yours, it raises and writes nothing."""
        output_folder.update(Path(self.musa_dir_path), self._port())

    def diff(self) -> bytes:
        """Returns a unified diff from each source to its port."""
        return b"".join(
            files.unified_diff(source, Path(self.musa_dir_path, name), content)
            for name, (source, content) in self._port().items()
        )


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="simple_porting",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--cuda-dir-path", metavar="DIR", help="by default, cuda")
    add("--ignore-dir-paths", metavar="JSON", help="a list of folders whose own files to leave out")
    add("--mapping-rule", metavar="JSON", help='more rules, such as {"at::cuda": "at::musa"}')
    add("--drop-default-mapping", action="store_true", help="apply only --mapping-rule")
    add("--mapping-dir-path", metavar="FOLDER", help="its .json files replace the default rules")
    add("--diff", action="store_true", help="print the changes, and write nothing")
    options = vars(parser.parse_args(words))
    shows = options.pop("diff")
    try:
        porting = SimplePorting(**options)
        if shows:
            files.show(porting.diff())
        else:
            porting.run()
    except (OSError, ValueError) as error:
        print(f"simple_porting: {error}", file=sys.stderr)
        return 2 if _files.is_lack_of_room(error) else 1
    return 0
