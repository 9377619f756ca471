"""Has `triton.autotune` take the first configuration that the card can compile.

The host's timings say nothing about the card's. They would also make a test slow, and its rounding
would change from one run to the next.
"""

import contextvars
import functools
from collections.abc import Callable
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources

from cardless._torch import patches

WHY = "Autotuning on the host would be slow, and would make results depend on timing."

# While this is set, a compiler's refusal only rules out a configuration, and is no finding.
is_probing = contextvars.ContextVar("is_probing", default=False)


def install(*refusals: type[Exception]) -> None:
    """`refusals` are the vendor's own errors for a configuration that its card cannot run."""

    def compiles(tuner: Any, config: Any, options: dict[str, Any]) -> bool:
        options = {**options, **config.all_kwargs(), "warmup": True}
        token = is_probing.set(True)
        try:
            if config.pre_hook is not None:
                config.pre_hook({**tuner.nargs, **options})
            tuner.fn.run(*tuner.nargs.values(), **{"grid": None, **options})
        except (CompileTimeAssertionFailure, OutOfResources, *refusals):
            return False
        finally:
            is_probing.reset(token)
        return True

    def choosing(prune: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
        @functools.wraps(prune)
        def prune_to_one(tuner: Any, options: dict[str, Any]) -> list[Any]:
            configs = prune(tuner, options)
            usable = (config for config in configs if compiles(tuner, config, options))
            # If none compiles, the launch of the first reports why. The choice is listed twice,
            # since a tuner that has only one configuration left skips `reset_to_zero`.
            return configs if len(configs) < 2 else [next(usable, configs[0])] * 2

        return prune_to_one

    patches.wrap(Autotuner, "prune_configs", choosing, WHY)
    patches.patch(Autotuner, "_bench", lambda *arguments, **options: [0.0, 0.0, 0.0], WHY)
