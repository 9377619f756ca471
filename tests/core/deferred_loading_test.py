"""What `import torch` leaves for later, and that programs cannot tell."""

import shutil
from pathlib import Path

import pytest
import torch
from support import build_op, plugin_source, run_python, run_script

import cardless

PACKAGE = Path(cardless.__file__).parent
OPENED = """
        import sys, torch, cardless
        def opened():
            with open("/proc/self/maps") as maps:
                files = {line.strip() for line in maps if "/cardless/plugins/" in line}
            return sorted({file.rpartition("/")[2] for file in files})
"""


@pytest.mark.parametrize("vendor", ["ascend", "musa"])
def test_a_plugin_is_opened_only_when_its_operator_is_called(vendor):
    source = f"""{OPENED}
        (torch.ones(2) + 1).exp()
        x = torch.ones(2).to(torch.accelerator.current_accelerator())
        print(opened(), len(cardless._C.served_forms()) > 500)
        x.exp_()
        print(opened(), cardless.stats()["fallback"])
    """
    assert run_script(source, CARDLESS_VENDOR=vendor) == "[] True\n['exp.so'] {}"


@pytest.mark.parametrize(("vendor", "package"), [("ascend", "torch_npu"), ("musa", "torch_musa")])
def test_the_rules_and_the_twins_wait_for_their_first_use(vendor, package):
    source = f"""
        import sys, torch
        def show():
            print("cardless._checks.judge" in sys.modules, "{package}._rules.table" in sys.modules)
        show()
        print(any("cardless_traced" in name for name in torch._C._dispatch_get_all_op_names()))
        torch.ones(2).to(torch.accelerator.current_accelerator()).exp()
        show()
    """
    assert run_script(source, CARDLESS_VENDOR=vendor) == "False False\nFalse\nTrue True"


def test_the_vendors_operators_have_schemas_and_shapes_before_the_device_starts():
    source = f"""{OPENED}
        from torch_npu import npu_swiglu
        print(npu_swiglu.default._schema.arguments[1].name, opened())
        print(list(npu_swiglu(torch.empty(3, 8, device="meta")).shape), opened())
        print(torch.npu.is_initialized())
    """
    assert run_script(source) == "dim []\n[3, 4] ['npu_swiglu.so']\nFalse"


def test_a_users_kernel_from_before_the_first_use_wins_until_it_is_removed():
    source = f"""{OPENED}
        library = torch.library.Library("aten", "IMPL")
        library.impl("exp", lambda x: x.clone(), "PrivateUse1")
        x = torch.zeros(1).npu()
        print(x.exp().item(), opened())
        library._destroy()
        print(x.exp().item(), opened())
    """
    assert run_script(source) == "0.0 []\n1.0 ['exp.so']"


def test_opening_a_built_in_plugin_leaves_the_replacement_of_one_of_its_overloads(tmp_path):
    unary = plugin_source("aten::eq.Tensor", "x - y")
    binary = unary.replace("Pointwise<1>", "Pointwise<2>").replace("auto x", "auto x, auto y")
    build_op(tmp_path / "m.cc", tmp_path / "m.so", binary)
    source = f"""{OPENED}
        x = torch.tensor([3.0]).npu()
        print(torch.ops.aten.eq.Tensor(x, x).item(), opened())
        print(torch.ops.aten.eq.Scalar(x, 3).item(), opened())
        print(torch.ops.aten.eq.Tensor(x, x).item())
    """
    assert run_script(source, CARDLESS_PLUGIN_PATH=str(tmp_path)) == "0.0 []\nTrue ['eq.so']\n0.0"


def test_threads_may_race_to_the_first_use():
    source = """
        import threading, torch
        x = torch.rand(4, 4) + 1
        calls = [torch.exp, torch.log, torch.sqrt, torch.sum, lambda t: t.to_sparse().sin()]
        barrier, passed = threading.Barrier(8), []
        def work():
            for call in calls:
                barrier.wait(60)
                torch.testing.assert_close(call(x.npu()).cpu(), call(x))
            passed.append(True)
        threads = [threading.Thread(target=work) for _ in range(barrier.parties)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        print(len(passed))
    """
    assert run_script(source) == "8"


def test_a_child_that_is_forked_before_the_first_use_loads_for_itself():
    source = f"""{OPENED}
        import os
        if os.fork() == 0:
            print(torch.zeros(1).npu().exp().item(), opened(), flush=True)
            os._exit(0)
        print(os.wait()[1], opened())
    """
    assert run_script(source) == "1.0 ['exp.so']\n0 []"


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="This PyTorch has no TorchScript")
def test_saved_programs_that_name_a_twin_load_in_a_new_process(tmp_path):
    inputs = """
        import torch, torch_npu
        def inputs():
            return torch.zeros(3, 2).npu(), torch.tensor([[1]]).npu(), torch.ones(1, 2).npu()
    """
    save = f"""{inputs}
        class Model(torch.nn.Module):
            def forward(self, cache, places, rows):
                return torch_npu.npu_scatter_nd_update_(cache.clone(), places, rows).sum()
        program = torch.export.export(Model(), inputs()).run_decompositions()
        assert "cardless_traced" in str(program.graph)
        torch.export.save(program, "{tmp_path}/exported.pt2")
        def model(cache, places, rows):
            torch.ops.cardless_traced.npu_npu_scatter_nd_update_(cache, places, rows)
            return cache.sum()
        traced = torch.jit.trace(model, inputs())
        assert "cardless_traced" in str(traced.graph)
        traced.save("{tmp_path}/traced.pt")
    """
    run_script(save)
    for load in (
        f"torch.export.load('{tmp_path}/exported.pt2').module()",
        f"torch.jit.load('{tmp_path}/traced.pt')",
        f"torch.jit.load(open('{tmp_path}/traced.pt', 'rb'))",
    ):
        assert run_script(f"{inputs}\n        print({load}(*inputs()).item())") == "2.0"


def test_a_built_in_file_that_has_changed_since_the_import_raises_at_its_call(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "cardless", copy_function=shutil.copyfile)
    # A wheel keeps its bundled libraries beside the package.
    (tmp_path / "cardless.libs").symlink_to(PACKAGE.with_name("cardless.libs"))
    for folder in (tmp_path / "cardless/plugins").glob("**"):
        folder.chmod(0o755)
    source = """if True:
        import os, pathlib, torch
        file = {each.stem: each for each in pathlib.Path("cardless/plugins/aten").glob("*/*.so")}
        os.replace(file["mul"], file["exp"])
        x = torch.ones(1).npu()
        for call in (lambda: x.exp(), lambda: x * x):
            try:
                call()
            except RuntimeError as error:
                print(error)
        print((x + x).item())
    """
    result = run_python("-c", source, cwd=tmp_path)
    replaced, removed, total = result.stdout.splitlines()
    assert "exp.so: it is not the file that the index describes" in replaced
    assert "mul.so: No such file" in removed
    assert total == "2.0"
