"""Every change that cardless makes to a name of PyTorch is in the list of `cardless info`."""

import contextlib
import importlib
import json
import pkgutil
import sys
import types
from pathlib import Path

import _cardless_site
import pytest
import torch
from support import run_cardless, run_python

from cardless._torch import patches

MISSING = object()


def namespaces():
    """Returns PyTorch's loaded modules, and the classes of PyTorch's that they hold."""
    found = {}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "torch" and isinstance(module, types.ModuleType):
            found[id(module)] = name, module
            for key, value in list(vars(module).items()):
                if issubclass(type(value), type) and str(value.__module__).startswith("torch"):
                    found.setdefault(id(value), (f"{name}.{key}", value))
    return list(found.values())


def contents(owner):
    return {**vars(owner), "__class__": type(owner)}


def changed_names(load):
    """Calls `load`, and returns the names that it has changed, as (label, owner, name)."""
    before = [(label, owner, contents(owner)) for label, owner in namespaces()]
    load()
    changed = []
    for label, owner, old in before:
        new = contents(owner)
        for name in old.keys() | new.keys():
            value = new.get(name, MISSING)
            is_submodule = name not in old and sys.modules.get(f"{label}.{name}") is value
            is_bookkeeping = name in ("__annotations__", "__slotnames__", "__warningregistry__")
            is_operator_cache = name not in old and label == "torch.ops"
            is_exempt = is_submodule or is_bookkeeping or is_operator_cache
            if old.get(name, MISSING) is not value and not is_exempt:
                changed.append((label, owner, name))
    return changed


def watch_registration_api():
    """Returns a set that collects the names which PyTorch itself sets for a new backend."""
    places = set()

    def watch(owner, name):
        original = getattr(owner, name)

        def watched(*args, **kwargs):
            changed = changed_names(lambda: original(*args, **kwargs))
            places.update((id(owner), name) for _, owner, name in changed)

        setattr(owner, name, watched)

    watch(torch.utils.backend_registration, "rename_privateuse1_backend")
    watch(torch.utils.backend_registration, "generate_methods_for_privateuse1_backend")
    watch(torch, "_register_device_module")
    watch(torch.distributed.Backend, "register_backend")
    return places


def print_unlisted_changes(modules, statement):
    """Runs in a process in which `import torch` has not loaded the vendor."""
    for name in modules:
        if name.startswith("torch."):
            with contextlib.suppress(ImportError):  # Some are classes, or are made by the vendor.
                importlib.import_module(name)

    def load():
        importlib.import_module(_cardless_site.PACKAGES[_cardless_site.vendor()])
        torch.get_device_module().init()
        exec(statement)

    listed = watch_registration_api()
    changed = changed_names(load)
    places = (patch.target.rpartition(".") for patch in patches.recorded())
    for owner, _, name in places:
        with contextlib.suppress(AttributeError):  # Some are for modules of later releases.
            listed.add((id(pkgutil.resolve_name(owner)), name))
    assert len(changed) > 10
    print(
        json.dumps(
            sorted(
                f"{label}.{name}"
                for label, owner, name in changed
                if (id(owner), name) not in listed
            )
        )
    )


def unlisted_changes(vendor, statement=""):
    # A module can be compared only if it is loaded first, so one process finds out which are used.
    source = f"""import sys, torch
from cardless._torch import patches
{statement}
print(*sys.modules)
print(*(patch.target.rsplit(".", n)[0] for patch in patches.recorded() for n in (1, 2)))"""
    modules = run_python("-c", source, CARDLESS_VENDOR=vendor).stdout
    result = run_python(
        __file__,
        statement,
        stdin=modules,
        CARDLESS_VENDOR=vendor,
        TORCH_DEVICE_BACKEND_AUTOLOAD="0",
        PYTHONPATH=str(Path(__file__).parents[1]),
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("vendor", _cardless_site.PACKAGES)
def test_loading_a_vendor_changes_only_listed_names(vendor):
    assert unlisted_changes(vendor) == []


def test_transfer_to_npu_changes_only_listed_names():
    # The assignment shows that an unlisted change would be found.
    statement = "from torch_npu.contrib import transfer_to_npu; torch.nn.Linear.forward = None"
    assert unlisted_changes("ascend", statement) == ["torch.nn.modules.linear.Linear.forward"]


def test_info_lists_each_patch_with_its_reason():
    output = " ".join(run_cardless("info").stdout.split())
    assert "torch.nn.modules.module.Module.to," in output
    for patch in patches.recorded():
        assert patch.target in output
        assert patch.why in output


@pytest.fixture
def module(monkeypatch):
    """A module to patch. The patches of a test do not stay in the list."""
    monkeypatch.setattr(patches, "_recorded", {})
    made = types.ModuleType("patched_by_test")
    made.value = 1
    monkeypatch.setitem(sys.modules, made.__name__, made)
    return made


def test_a_missing_target_is_named_with_the_reason(module):
    message = "patch patched_by_test.absent, but .* The reason"
    for attempt in (
        lambda: patches.patch(module, "absent", 2, "Why."),
        lambda: patches.wrap(module, "absent", str, "Why."),
        lambda: patches.table(module, "absent", "Why."),
        lambda: patches.wrap_on_import("patched_by_test", "absent", str, "Why."),
    ):
        with pytest.raises(AttributeError, match=message):
            attempt()
    assert not hasattr(module, "absent")


def test_a_temporary_patch_is_undone_after_an_error(module):
    patch = patches.declare("patched_by_test.value", "Why.")
    with contextlib.suppress(KeyError), patch.temporarily(lambda value: value + 1):
        seen = module.value
        raise KeyError
    assert (seen, module.value, patches.recorded()) == (2, 1, [patch])


if __name__ == "__main__":
    print_unlisted_changes(sys.stdin.read().split(), sys.argv[1])
