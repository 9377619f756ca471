"""The process that traces a dry run's processes, and deletes their layer when they have ended."""

import contextlib
import fcntl
import os
import signal
import socket
import sys
import tempfile

from cardless._dry_run import joining, kernel
from cardless._dry_run.layer import Layer
from cardless._dry_run.redirecting import RedirectedCall

_STOPPING = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_WAKING = (signal.SIGCHLD, signal.SIGIO)
_HANDSHAKE_SECONDS = 30


def _close_output(descriptor: int) -> None:
    """Closes an inherited output, since its reader waits until every writer has closed it."""
    with open(os.devnull, "wb") as nothing:
        os.dup2(nothing.fileno(), descriptor)


class _Supervisor:
    def __init__(self, layer: Layer, listener: socket.socket) -> None:
        self._layer, self._listener = layer, listener
        # This holds the processes that asked to join, but not their descendants.
        self._joined: set[int] = set()
        self._calls: dict[int, RedirectedCall] = {}  # These are the calls in progress, by thread.

    def run(self) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, _WAKING)
        fcntl.fcntl(self._listener, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self._listener, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
        self._admit_waiting()
        while True:
            try:
                thread, status = os.waitpid(-1, os.WNOHANG | kernel.WAIT_FOR_ALL)
            except ChildProcessError:
                return
            if not thread:
                if not self._joined:  # Only a daemon that the program started is left.
                    _close_output(2)
                if signal.sigwait(_WAKING) == signal.SIGIO and self._joined:
                    self._admit_waiting()
            elif os.WIFSTOPPED(status):
                # The thread may have been killed meanwhile.
                with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                    self._on_stop(thread, os.WSTOPSIG(status), event=status >> 16)
            else:
                self._on_end(thread)

    def _admit_waiting(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                connection, _ = self._listener.accept()
                # The joining process reports a failed handshake.
                with connection, contextlib.suppress(OSError):
                    self._admit(connection)

    def _admit(self, connection: socket.socket) -> None:
        connection.settimeout(_HANDSHAKE_SECONDS)
        process = kernel.peer_process(connection)
        connection.send(b"%d" % os.getpid())
        if connection.recv(len(joining.READY)) != joining.READY:
            return
        try:
            kernel.trace(process)
        except OSError as error:
            connection.send(os.fsencode(error.strerror or ""))
            return
        # Standard error belongs to the first process, which may end before the others.
        if self._joined:
            _close_output(2)
        self._joined.add(process)
        connection.send(joining.READY)

    def _on_stop(self, thread: int, number: int, event: int) -> None:
        if event == kernel.EVENT_SECCOMP:
            call = RedirectedCall(self._layer, thread)
            if call.begin():
                self._calls[thread] = call
                return kernel.resume(thread, kernel.CONTINUE_TO_RETURN)
        elif number == kernel.RETURN_SIGNAL:
            self._calls.pop(thread).end()
        elif event == kernel.EVENT_STOP and number in _STOPPING:
            return kernel.resume(thread, kernel.LISTEN)
        elif not event:
            return kernel.resume(thread, signal=number)
        return kernel.resume(thread)

    def _on_end(self, thread: int) -> None:
        self._calls.pop(thread, None)
        self._joined.discard(thread)
        if not self._joined:  # No later run may join, since it has to start from the real files.
            self._listener.close()


def main() -> None:
    """Runs the supervisor on the listening socket whose descriptor is the first argument."""
    listener = socket.socket(fileno=int(sys.argv[1]))
    try:
        layer = Layer(os.fsencode(tempfile.mkdtemp(prefix="cardless-dry-run-")))
    except OSError as error:
        print(error)
        sys.exit(1)
    # The supervisor detaches, or the program would have an unknown child and might wait for it.
    if os.fork() != 0:
        os._exit(0)
    _close_output(1)
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(1))
    try:
        _Supervisor(layer, listener).run()
    finally:
        layer.discard()
