"""The backends that `torch.compile` finds by name."""

from typing import Any

import npugraph_ex as _npugraph_ex
import torchair


def npu(*arguments: Any, **options: Any) -> Any:
    return torchair.get_npu_backend()(*arguments, **options)


def npugraph_ex(*arguments: Any, **options: Any) -> Any:
    return _npugraph_ex.get_npu_backend()(*arguments, **options)
