"""The system calls of x86-64 Linux that name files, and what each does to them."""

import enum
from typing import NamedTuple


class Use(enum.Enum):
    READ = enum.auto()
    OPEN = enum.auto()  # The flags of `open` are in the argument after the path.
    OVERWRITE = enum.auto()
    TRUNCATE = enum.auto()
    SET_ATTRIBUTES = enum.auto()
    CREATE = enum.auto()
    LINK = enum.auto()
    REMOVE = enum.auto()
    MOVE = enum.auto()
    REPLACE = enum.auto()


class PathArgument(NamedTuple):
    """A path that a system call takes. The integers are positions among its arguments."""

    use: Use
    path: int | None  # This is None if the call takes only a descriptor.
    directory: int | None = None  # A relative path starts from the descriptor here.
    follows: bool = True  # The call follows a symbolic link at the end of the path.
    # This is an argument's position, and the flag in it that reverses `follows`.
    reversed_by: tuple[int, int] | None = None


_NO_FOLLOW, _FOLLOW, _INOTIFY_NO_FOLLOW = 0x100, 0x400, 0x2000000


def _plain(use: Use, path: int = 0) -> PathArgument:
    return PathArgument(use, path)


def _last(use: Use, path: int = 0) -> PathArgument:
    """Describes a path whose last symbolic link is not followed."""
    return PathArgument(use, path, follows=False)


def _at(use: Use, flags: int | None = None) -> PathArgument:
    return PathArgument(use, 1, 0, reversed_by=None if flags is None else (flags, _NO_FOLLOW))


def _last_at(use: Use, directory: int = 0) -> PathArgument:
    return PathArgument(use, directory + 1, directory, follows=False)


_DESCRIPTOR = PathArgument(Use.SET_ATTRIBUTES, None, 0)
_RENAME_AT = [_last_at(Use.MOVE), _last_at(Use.REPLACE, 2)]

CONNECT, BIND, GET_WORKING_DIRECTORY, RENAME_WITH_FLAGS = 42, 49, 79, 316

PATHS: dict[int, list[PathArgument]] = {
    2: [_plain(Use.OPEN)],  # open
    4: [_plain(Use.READ)],  # stat
    6: [_last(Use.READ)],  # lstat
    21: [_plain(Use.READ)],  # access
    59: [_plain(Use.READ)],  # execve
    76: [_plain(Use.TRUNCATE)],  # truncate
    80: [_plain(Use.READ)],  # chdir
    82: [_last(Use.MOVE), _last(Use.REPLACE, 1)],  # rename
    83: [_last(Use.CREATE)],  # mkdir
    84: [_last(Use.REMOVE)],  # rmdir
    85: [_plain(Use.OVERWRITE)],  # creat
    86: [_last(Use.LINK), _last(Use.CREATE, 1)],  # link
    87: [_last(Use.REMOVE)],  # unlink
    88: [_last(Use.CREATE, 1)],  # symlink
    89: [_last(Use.READ)],  # readlink
    90: [_plain(Use.SET_ATTRIBUTES)],  # chmod
    91: [_DESCRIPTOR],  # fchmod
    92: [_plain(Use.SET_ATTRIBUTES)],  # chown
    93: [_DESCRIPTOR],  # fchown
    94: [_last(Use.SET_ATTRIBUTES)],  # lchown
    132: [_plain(Use.SET_ATTRIBUTES)],  # utime
    133: [_last(Use.CREATE)],  # mknod
    137: [_plain(Use.READ)],  # statfs
    188: [_plain(Use.SET_ATTRIBUTES)],  # setxattr
    189: [_last(Use.SET_ATTRIBUTES)],  # lsetxattr
    190: [_DESCRIPTOR],  # fsetxattr
    191: [_plain(Use.READ)],  # getxattr
    192: [_last(Use.READ)],  # lgetxattr
    194: [_plain(Use.READ)],  # listxattr
    195: [_last(Use.READ)],  # llistxattr
    197: [_plain(Use.SET_ATTRIBUTES)],  # removexattr
    198: [_last(Use.SET_ATTRIBUTES)],  # lremovexattr
    199: [_DESCRIPTOR],  # fremovexattr
    235: [_plain(Use.SET_ATTRIBUTES)],  # utimes
    254: [PathArgument(Use.READ, 1, reversed_by=(2, _INOTIFY_NO_FOLLOW))],  # inotify_add_watch
    257: [_at(Use.OPEN)],  # openat
    258: [_last_at(Use.CREATE)],  # mkdirat
    259: [_last_at(Use.CREATE)],  # mknodat
    260: [_at(Use.SET_ATTRIBUTES, flags=4)],  # fchownat
    261: [_at(Use.SET_ATTRIBUTES)],  # futimesat
    262: [_at(Use.READ, flags=3)],  # newfstatat
    263: [_last_at(Use.REMOVE)],  # unlinkat
    264: _RENAME_AT,  # renameat
    265: [_last_at(Use.LINK)._replace(reversed_by=(4, _FOLLOW)), _last_at(Use.CREATE, 2)],  # linkat
    266: [_last_at(Use.CREATE, 1)],  # symlinkat
    267: [_last_at(Use.READ)],  # readlinkat
    268: [_at(Use.SET_ATTRIBUTES)],  # fchmodat
    269: [_at(Use.READ)],  # faccessat
    280: [_at(Use.SET_ATTRIBUTES, flags=3)],  # utimensat
    RENAME_WITH_FLAGS: _RENAME_AT,  # renameat2
    322: [_at(Use.READ, flags=4)],  # execveat
    332: [_at(Use.READ, flags=2)],  # statx
    439: [_at(Use.READ, flags=3)],  # faccessat2
    452: [_at(Use.SET_ATTRIBUTES, flags=3)],  # fchmodat2
}

TRACED = [*PATHS, CONNECT, BIND, GET_WORKING_DIRECTORY]
# These calls would reach files without being redirected: io_uring_setup, openat2 and the *xattrat
# family. Refusing them is safe, since their callers have to cope with kernels that lack them.
REFUSED = [425, 437, 463, 464, 465, 466]
