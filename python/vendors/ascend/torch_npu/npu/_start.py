"""Checks the toolkit's own settings, and refuses those that a card would refuse at its start."""

import json
import os
import warnings
from pathlib import Path

from cardless._api import devices


def _check_init_mode() -> None:
    if (mode := os.environ.get("ACL_OP_INIT_MODE", "").strip()) not in ("", "0", "1", "2"):
        warnings.warn(f"Get env ACL_OP_INIT_MODE not in [0, 1, 2]: {mode!r}.", stacklevel=1)


def _check_init_config() -> None:
    if not (path := os.environ.get("TORCH_ACL_INIT_CONFIG_PATH")):
        return
    try:
        config = json.loads(Path(path).read_bytes())
    except OSError as error:
        message = f"TORCH_ACL_INIT_CONFIG_PATH {path} is invalid: {error.strerror}."
        raise RuntimeError(message) from None
    except ValueError as error:
        raise RuntimeError(f"Failed to parse user acl json {path}: {error}.") from None
    default = config.get("defaultDevice") if isinstance(config, dict) else None
    needed = 'The toolkit requires "defaultDevice": {"default_device": "0"}.'
    if not isinstance(default, dict):
        raise RuntimeError(f"User acl json {path} lacks 'defaultDevice'. {needed}")
    if default.get("default_device") != "0":
        raise RuntimeError(f"User acl json {path} has 'defaultDevice' {default}. {needed}")


def check_at_start() -> None:
    devices.start_checks += [_check_init_config, _check_init_mode]
