"""Writes a CMake project that builds an extension's host C++ as a static library."""

import dataclasses
import glob
import os
import re
import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path

from cardless import _files
from cardless._api.extensions import check_sources
from torch_musa.utils.musa_extension import include_paths, library_paths

_HEADING = "# Made by CMakeListsGenerator, which overwrites a file that starts with this line.\n"


def _command(start: str, arguments: Iterable[str]) -> str:
    escaped = (re.sub(r'[\\"$;]', r"\\\g<0>", argument) for argument in arguments)
    return start + "".join(f'\n  "{argument}"' for argument in escaped) + ")\n"


def _paths(paths: str | Sequence[str]) -> list[str]:
    return list(map(os.path.realpath, [paths] if isinstance(paths, str) else paths))


@dataclasses.dataclass
class CMakeListsGenerator:
    """Generates CMakeLists.txt.

    `sources` may be globs, and `customized_cmake_lists` replaces all.
    """

    sources: str | Sequence[str]
    include_dirs: str | Sequence[str]
    link_libraries: str | Sequence[str]
    define_macros: Sequence[tuple[str, object]] | None = None
    project_name: str = "DEMO_MUSA"
    plugin_name: str = "demo_musa"
    customized_cmake_lists: str | None = None

    def _text(self) -> str:
        sources = [
            file for path in _paths(self.sources) for file in sorted(glob.glob(path)) or [path]
        ]
        if not sources:
            raise RuntimeError("CMakeListsGenerator needs at least one source.")
        check_sources(sources)
        macros = [n if value is None else f"{n}={value}" for n, value in self.define_macros or []]
        headers = [*include_paths(), *_paths(self.include_dirs), sysconfig.get_path("include")]
        libraries = [*_paths(self.link_libraries), "c10", "torch", "torch_cpu", "torch_python"]
        target = self.plugin_name
        return "".join(
            [
                _HEADING,
                "cmake_minimum_required(VERSION 3.13)\n",
                f"project({self.project_name} CXX C)\n",
                "set(CMAKE_CXX_STANDARD 20)\n",
                "set(CMAKE_POSITION_INDEPENDENT_CODE ON)\n",
                _command(f"add_library({target} STATIC", sources),
                _command(f"target_compile_definitions({target} PUBLIC", macros),
                _command(f"target_include_directories({target} PUBLIC", headers),
                _command(f"target_link_directories({target} PUBLIC", library_paths()),
                _command(f"target_link_libraries({target} PUBLIC", libraries),
                f"set_target_properties({target} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY lib64)\n",
                f"install(TARGETS {target} DESTINATION lib64)\n",
            ]
        )

    def generate(self) -> None:
        """Writes CMakeLists.txt in the current folder, unless that would lose the user's own."""
        content = os.fsencode(self.customized_cmake_lists or self._text())
        path = Path("CMakeLists.txt").resolve()
        old = path.read_bytes() if path.exists() else None
        if old and old != content and not old.startswith(_HEADING.encode()):
            raise FileExistsError(f"{path} may hold your own work. Move or remove it.")
        _files.write(path, content)
