"""The release of torch_npu that is imitated. It follows the installed PyTorch."""

from _cardless_ascend import releases as _releases

__version__ = _releases.reported_version()
git_version = _releases.imitated().commit
