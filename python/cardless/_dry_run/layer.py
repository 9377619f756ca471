"""A copy-on-write layer over the whole file system, kept in a temporary folder.

What the program sees at the path P is at FOLDER/P if it has changed, and else at P itself. This
module only prepares the folder and says where a path is. The program's own system call then runs on
that location, so the kernel decides what a rename or an unlink means, and no real file is touched.

A real directory in which something changes gets a *mirror* in the folder. A real entry is *adopted*
into its mirror before it is listed, moved or removed: a file as a small stub that names the real
one, a directory as an empty placeholder, and a symbolic link as a copy. From then on the mirror
alone decides whether that name exists. A file's content is copied only before it is changed.
"""

import errno
import os
import re
import shutil
import stat
from typing import NamedTuple

from cardless._dry_run import kernel

# No program gives a file this mode, so it identifies a stub wherever the stub is moved.
_STUB_MODE = stat.S_IFREG | stat.S_ISVTX | stat.S_IRUSR
_MOST_LINKS = 40
_KERNELS_OWN = (b"/proc", b"/sys")
_PROCESS_LINK = re.compile(rb"/proc/(self|thread-self|\d+)/(cwd|fd/\d+)/(.+)", re.DOTALL)


def _mode(location: bytes) -> int:
    """Returns the mode of a directory entry, or 0 if it does not exist."""
    try:
        return os.lstat(location).st_mode
    except FileNotFoundError:
        return 0


class Entry(NamedTuple):
    """A name in the program's view of the file system."""

    path: bytes  # The path is absolute and has no links. The root's is empty.
    location: bytes  # This is the real path of the entry's content.
    mode: int  # The mode is 0 if the entry does not exist.
    parent: "Entry | None"  # The root and the entries of /proc and /sys have no parent.


