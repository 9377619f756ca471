"""Runs a library's program under `cardless run`, with every connection kept on this machine."""

import json
import os
import socket
import subprocess

ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MASTER_ADDR": "127.0.0.1",
    "WANDB_MODE": "disabled",
    # Without these vLLM probes an outside address, and reports its use.
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def start(folder, *arguments, **variables):
    """Starts `cardless run ARGUMENTS`, with its output and its report in `folder`."""
    with open(folder / "log.txt", "w") as log:
        return subprocess.Popen(
            ["cardless", "run", "--json", folder / "report.json", *map(str, arguments)],
            cwd=folder,
            env=os.environ | ENVIRONMENT | variables,
            stdout=log,
            stderr=log,
        )


def finish(folder, process):
    """Asserts that the run has passed and used the card, and returns its output and its report."""
    try:
        status = process.wait(timeout=900)
    finally:
        process.terminate()
    log = (folder / "log.txt").read_text()
    assert status == 0, log[-6000:]
    report = json.loads((folder / "report.json").read_text())
    assert report["usage"]["launches"] > 0
    return log, report


def run(folder, *arguments, **variables):
    return finish(folder, start(folder, *arguments, **variables))
