"""Models with the vendor's operators are exported to ONNX."""

import io

import onnx
import onnxruntime
import pytest
import torch

import torch_npu
import torch_npu.onnx
from cardless._checks import tables
from cardless._torch import internals


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def export(function, *inputs):
    file = io.BytesIO()
    torch.onnx.export(Model(function), tuple(x.npu() for x in inputs), file, dynamo=False)
    return file.getvalue()


def pair(attribute):
    return attribute.name, onnx.helper.get_attribute_value(attribute)


def test_the_table_names_only_what_the_schemas_have():
    for line in tables.lines(torch_npu.onnx.__file__, "nodes.txt"):
        name, _, *notes = line.split()
        arguments = {each.name for each in internals.get_schema(f"npu::{name}", "").arguments}
        assert {note.lstrip("-").partition("=")[0] for note in notes} <= arguments, name


def test_fused_operators_become_the_vendors_nodes():
    def model(x, gamma):
        normal = torch_npu.npu_rms_norm(x, gamma, 0.5)[0]
        part = torch_npu.npu_slice(torch_npu.npu_gelu(normal, approximate="tanh"), [0, 0], [2, 8])
        return torch_npu.npu_dynamic_quant(part)

    graph = onnx.load_from_string(
        export(model, torch.ones(4, 8).half(), torch.ones(8).half())
    ).graph
    found = [
        (node.op_type, len(node.input), len(node.output), *map(pair, node.attribute))
        for node in graph.node
        if node.domain == "npu"
    ]
    assert found == [
        ("NPURmsNorm", 2, 2, ("epsilon", 0.5)),
        ("NPUGeluV2", 1, 1, ("approximate", b"tanh")),
        ("NPUSlice", 1, 1, ("offsetss", [0, 0]), ("sizes", [2, 8])),
        ("NPUDynamicQuant", 3, 2, ("dst_type", 2)),
    ]


def test_an_argument_that_the_node_lacks_is_refused():
    def rotate(x, rotation):
        return torch_npu.npu_rotary_mul(x, x, x, rotate=rotation)

    with pytest.raises(RuntimeError, match="`rotate` of npu::npu_rotary_mul"):
        export(rotate, torch.ones(1, 2, 1, 128).bfloat16(), torch.eye(128).bfloat16())


def test_composed_operators_run_in_onnx_runtime():
    def model(x, weight):
        y = torch_npu.npu_conv2d(x, weight, None, [1, 1], [1, 1], [1, 1], 1)
        y = torch_npu.npu_pad(torch_npu.npu_silu(y)[0, 0], [1, 0, 0, 2])
        return torch_npu.npu_max(torch_npu.npu_transpose(y, [1, 0]), dim=1)[0]

    inputs = torch.randn(1, 2, 4, 5), torch.randn(3, 2, 3, 3)
    session = onnxruntime.InferenceSession(export(model, *inputs))
    feed = {each.name: x.numpy() for each, x in zip(session.get_inputs(), inputs, strict=True)}
    actual = torch.from_numpy(session.run(None, feed)[0])
    torch.testing.assert_close(actual, model(*(x.npu() for x in inputs)).cpu())
