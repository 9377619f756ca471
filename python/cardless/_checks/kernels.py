"""Which ops a card has a kernel for."""

import functools

import torch

from cardless import _C

# With these cardless serves ops that a card has, where the card uses operators of its own.
_STAND_INS = (
    "_copy_from",
    "_fused_sdp_choice",
    "_scaled_dot_product_fused_attention_overrideable",
    "_thnn_fused_",
)


def _joined(name: str, overload: str) -> str:
    return name if overload in ("", "default") else f"{name}.{overload}"


def _out_form(schema: torch.FunctionSchema) -> torch.FunctionSchema | None:
    def inputs(form: torch.FunctionSchema) -> list[str]:
        return [str(argument.type) for argument in form.arguments if not argument.is_out]

    for form in torch._C._jit_get_schemas_for_operator(schema.name.removesuffix("_")):
        if any(argument.is_out for argument in form.arguments) and inputs(form) == inputs(schema):
            return form
    return None


class Kernels:
    def __init__(self, rows: list[str]) -> None:
        """Each row is an operator of aten, and then its overloads."""
        # Such as "aten::add.Tensor".
        self.overloads = frozenset(
            _joined(f"aten::{op}", each) for op, *names in map(str.split, rows) for each in names
        )
        self.lacking = functools.cache(self._lacking)

    def rule_composites(self) -> None:
        """An op that PyTorch composes, but the card has a kernel for, is judged whole."""
        _C.rule_composites(sorted(self.overloads))

    def _lacking(self, name: str, overload: str) -> str | None:
        """The overload for which the card's PyTorch would find no kernel."""
        whole = _joined(name, overload)

        def has(key: str) -> bool:
            return torch._C._dispatch_has_kernel_for_dispatch_key(whole, key)

        namespace, _, op = name.partition("::")
        if namespace == "card" or whole in self.overloads or op.startswith(_STAND_INS):
            return None
        if has("CompositeExplicitAutograd") or has("CompositeImplicitAutograd"):
            return None
        if has("CompositeExplicitAutogradNonFunctional"):
            # PyTorch allocates, and calls the out form.
            out = _out_form(torch._C._get_schema(name, overload))
            return self.lacking(out.name, out.overload_name) if out else None
        return whole if namespace == "aten" or (has("CPU") and not has("PrivateUse1")) else None
