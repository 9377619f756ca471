"""Converts the source of a CUDA script into that of a MUSA script.

libcst only finds the imports, and the edits are made to the original text. Printing libcst's tree
instead would drop form feeds, some spaces and some comments.
"""

import ast
import io
import itertools
import re
import warnings
from collections.abc import Iterator

import libcst as cst
import libcst.matchers as m
from libcst.helpers import get_full_name_for_node_or_raise as dotted_name
from libcst.metadata import CodePosition, MetadataWrapper, PositionProvider

# In this order, no replacement creates a word that a second run would replace.
_WORDS = {"CUDA": "MUSA", "cuda": "musa", "NCCL": "MCCL", "nccl": "mccl", "nvcc": "mcc"}
_DEVICE_MODULES = ("torch.cuda", "torch.musa")
# Escapes are kept whole, since "\nccl" is a line feed followed by "ccl".
_ESCAPE = re.compile(r"(\\(?:[\\n]|x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}))")
# These are the converted forms of names for which torch_musa has no counterpart.
_ABSENT = re.compile(
    rb"torch\.backends\.musa|torch[._]musa\.(?:comm|nvtx|streams)\b"
    rb"|cpp_extension\.MUSAExtension|(?<=musa_extension import )[^\n]*?(CppExtension)"
)

_DOCSTRING = m.Expr(m.SimpleString() | m.ConcatenatedString())
_FUTURE = m.ImportFrom(module=m.Name("__future__"))
_VENDOR_IMPORT = m.Import(
    [m.ZeroOrMore(), m.ImportAlias(m.Name("torch_musa"), None), m.ZeroOrMore()]
)


class SourceError(Exception):
    """The source cannot be converted without loss."""


def respell(text: str) -> str:
    pieces = _ESCAPE.split(text)
    for old, new in _WORDS.items():
        pieces[::2] = [piece.replace(old, new) for piece in pieces[::2]]
    return "".join(pieces)


def merged_words(source: bytes) -> list[str]:
    """Returns the words whose MUSA spelling the source already has, so that the two merge."""
    words = {word.decode() for word in set(re.findall(rb"\w+", source))}
    return sorted(word for word in words if word != respell(word) and respell(word) in words)


def absent_names(converted: bytes) -> list[str]:
    """Returns the converted names that torch_musa lacks, on a real card too."""
    return sorted({(found[1] or found[0]).decode() for found in _ABSENT.finditer(converted)})


class _Imports(cst.CSTVisitor):
    """Finds the module names that change by more than their spelling."""

    def __init__(self, module: cst.Module) -> None:
        self.renamed: dict[cst.CSTNode, str] = {}
        self._binds_torch = any(
            alias.evaluated_name.partition(".")[0] == "torch"
            and not (alias.asname or self._device_module(alias.name))
            for line in module.body
            if isinstance(line, cst.SimpleStatementLine)
            for statement in line.body
            if isinstance(statement, cst.Import)
            for alias in statement.names
        )
        module.visit(self)

    @staticmethod
    def _device_module(name: cst.BaseExpression) -> cst.Attribute | None:
        while isinstance(name, cst.Attribute):
            if dotted_name(name) in _DEVICE_MODULES:
                return name
            name = name.value
        return None

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.Import):
            for alias in node.names:
                if device := self._device_module(alias.name):
                    # `import torch.cuda` also binds the name `torch`.
                    loses_torch = not (alias.asname or self._binds_torch)
                    self.renamed[device] = "torch, " * loses_torch + "torch_musa"
        elif isinstance(node, cst.ImportFrom) and node.module and not node.relative:
            if dotted_name(node.module) == "torch.utils.cpp_extension":
                self.renamed[node.module] = "torch_musa.utils.musa_extension"
            elif device := self._device_module(node.module):
                self.renamed[device] = "torch_musa"
        return not isinstance(node, cst.BaseSmallStatement | cst.BaseExpression)


def _first_statement(module: cst.Module) -> cst.CSTNode | None:
    """Returns the first statement after the docstring and any `__future__` imports."""
    statements = itertools.chain.from_iterable(
        line.body if isinstance(line, cst.SimpleStatementLine) else [line] for line in module.body
    )
    return next((s for s in statements if not m.matches(s, _DOCSTRING | _FUTURE)), None)


def _edits(
    module: cst.Module, text: str, converts: bool, launches: bool
) -> Iterator[tuple[int, int, str]]:
    """Yields the start, the end and the replacement of each edit to `text`."""
    renamed = _Imports(module).renamed if converts else {}
    first = _first_statement(module)
    if first and launches:
        # The first statement may be about to become `import torch_musa`.
        names = (
            {a.name for a in first.names if not a.asname} if isinstance(first, cst.Import) else ()
        )
        launches = not (m.matches(first, _VENDOR_IMPORT) or renamed.keys() & names)
    if not (renamed or launches):
        return

    places = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
    lines = io.StringIO(text, newline="").readlines()
    starts = [0, *itertools.accumulate(map(len, lines))]

    def offset(place: CodePosition) -> int:
        return starts[place.line - 1] + place.column

    for node, name in renamed.items():
        old, place = module.code_for_node(node), places[node].start
        # libcst counts columns without the blanks that it drops.
        start = text.index(old, offset(place))
        yield start, start + len(old), name

    if launches:
        statement, newline = "import torch_musa", module.default_newline
        if first is None:
            is_ended = not text or text.endswith(("\n", "\r"))
            yield len(text), len(text), newline * (not is_ended) + statement + newline
        else:
            place = places[(getattr(first, "decorators", None) or [first])[0]].start
            yield offset(place), offset(place), statement + ("; " if place.column else newline)


def _check_syntax(source: bytes) -> None:
    """Checks the syntax with Python's parser, which refuses nesting that would crash libcst's."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ast.parse(source)


def convert(source: bytes, *, converts: bool = True, launches: bool = False) -> bytes:
    """Returns the new source. `converts` respells it, and `launches` adds `import torch_musa`."""
    try:
        _check_syntax(source)
        if not (
            launches or re.search("|".join([*_WORDS, "musa", "cpp_extension"]).encode(), source)
        ):
            return source
        module = cst.parse_module(source)
        text = source.decode(module.encoding)
        if text.encode(module.encoding) != source:
            raise SourceError(f"writing it as {module.encoding} again would change other bytes")
        for start, end, new in sorted(_edits(module, text, converts, launches), reverse=True):
            text = text[:start] + new + text[end:]
        return (respell(text) if converts else text).encode(module.encoding)
    except SyntaxError as error:
        where = f" at line {error.lineno}" if error.lineno else ""
        raise SourceError(f"it does not parse{where}: {error.msg}") from error
    except (ValueError, RecursionError, MemoryError, cst.ParserSyntaxError) as error:
        raise SourceError(f"it does not parse: {error}") from error
