"""The debugging tools under the vendor's names, and its log of operators."""

import pytest
from support import build_op, plugin_source, run_python, run_script

PROGRAM = """
import torch
torch.ones(1) + 1
x = torch.tensor([-2.0, 1.0, 4.0]).musa().requires_grad_()
x.sqrt().sum().backward()
"""


def test_compare_tool_points_to_a_faulty_plugin(tmp_path):
    build_op(tmp_path / "relu.cc", tmp_path / "relu.so", plugin_source("aten::relu", "x"))
    source = """
        import torch
        from torch_musa.utils.compare_tool import CompareWithCPU, open_module_tracker
        net = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.ReLU())
        open_module_tracker(net)
        with CompareWithCPU():
            net(torch.tensor([0.0, -99.0]).musa())
    """
    text = run_script(source, CARDLESS_PLUGIN_PATH=str(tmp_path))
    assert text.count("[ERROR]") == 1
    assert "[ERROR] Sequential/ReLU/torch.ops.aten.relu(forward) fails" in text
    assert "Element at index (1,) is not close:-1.0(musa:0) vs 0.0(cpu)" in text


def logged(folder, switch="on", **options):
    variables = {f"TORCH_MUSA_OP_DEBUG_{name}": value for name, value in options.items()}
    return run_python("-c", PROGRAM, cwd=folder, TORCH_MUSA_OP_DEBUG=switch, **variables)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_log_is_off_unless_asked_for():
    source = "import sys, torch_musa; print('cardless.debug' in sys.modules)"
    assert run_script(source, TORCH_MUSA_OP_DEBUG=" OFF") == "False"


def test_the_log_lists_the_devices_calls_in_a_new_folder(tmp_path):
    (tmp_path / "DEBUG_DIR").mkdir()
    result = logged(tmp_path, BLACK_LIST="Copy,detach")
    assert (result.returncode, result.stderr) == (0, "")
    folder = tmp_path / "DEBUG_DIR_1"
    assert names(folder)[:2] == ["0001_sqrt", "0002_sum"]
    assert any(name.endswith("_div") for name in names(folder))  # From the backward pass.
    assert names(folder / "0001_sqrt") == ["log.txt"]
    tensor = "   Tensor size : 3 shape : [3] strides : [1] dtype : Float device : musa:0\n"
    full = (folder / "full_log.txt").read_text()
    assert full.startswith(f"1:  Operator : sqrt\n{tensor * 2}2:  Operator : sum\n")


@pytest.mark.parametrize(("level", "data"), [("2", None), ("3", 2), ("4", 3), ("5", 2), ("6", 3)])
def test_levels(tmp_path, level, data):
    result = logged(tmp_path, LEVEL=level, LENGTH="2", LIST="SQRT", DIR="a/b")
    assert result.returncode == 0, result.stderr
    folder = tmp_path / "a" / "b"
    assert names(folder) == ["0001_sqrt", "full_log.txt"]
    signature = (
        "Max, Min & Avg Value : 4 , -2 , 1\nValue Nearest Zero : 1 : -2\n"
        "Sum, AbsSum, STD : 3 , 7 , 2.44949\n"
    )
    assert (signature in (folder / "0001_sqrt" / "log.txt").read_text()) == (level in "256")
    assert ("[Warning] NaN detected" in (folder / "full_log.txt").read_text()) == (level in "256")
    output = folder / "0001_sqrt" / "output_tensor_2"
    written = output.read_text().split() if output.exists() else None
    assert written == (data and ["nan", "1.0", "2.0"][:data])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"LEVEL": "7"}, "TORCH_MUSA_OP_DEBUG_LEVEL is '7', but has to be 1 to 6"),
        ({"LIST": "a", "BLACK_LIST": "b"}, "BLACK_LIST, but not both"),
    ],
)
def test_a_bad_setting_is_an_error_at_first_use(tmp_path, options, message):
    errors = logged(tmp_path, **options).stderr
    assert message in errors
    assert 'File "<string>", line 4' in errors
