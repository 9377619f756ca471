"""Calls a function of the benchmark in a new process, for what a process can measure only once."""

import importlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")


def call(function: Callable[..., Result], *arguments: str, **variables: str) -> Result:
    """The variables are added to the environment. The result has to survive JSON."""
    threads = str(torch.get_num_threads())
    command = [sys.executable, __file__, threads, function.__module__, function.__name__]
    output = subprocess.check_output([*command, *arguments], env=os.environ | variables)
    result: Result = json.loads(output.splitlines()[-1])
    return result


def main(threads: str, module: str, function: str, *arguments: str) -> Any:
    torch.set_num_threads(int(threads))
    return getattr(importlib.import_module(module), function)(*arguments)


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
