"""C++ extensions: PyTorch builds their host code, and device code is refused."""

import dataclasses
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from torch.utils import cpp_extension

PathLike = str | os.PathLike[str]

_DEVICE_SUFFIXES = {".asc", ".cce", ".cu", ".cuh", ".mu", ".muh"}
# Ascend C kernels are .cpp files, so the suffix is not enough. These words mark a kernel, or the
# launch of one.
_DEVICE_CODE = re.compile(
    r"\b(__aicore__|__global__|kernel_operator\.h|ACLRT_LAUNCH_KERNEL|EXEC_NPU_CMD\w*"
    r"|EXEC_KERNEL_CMD|OpCommand)\b|<<<"
)
_COMMENT_OR_LITERAL = re.compile(
    r"(?P<include>#\s*include\s*\"[^\"\n]*\")|//[^\n]*|/\*.*?\*/"
    r"|R\"(?P<end>\w*)\(.*?\)(?P=end)\"|\"(?:\\.|[^\"\\\n])*\"|'\\?.'",
    re.DOTALL,
)


def refuse(what: str) -> NoReturn:
    raise NotImplementedError(
        f"{what}, but cardless builds only an extension's host C++. Write the kernel as a "
        "plugin instead: `cardless new-op SCHEMA` starts one, and docs/plugins.md tells more."
    )


def check_text(text: str, origin: PathLike) -> None:
    """Raises if `text` has device code.

    Code under an `#if` may never be compiled, so it is left to the compiler.
    """
    code = _COMMENT_OR_LITERAL.sub(lambda m: m["include"] or "\n" * m[0].count("\n"), text)
    depth = 0
    for number, line in enumerate(code.split("\n"), 1):
        if directive := re.search(r"#\s*(if|endif)", line):
            depth += 1 if directive[1] == "if" else -1
        elif depth == 0 and (sign := _DEVICE_CODE.search(line)):
            refuse(f"{origin}:{number} has device code ({sign[0]})")


def check_sources(sources: Iterable[PathLike]) -> None:
    for source in map(Path, sources):
        if source.suffix in _DEVICE_SUFFIXES:
            refuse(f"{source} is device source")
        # A source that does not exist yet may be generated during the build.
        if source.is_file():
            check_text(source.read_text("utf-8", errors="replace"), source)


@dataclasses.dataclass(frozen=True)
class Toolkit:
    """The headers and libraries that a vendor's package adds to PyTorch's own build."""

    include_dirs: list[str]
    # The headers implement these vendor libraries inline, so they are dropped from the link.
    libraries: list[str]

    def link_flags(self, flags: Iterable[str] | None) -> list[str]:
        absent = {f"-l{name}" for name in self.libraries}
        return [flag for flag in flags or [] if flag.strip() not in absent]

    def extension(self, name: str, sources: list[str], *args: Any, **kwargs: Any) -> Any:
        """Returns a `setuptools.Extension` for the host code in `sources`."""
        # The lists are copied because PyTorch appends to them.
        for key in ["include_dirs", "library_dirs", "libraries"]:
            kwargs[key] = list(kwargs.get(key) or [])
        extension = cpp_extension.CppExtension(name, sources, *args, **kwargs)
        check_sources(extension.sources)
        # Our headers go first, or those of a real toolkit could hide them.
        extension.include_dirs = [*self.include_dirs, *extension.include_dirs]
        extension.libraries = [name for name in extension.libraries if name not in self.libraries]
        extension.extra_link_args = self.link_flags(extension.extra_link_args)
        return extension
