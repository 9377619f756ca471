"""Rewrites the paths of a stopped system call, so that it acts on the layer."""

import errno
import functools
import os
import re
import socket
import stat
import struct
from typing import BinaryIO, NamedTuple

from cardless import _dry_run
from cardless._dry_run import kernel, system_calls
from cardless._dry_run.layer import Entry, Layer
from cardless._dry_run.system_calls import PathArgument, Use

_PROBE = os.fsencode(_dry_run.PROBE)
_WORKING_DIRECTORY = -100
_LONGEST_PATH = 4096
_RED_ZONE = 128  # The x86-64 ABI lets a function use this many bytes below the stack pointer.
_RENAME_EXCHANGES = 2
_UNIX_FAMILY = struct.pack("H", socket.AF_UNIX)
_LONGEST_ADDRESS = 110
_SPECIAL_FILES = (stat.S_IFBLK, stat.S_IFCHR, stat.S_IFIFO, stat.S_IFSOCK)
_DESCRIPTOR_LINK = re.compile(rb"/proc/(?:self|thread-self|(\d+))/fd/(\d+)")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_ACTS_ON_NAME = (Use.CREATE, Use.REMOVE, Use.MOVE, Use.REPLACE)


class _NothingToDoError(Exception):
    """The system call is to be skipped, and reported as a success."""


class _Target(NamedTuple):
    position: int  # This is the index of the path among the call's arguments.
    use: Use
    flags: int  # These are the flags of `open`.
    entry: Entry
    differs: bool  # The kernel would resolve the path to another entry.
    slash: bytes  # This is the path's trailing slash, if any, which demands a directory.


@functools.cache
def _short_name(directory: bytes, inode: int) -> bytes:
    """Returns a short alias of a directory, since a socket's address holds only 108 bytes.

    The alias names a descriptor, which is never closed.
    """
    return b"/proc/%d/fd/%d" % (os.getpid(), os.open(directory, os.O_PATH))


