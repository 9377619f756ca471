"""Importing this lets `torch.onnx.export(..., dynamo=False)` export the vendor's operators."""

from torch_npu.onnx import _composed, _nodes

_nodes.register()
_composed.install()
