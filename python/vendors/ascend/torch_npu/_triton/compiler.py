"""The compiler for triton-ascend. It runs the vendor's real compiler, for its verdict alone.

The wheel has that compiler up to its last step, which needs `bisheng` from CANN. A kernel that gets
as far as that step has passed all the planning of the card's buffers.
"""

import os
import re
import signal
import subprocess
import tempfile
import warnings
from typing import Any

from _cardless_ascend import releases
from triton.backends.ascend import compiler, utils
from triton.compiler.errors import MLIRCompilationError

from cardless import _C
from cardless._checks import rules
from cardless._torch import patches
from cardless._triton import backend, ir, tuning

__all__ = ["Compiler", "MLIRCompilationError", "stand_in_for_toolkit"]

# The vendor's errors call its stages by these names.
_STAGE_NAMES = {"ttadapter": "ConvertTritonIRToLinalgIR", "npubin": "ConvertLinalgIRToBinary"}
# The kind, the stage and the text of a verdict. Triton's cache keeps it with the kernel.
Verdict = tuple[str, str, str]


def _judge_failure(stage: str, error: Exception) -> Verdict:
    if isinstance(error, RuntimeError):  # One of the passes that run in this process has failed.
        return "refused", stage, str(error)
    if not isinstance(error, subprocess.CalledProcessError):
        return "unknown", stage, repr(error)
    # The temporary folder differs each time, and would make each finding a new one.
    text = re.sub(r'[^\s"]*/(kernel\.\w+)', r"\1", error.stderr.decode(errors="replace")).strip()
    if "Cannot find bisheng" in text:
        return "accepted", stage, ""
    text = re.sub(r"(?im)^\[\w+\].*bisheng\b.*\n", "", text)  # The card's machine has that.
    # The host may kill the compiler or be unable to load it, which says nothing of the kernel.
    has_run = error.returncode != -signal.SIGKILL and re.search(r"\berror:|Stack dump", text)
    return "refused" if has_run else "unknown", stage, text or str(error)


def _run_stages(stages: dict[str, Any], module: Any, metadata: dict[str, Any]) -> Verdict:
    module = ir.copied(module)
    for name, stage in stages.items():
        try:
            module = stage(module, metadata)
        except Exception as error:
            return _judge_failure(_STAGE_NAMES.get(name, "MLIRCompile"), error)
    return "accepted", "", ""


def _ask_vendor(stages: dict[str, Any], module: Any, metadata: dict[str, Any]) -> Verdict:
    kind, stage, text = _run_stages(stages, module, metadata)
    if kind != "refused" or stage == _STAGE_NAMES["npubin"]:
        return kind, stage, text
    # A pass in this process only prints why it failed. It is run again to keep that for the cache.
    with tempfile.TemporaryFile() as printed, open(os.dup(2), "wb") as standard_error:
        os.dup2(printed.fileno(), 2)
        try:
            _run_stages(stages, module, metadata)
        finally:
            os.dup2(standard_error.fileno(), 2)
        printed.seek(0)
        reasons = re.findall(r".*\berror: .{,400}", printed.read().decode(errors="replace"))
    return kind, stage, "\n".join([*reasons[:3], text])


def _apply(verdict: Verdict, kernel: str) -> None:
    kind, stage, text = verdict
    if kind == "unknown":
        warnings.warn(
            f"The vendor's compiler could not run, so cardless cannot tell whether the card would "
            f"take the Triton kernel {kernel}: {text}",
            stacklevel=1,
        )
    if kind != "refused":
        return
    if tuning.is_probing.get():
        raise MLIRCompilationError(stage, text)
    try:
        rules.report("triton-compiler", f"triton::{kernel}", phrase=text)
    except RuntimeError as error:
        raise MLIRCompilationError(stage, f"{error}\n") from None


class Compiler(compiler.AscendBackend):  # type: ignore[misc]
    # These let the vendor merge programs and reuse binaries, which changes no result.
    compile_bundle = get_jit_reuse_handler = None

    def hash(self) -> str:
        return f"{super().hash()}-{backend.COMPILER_HASH}-{_C.settings().rules == 'off'}"

    def parse_options(self, options: dict[str, Any]) -> Any:
        if "block_batching_factor" in options:
            options["block_batching_factor"] = 1
        return super().parse_options(options)

    def add_stages(self, stages: dict[str, Any], options: Any, language: Any) -> None:
        vendors: dict[str, Any] = {}
        super().add_stages(vendors, options, language)

        def judge_and_finish(module: Any, metadata: dict[str, Any]) -> bytes:
            metadata.update(tensor_kinds=[], verdict=("accepted", "", ""))
            if _C.settings().rules != "off":
                metadata["verdict"] = _ask_vendor(vendors, module, metadata)
            return backend.finish(module, metadata)

        stages["ttir"] = lambda module, metadata: ir.inlined(module)
        stages[self.binary_ext] = judge_and_finish

    def pack_metadata(self, metadata: Any) -> Any:
        """Triton calls this at the end of each compilation, also of one that was in its cache."""
        _apply(metadata.verdict, metadata.name)
        return super().pack_metadata(metadata)


def stand_in_for_toolkit() -> None:
    why = "triton-ascend would read the version of CANN from an installed toolkit."
    version = releases.imitated().cann
    patches.patch(
        utils, "get_cann_version", lambda: utils._read_cann_version(f"version={version}"), why
    )
    patches.patch(compiler, "get_cann_version_file_hash", lambda: version, why)
