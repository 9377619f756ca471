from typing import Any


def fast_gelu_pass(jit_mod: Any) -> None:
    """Replaces each exact GELU by the vendor's approximation, which changes the results."""
    graph = jit_mod.graph
    for node in graph.findAllNodes("aten::gelu"):
        x, approximate = node.inputs()
        if approximate.toIValue() == "none":
            fast = graph.create("npu::fast_gelu", [x]).insertAfter(node)
            node.output().replaceAllUsesWith(fast.output().setType(node.output().type()))
            node.destroy()
