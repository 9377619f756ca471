"""Puts a process under a dry run's supervisor.

Processes that have the same parent and run at the same time share a supervisor, and so a layer.
Ranks that a shell or `mpirun` has started therefore see each other's files, as they would in a real
run.
"""

import contextlib
import errno
import os
import socket
import subprocess
import sys
import time

from cardless import _dry_run
from cardless._dry_run import kernel, system_calls

READY = b"ready"
_ATTEMPTS = 20
_SECONDS_BETWEEN_ATTEMPTS = 0.05
_LONGEST_REPLY = 4096


def _start_supervisor_unless_present(address: str, connection: socket.socket) -> None:
    """Connects to the supervisor. The one process that can bind the address starts it first."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        try:
            listener.bind(address)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            connection.connect(address)
            return
        listener.listen()
        connection.connect(address)
        command = [*_dry_run.module_command("supervisor"), str(listener.fileno())]
        # In a session of its own, the supervisor survives a signal to the program's process group.
        started = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,
            check=False,
        )
        if started.returncode != 0:
            raise OSError(os.fsdecode(started.stdout).strip() or "its supervisor did not start")


def _receive(connection: socket.socket) -> bytes:
    if not (reply := connection.recv(_LONGEST_REPLY)):
        raise ConnectionResetError("its supervisor has ended")
    return reply


def _ask_to_be_traced(address: str) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.settimeout(None)
        _start_supervisor_unless_present(address, connection)
        kernel.peer_process(connection)
        kernel.allow_tracer(int(_receive(connection)))
        connection.send(READY)
        if (reply := _receive(connection)) != READY:
            raise OSError(os.fsdecode(reply))


def join() -> None:
    try:
        namespaces = "-".join(str(os.stat(f"/proc/self/ns/{n}").st_ino) for n in ("pid", "mnt"))
        address = f"\0cardless-dry-run-{os.geteuid()}-{namespaces}-{os.getppid()}"
        for _ in range(_ATTEMPTS):
            # A sibling's supervisor may be just starting, or just ending.
            with contextlib.suppress(ConnectionError):
                _ask_to_be_traced(address)
                break
            time.sleep(_SECONDS_BETWEEN_ATTEMPTS)
        else:
            raise OSError("its supervisor does not answer")
        kernel.filter_calls(traced=system_calls.TRACED, refused=system_calls.REFUSED)
    except OSError as error:
        raise _dry_run.UnprotectedError(
            f"A dry run cannot keep your files from being overwritten here: {error}. It needs "
            "room in TMPDIR, and the system calls ptrace and seccomp, so it does not work under "
            "gdb or strace."
        ) from error


def main() -> None:
    """Joins a layer, and then executes the command in the arguments, if there is one."""
    join()
    if command := sys.argv[1:]:
        os.execv(command[0], command)
