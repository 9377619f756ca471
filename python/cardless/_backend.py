"""Makes the simulated card a device of PyTorch, under a vendor's name."""

from pathlib import Path
from types import ModuleType

import torch
from torch.utils import backend_registration

from cardless import _C
from cardless._api import distributed, sharing


def lazy_methods() -> list[object]:
    """The methods that a lazy module's parameters have before their shape is known."""
    methods: list[object] = vars(torch.nn.parameter)["UninitializedTensorMixin"]._allowed_methods
    return methods


def register(
    name: str, module: ModuleType, collectives: str, autocast: dict[_C.AutocastPolicy, str]
) -> None:
    """Afterwards `torch.device(name)` is the card and `torch.<name>` is `module`."""
    backend_registration.rename_privateuse1_backend(name)
    _C.register_device()
    _C.load_plugins(sorted(map(str, Path(__file__).parent.glob("plugins/*/*.so"))))
    torch._register_device_module(name, module)
    backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
    lazy_methods().append(vars(torch.Tensor)[name])
    for policy, overloads in autocast.items():
        _C.register_autocast(policy, overloads.split())
    distributed.register_backend(collectives)
    sharing.install()