class Layer:
    def __init__(self, folder: bytes) -> None:
        self._folder = os.path.realpath(folder)
        self._root = Entry(b"", self._folder, stat.S_IFDIR, None)
        # This maps the path of each mirror to the names that it has adopted.
        self._mirrors: dict[bytes, set[bytes]] = {b"": set()}
        self._placeholders: set[bytes] = set()
        # The layer's own folder is hidden, or the program would find the file system again inside
        # it.
        parent, name = os.path.split(self._folder)
        holder = self.find(parent)[0]
        self._mirror(holder)
        self._mirrors[holder.path].add(name)

    def holds(self, location: bytes) -> bool:
        return (location + b"/").startswith(self._folder + b"/")

    def path_of(self, location: bytes) -> bytes:
        """Returns the program's path for a real location that the kernel has reported."""
        return (location[len(self._folder) :] or b"/") if self.holds(location) else location

    def find(self, path: bytes, follows: bool = True, thread: int = 0) -> tuple[Entry, bool]:
        """Resolves an absolute path, and also returns whether the kernel's result would differ."""
        names = self.path_of(path).split(b"/")[::-1]
        entry, links, differs = self._root, 0, self.holds(path)
        while names:
            if not (name := names.pop()):
                continue
            if not stat.S_ISDIR(entry.mode):
                raise kernel.error(errno.ENOTDIR if entry.mode else errno.ENOENT)
            if name in (b".", b".."):
                entry = entry if name == b"." else entry.parent or entry
                continue
            entry = self._child(entry, name)
            differs |= entry.location != entry.path and entry.path not in self._mirrors
            if entry.path in _KERNELS_OWN:
                whole = b"/".join([entry.path, *names[::-1]])
                if not (link := _PROCESS_LINK.fullmatch(whole)):
                    return Entry(whole, whole, 0, None), differs
                process = link[1] if link[1].isdigit() else b"%d" % thread
                target = self.path_of(os.readlink(b"/proc/%s/%s" % (process, link[2])))
                names, differs = link[3].split(b"/")[::-1], True
            elif stat.S_ISLNK(entry.mode) and (follows or any(names)):
                target = os.readlink(entry.location)
            else:
                continue
            if (links := links + 1) > _MOST_LINKS:
                raise kernel.error(errno.ELOOP)
            names += target.split(b"/")[::-1]
            entry = self._root if target.startswith(b"/") else entry.parent or entry
        return entry, differs or entry.location != entry.path

    def _child(self, parent: Entry, name: bytes) -> Entry:
        path = parent.path + b"/" + name
        location = self._folder + path
        if path in self._mirrors:
            return Entry(path, location, stat.S_IFDIR, parent)
        if parent.location != parent.path and path not in self._placeholders:
            mode = _mode(location)
            if mode == _STUB_MODE:
                with open(location, "rb") as stub:
                    real = stub.read()
                return Entry(path, real, _mode(real), parent)
            adopted = self._mirrors.get(parent.path)
            if mode or adopted is None or name in adopted:
                return Entry(path, location, mode, parent)
        return Entry(path, path, _mode(path), parent)

    def _mirror(self, directory: Entry) -> Entry:
        """Gives a directory a mirror, unless it already lies in the layer's folder."""
        if self.holds(directory.location):
            return directory
        location = self._adopt(directory)
        self._placeholders.discard(directory.path)
        self._mirrors.setdefault(directory.path, set())
        os.chmod(location, stat.S_IMODE(directory.mode) | stat.S_IRWXU)
        return directory._replace(location=location)

    def _adopt(self, entry: Entry) -> bytes:
        """Adopts an entry into its parent's mirror, and returns its location there."""
        location = self._folder + entry.path
        if entry.parent is None or entry.location != entry.path:
            return location
        self._mirror(entry.parent)
        adopted, name = self._mirrors.get(entry.parent.path), os.path.basename(entry.path)
        if adopted is None or name in adopted:
            return location
        if stat.S_ISDIR(entry.mode):
            os.mkdir(location)
            self._placeholders.add(entry.path)
        elif stat.S_ISLNK(entry.mode):
            os.symlink(os.readlink(entry.path), location)
        elif entry.mode:
            with open(location, "xb") as stub:
                os.fchmod(stub.fileno(), stat.S_IMODE(_STUB_MODE))
                stub.write(entry.path)
        adopted.add(name)
        return location

    def _adopt_children(self, mirror: Entry) -> None:
        if (adopted := self._mirrors.get(mirror.path)) is not None:
            for name in set(os.listdir(mirror.path or b"/")) - adopted:
                self._adopt(self._child(mirror, name))

    def _check_parent_is_writable(self, entry: Entry) -> None:
        """Checks the real parent, since the kernel will see only its mirror, which is writable."""
        parent = entry.parent or entry
        is_real = parent.path in self._mirrors or parent.location == parent.path
        if is_real and not os.access(parent.path or b"/", os.W_OK):
            raise kernel.error(errno.EACCES)

    # Each `for_` method prepares for one kind of system call, and returns the location to pass to
    # it.

    def for_listing(self, entry: Entry) -> bytes:
        self._adopt_children(entry)
        return entry.location

    def for_creating(self, entry: Entry) -> bytes:
        if entry.mode:
            raise kernel.error(errno.EEXIST)
        self._check_parent_is_writable(entry)
        return self._adopt(entry)

    def for_changing(self, entry: Entry, keeps_content: bool = True) -> bytes:
        """Prepares for a change to the entry's content or attributes, by copying the file."""
        if stat.S_ISDIR(entry.mode):
            return self._mirror(entry).location
        location = self.for_linking(entry)
        if stat.S_ISREG(entry.mode) and entry.location != location:
            os.chmod(location, stat.S_IRUSR | stat.S_IWUSR)
            try:
                shutil.copyfile(entry.location if keeps_content else os.devnull, location)
                shutil.copystat(entry.location, location)
            # The stub is restored, since a partial copy must not stand for the file.
            except OSError:
                with open(location, "wb") as stub:
                    stub.write(entry.location)
                os.chmod(location, stat.S_IMODE(_STUB_MODE))
                raise
        return location

    def for_linking(self, entry: Entry) -> bytes:
        if not entry.mode:
            raise kernel.error(errno.ENOENT)
        return self._adopt(entry)

    def for_removing(self, entry: Entry) -> bytes:
        """Prepares an entry that will be unlinked, or replaced by a rename."""
        if entry.mode:
            self._check_parent_is_writable(entry)
        if not stat.S_ISDIR(entry.mode):
            return self._adopt(entry)
        mirror = self._mirror(entry)
        self._adopt_children(mirror)
        if not os.listdir(mirror.location):
            self._mirrors.pop(mirror.path, None)
        return mirror.location

    def for_moving(self, entry: Entry) -> bytes:
        self._check_parent_is_writable(entry)
        if stat.S_ISDIR(entry.mode):
            self._detach(entry)
        return self.for_linking(entry)

    def _detach(self, directory: Entry) -> None:
        """Adopts a whole tree, so that it no longer depends on its real path."""
        mirror = self._mirror(directory)
        self._adopt_children(mirror)
        for name in os.listdir(mirror.location):
            if stat.S_ISDIR((child := self._child(mirror, name)).mode):
                self._detach(child)
        self._mirrors.pop(mirror.path, None)

    def discard(self) -> None:
        for parent, directories, _ in os.walk(self._folder):
            for directory in (os.path.join(parent, name) for name in directories):
                # The program may have made the directory read-only.
                if not os.path.islink(directory):
                    os.chmod(directory, stat.S_IRWXU)
        shutil.rmtree(self._folder)
