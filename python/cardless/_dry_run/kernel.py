"""The parts of Linux's ptrace and seccomp interfaces that a dry run uses, for x86-64."""

import contextlib
import ctypes
import errno
import os
import socket
import struct
from collections.abc import Collection

CONTINUE, CONTINUE_TO_RETURN, LISTEN = 7, 24, 0x4208
EVENT_SECCOMP, EVENT_STOP = 7, 128
RETURN_SIGNAL = 0x85  # This is SIGTRAP with the bit that marks a system call.
WAIT_FOR_ALL = 0x40000000

_GET_REGISTERS, _SET_REGISTERS, _SEIZE = 12, 13, 0x4206
# The bits mean: mark system calls; follow fork, vfork, clone and exec; stop for the seccomp filter;
# and kill the tracee if the tracer dies.
_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000
_SET_TRACER, _SET_NO_NEW_PRIVILEGES = 0x59616D61, 38
_SECCOMP, _SET_FILTER, _ON_ALL_THREADS = 317, 1, 1
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _TRACE, _FAIL = 0x7FFF0000, 0x7FF00000, 0x00050000 | errno.ENOSYS
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET, _X86_64 = 0, 4, 0xC000003E

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
_libc.prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
_libc.syscall.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_long, ctypes.c_char_p]


def error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _checked(name: str, result: int) -> None:
    if result != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


class Registers:
    """The registers of a thread that is stopped in a system call, as in `user_regs_struct`."""

    _RESULT, _NUMBER, _STACK = 10, 15, 19
    _ARGUMENTS = (14, 13, 12, 7, 9, 8)

    def __init__(self, thread: int) -> None:
        self._thread = thread
        self._values = values = (ctypes.c_int64 * 27)()
        _checked("ptrace", _libc.ptrace(_GET_REGISTERS, thread, None, values))
        self.number: int = values[self._NUMBER]
        self.result: int = values[self._RESULT]
        self.stack: int = values[self._STACK]
        self.arguments: list[int] = [values[index] for index in self._ARGUMENTS]

    def store(self) -> None:
        self._values[self._NUMBER], self._values[self._RESULT] = self.number, self.result
        for index, value in zip(self._ARGUMENTS, self.arguments, strict=True):
            self._values[index] = value
        _checked("ptrace", _libc.ptrace(_SET_REGISTERS, self._thread, None, self._values))

    def skip_call(self, result: int) -> None:
        self.number, self.result = -1, result
        self.store()


def resume(thread: int, request: int = CONTINUE, signal: int = 0) -> None:
    _checked("ptrace", _libc.ptrace(request, thread, None, signal))


def _is_traced_by_me(thread: int) -> bool:
    with open(f"/proc/{thread}/status", "rb") as status:
        return b"\nTracerPid:\t%d\n" % os.getpid() in status.read()


def trace(process: int) -> None:
    """Attaches to each thread of a process, including those that start meanwhile."""
    seen: set[int] = set()
    while threads := set(map(int, os.listdir(f"/proc/{process}/task"))) - seen:
        seen |= threads
        for thread in threads:
            # The thread may have ended.
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                if not _is_traced_by_me(thread):
                    _checked("ptrace", _libc.ptrace(_SEIZE, thread, None, _OPTIONS))


def allow_tracer(process: int) -> None:
    """Lets a process that is not an ancestor trace this one.

    The Yama security module requires that, and without Yama the call fails harmlessly.
    """
    _libc.prctl(_SET_TRACER, process, 0, 0, 0)


def peer_process(connection: socket.socket) -> int:
    """Returns the id of the process at the other end, which has to belong to this user."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    process, user, _ = struct.unpack("iII", credentials)
    if user != os.geteuid():
        raise PermissionError("another user's process has the supervisor's socket")
    return int(process)


def filter_calls(traced: Collection[int], refused: Collection[int]) -> None:
    """Installs a seccomp filter for all threads and descendants.

    The system calls in `traced` stop for the supervisor, and those in `refused` fail with ENOSYS.
    """
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_JUMP_IF_EQUAL, 1, 0, _X86_64),
        (_RETURN, 0, 0, _FAIL),
        (_LOAD, 0, 0, _NUMBER_OFFSET),
    ]
    for numbers, action in (traced, _TRACE), (refused, _FAIL):
        for number in numbers:
            program += [(_JUMP_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, action)]
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    _checked("prctl", _libc.prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0))
    _checked("seccomp", _libc.syscall(_SECCOMP, _SET_FILTER, _ON_ALL_THREADS, header))