class RedirectedCall:
    """One system call of a traced thread, from its entry to its return."""

    def __init__(self, layer: Layer, thread: int) -> None:
        self._layer, self._thread = layer, thread
        self._registers = kernel.Registers(thread)
        self._given = list(self._registers.arguments)
        self._free = self._registers.stack - _RED_ZONE

    def begin(self) -> bool:
        """Redirects the call's paths, and returns whether `end` has to run when it returns."""
        number = self._registers.number
        if number == system_calls.GET_WORKING_DIRECTORY:
            return True
        try:
            if number in (system_calls.BIND, system_calls.CONNECT):
                self._redirect_socket(binds=number == system_calls.BIND)
            arguments = system_calls.PATHS.get(number, [])
            # As in the kernel, an error in resolving either path comes before any other.
            if len(arguments) > 1:
                for argument in arguments:
                    self._target(argument)
            # The paths are resolved again, since preparing the first may move what the second
            # names.
            for target in filter(None, map(self._target, arguments)):
                self._redirect(target)
        except (OSError, _NothingToDoError) as outcome:
            self._registers.arguments = self._given
            failure = (outcome.errno or errno.EIO) if isinstance(outcome, OSError) else 0
            self._registers.skip_call(-failure)
            return False
        if self._registers.arguments == self._given:
            return False
        self._registers.store()
        return True

    def end(self) -> None:
        registers = kernel.Registers(self._thread)
        # The program relies on the kernel to preserve these registers.
        registers.arguments = self._given
        if registers.number == system_calls.GET_WORKING_DIRECTORY and registers.result > 0:
            path = self._layer.path_of(self._string(self._given[0])) + b"\0"
            self._write(self._given[0], path)
            registers.result = len(path)
        registers.store()

    def _memory(self) -> BinaryIO:
        return open(f"/proc/{self._thread}/mem", "r+b", buffering=0)

    def _read(self, address: int, count: int) -> bytes:
        """Reads the thread's memory. The result is shorter if the mapping ends first."""
        with self._memory() as memory:
            try:
                return os.pread(memory.fileno(), count, address)
            except OSError:
                raise kernel.error(errno.EFAULT) from None

    def _write(self, address: int, data: bytes) -> None:
        with self._memory() as memory:
            if os.pwrite(memory.fileno(), data, address) != len(data):
                raise kernel.error(errno.EFAULT)

    def _string(self, address: int) -> bytes:
        text, end, _ = self._read(address, _LONGEST_PATH).partition(b"\0")
        if not end:
            raise kernel.error(errno.ENAMETOOLONG)
        return text

    def _pass(self, position: int, data: bytes) -> None:
        """Copies `data` onto the thread's stack, and passes its address as argument `position`."""
        self._free -= len(data)
        self._write(self._free, data)
        self._registers.arguments[position] = self._free

    def _location_of(self, position: int | None) -> bytes:
        """Returns the location of the descriptor in an argument, or of the working directory."""
        given = _WORKING_DIRECTORY if position is None else self._given[position]
        descriptor = (given + 2**31) % 2**32 - 2**31  # The register's upper half is undefined.
        link = b"cwd" if descriptor == _WORKING_DIRECTORY else b"fd/%d" % descriptor
        try:
            return os.readlink(b"/proc/%d/%s" % (self._thread, link))
        except FileNotFoundError:
            raise kernel.error(errno.EBADF) from None

    def _find(self, path: bytes, directory: int | None, follows: bool) -> tuple[Entry, bool]:
        if not path.startswith(b"/"):
            start = self._location_of(directory)
            if not start.startswith(b"/"):
                raise kernel.error(errno.ENOTDIR)
            path = start + b"/" + path
        return self._layer.find(path, follows, self._thread)

    def _target(self, argument: PathArgument) -> _Target | None:
        """Resolves a path argument. Returns None if the call passes only a descriptor there."""
        use, position = argument.use, argument.path
        address = 0 if position is None else self._given[position]
        path = self._string(address) if address else b""
        if position is None or not path:
            if use is Use.SET_ATTRIBUTES and argument.directory is not None:
                self._spare_real_file(self._location_of(argument.directory))
            return None
        if path == _PROBE:
            raise _NothingToDoError
        flags = self._given[position + 1] if use is Use.OPEN else 0
        if use is Use.OVERWRITE:
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        follows = argument.follows
        if argument.reversed_by and self._given[argument.reversed_by[0]] & argument.reversed_by[1]:
            follows = not follows
        if flags & os.O_NOFOLLOW or (flags & os.O_CREAT and flags & os.O_EXCL):
            follows = False
        slash = b"/" if path.endswith(b"/") else b""
        follows |= bool(slash) and use not in _ACTS_ON_NAME
        entry, differs = self._find(path, argument.directory, follows)
        changes = flags & _WRITING or use in (Use.TRUNCATE, Use.SET_ATTRIBUTES)
        if changes and follows and (real := self._real_file_behind(entry.path)):
            entry, differs = self._layer.find(real)[0], True
        return _Target(position, use, flags, entry, differs, slash)

    def _real_file_behind(self, path: bytes) -> bytes | None:
        """A file that is open for reading is the real one, and /dev/fd/N can reopen it to write."""
        if not (match := _DESCRIPTOR_LINK.fullmatch(path)):
            return None
        link = b"/proc/%s/fd/%s" % (match[1] or b"%d" % self._thread, match[2])
        location, is_read_only = os.readlink(link), not os.lstat(link).st_mode & stat.S_IWUSR
        is_real = location.startswith(b"/") and not self._layer.holds(location)
        return location if is_read_only and is_real and os.path.isfile(location) else None

    def _redirect(self, target: _Target) -> None:
        position, use, flags, entry, differs, slash = target
        is_kernels_own = entry.parent is None and bool(entry.path)
        location = entry.location if is_kernels_own else self._prepare(entry, use, flags)
        if differs or location != entry.location:
            self._pass(position, location + slash + b"\0")

    def _spare_real_file(self, location: bytes) -> None:
        """Skips a change of attributes to a real file, such as one that was opened for reading."""
        if not self._layer.holds(location) and os.path.lexists(location):
            raise _NothingToDoError

    def _prepare(self, entry: Entry, use: Use, flags: int) -> bytes:
        layer = self._layer
        match use:
            case Use.READ:
                return entry.location
            case Use.OPEN | Use.OVERWRITE:
                return self._prepare_open(entry, flags)
            case Use.TRUNCATE:
                return self._prepare_open(entry, os.O_WRONLY)
            case Use.SET_ATTRIBUTES:
                if stat.S_IFMT(entry.mode) in _SPECIAL_FILES:
                    self._spare_real_file(entry.location)
                return layer.for_changing(entry)
            case Use.CREATE:
                return layer.for_creating(entry)
            case Use.LINK:
                return layer.for_linking(entry)
            case Use.REMOVE:
                return layer.for_removing(entry)
            case Use.MOVE:
                return layer.for_moving(entry)
        has_flags = self._registers.number == system_calls.RENAME_WITH_FLAGS
        if has_flags and self._given[4] & _RENAME_EXCHANGES:
            return layer.for_moving(entry)
        return layer.for_removing(entry) if entry.mode else layer.for_creating(entry)

    def _prepare_open(self, entry: Entry, flags: int) -> bytes:
        layer = self._layer
        if flags & os.O_PATH:
            return entry.location
        if flags & os.O_CREAT and (not entry.mode or flags & os.O_EXCL):
            return layer.for_creating(entry)
        if not entry.mode:
            raise kernel.error(errno.ENOENT)
        if not flags & _WRITING:
            return layer.for_listing(entry)
        # O_TMPFILE opens a directory for writing, to make a nameless file in it.
        if stat.S_ISDIR(entry.mode):
            return layer.for_changing(entry)
        if not stat.S_ISREG(entry.mode):  # Writes to devices and pipes are not redirected.
            return entry.location
        if not os.access(entry.location, os.W_OK):
            raise kernel.error(errno.EACCES)
        return layer.for_changing(entry, keeps_content=not flags & os.O_TRUNC)

    def _redirect_socket(self, binds: bool) -> None:
        """Redirects a Unix socket's path. multiprocessing binds sockets in the layer's folders."""
        address = self._read(self._given[1], min(self._given[2] % 2**32, _LONGEST_ADDRESS))
        path = address[len(_UNIX_FAMILY) :].partition(b"\0")[0]
        if not address.startswith(_UNIX_FAMILY) or not path:
            return
        entry, differs = self._find(path, None, follows=not binds)
        if binds and entry.mode:
            raise kernel.error(errno.EADDRINUSE)
        location = self._layer.for_creating(entry) if binds and entry.parent else entry.location
        if differs or location != entry.location:
            directory, name = os.path.split(location)
            short = _short_name(directory, os.stat(directory).st_ino)
            address = _UNIX_FAMILY + short + b"/" + name + b"\0"
            self._pass(1, address)
            self._registers.arguments[2] = len(address)
