"""Atomic replacement of a set of files in a directory that may also hold the user's files.

The new files are written to a staging directory. The commit replaces each old file by a symbolic
link through `current`, which points at the old versions; redirects `current` to the new versions
with one rename; and replaces each link by its target. The output directory itself is never
renamed, so it may be a working directory or a mount point, and its other entries are not touched.
"""

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock

STAGING_SUFFIX = ".cmde-staging"
LOCK_NAME = "lock"


class Transaction(NamedTuple):
    """An atomic replacement of a set of files.

    Attributes:
        output_directory: The directory that holds the files.
        staging_directory: A private directory on the same file system.
        names: The names of the files to replace or remove.
    """

    output_directory: Path
    staging_directory: Path
    names: Sequence[str]

    @property
    def new_directory(self) -> Path:
        """The directory in which the caller writes the new files."""
        return self.staging_directory / "new"

    def commit(self) -> None:
        """Publish the files in `new_directory`, and remove those of `names` that it lacks."""
        for path in self.new_directory.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        if not self.output_directory.exists():
            self.new_directory.rename(self.output_directory)
        elif self._link_old_files():
            self._replace_with_symlink(self.staging_directory / "current", "new")
            self._resolve_symlinks()
        else:
            self._replace_sequentially()

    def clean_up(self) -> None:
        """Restore regular files after an interrupted commit, and empty the staging directory."""
        self._resolve_symlinks()
        for path in self.staging_directory.iterdir():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            elif path.name != LOCK_NAME:
                path.unlink()

    def _link_old_files(self) -> bool:
        """Route every name through `current`. Return False if symbolic links are unsupported."""
        if os.name != "posix":  # Windows cannot rename over a symbolic link to a directory.
            return False
        old_directory = self.staging_directory / "old"
        old_directory.mkdir()
        try:
            (self.staging_directory / "current").symlink_to(old_directory.name)
        except OSError:
            return False
        for name in self.names:
            path = self.output_directory / name
            if path.exists():
                _link_or_copy(path, old_directory / name)
            if os.path.lexists(path) or (self.new_directory / name).exists():
                self._replace_with_symlink(path, self._get_symlink_target(name))
        return True

    def _resolve_symlinks(self) -> None:
        """Replace each symbolic link through `current` by its target, or remove it if dangling."""
        for name in self.names:
            path = self.output_directory / name
            if not path.is_symlink() or os.readlink(path) != self._get_symlink_target(name):
                continue
            if path.exists():
                temporary_path = self._get_temporary_path()
                _link_or_copy(path, temporary_path)
                temporary_path.replace(path)
            else:
                path.unlink()

    def _replace_sequentially(self) -> None:
        """Remove every old file before adding a new one, so that the versions are never mixed."""
        for name in reversed(self.names):
            (self.output_directory / name).unlink(missing_ok=True)
        for name in self.names:
            if (self.new_directory / name).exists():
                (self.new_directory / name).replace(self.output_directory / name)

    def _replace_with_symlink(self, path: Path, target: str) -> None:
        """Atomically replace `path` by a symbolic link to `target`."""
        temporary_path = self._get_temporary_path()
        temporary_path.symlink_to(target)
        temporary_path.replace(path)

    def _get_symlink_target(self, name: str) -> str:
        return os.path.relpath(self.staging_directory / "current" / name, self.output_directory)

    def _get_temporary_path(self) -> Path:
        path = self.staging_directory / "temporary"
        path.unlink(missing_ok=True)
        return path


@contextlib.contextmanager
def open_transaction(output_directory: Path, names: Sequence[str]) -> Iterator[Transaction]:
    """Yield a transaction that changes none of the files until its `commit` is called.

    The temporary files of a killed process are removed first. A concurrent transaction on the same
    `output_directory` blocks until this one closes.
    """
    output_directory = output_directory.resolve()
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    staging_directory = _choose_staging_directory(output_directory)
    staging_directory.mkdir(exist_ok=True)
    transaction = Transaction(output_directory, staging_directory, names)
    try:
        with filelock.FileLock(staging_directory / LOCK_NAME):
            try:
                transaction.clean_up()
                if output_directory.exists():
                    _copy_permissions(output_directory, staging_directory)
                    _remove_temporary_files(output_directory, names)
                transaction.new_directory.mkdir()
                yield transaction
            finally:
                transaction.clean_up()
                with contextlib.suppress(OSError):  # On Windows, releasing the lock removes it.
                    (staging_directory / LOCK_NAME).unlink()
    finally:
        with contextlib.suppress(OSError):  # A concurrent transaction may have acquired it.
            staging_directory.rmdir()


def _choose_staging_directory(output_directory: Path) -> Path:
    """Return a sibling of `output_directory` if files can be renamed from there, or a child."""
    parent = output_directory.parent
    sibling = parent / f".{output_directory.name[:60]}{STAGING_SUFFIX}"
    child = output_directory / STAGING_SUFFIX
    if child.exists() or (os.path.lexists(sibling) and not _is_own_directory(sibling)):
        output_directory.mkdir(exist_ok=True)
        return child
    if not output_directory.exists():
        return sibling
    return sibling if os.access(parent, os.W_OK) and not _is_mount(output_directory) else child


def _is_own_directory(path: Path) -> bool:
    """Return whether `path` is a directory, not a symbolic link, and owned by this user."""
    is_owner = os.name != "posix" or path.lstat().st_uid == os.geteuid()
    return is_owner and path.is_dir() and not path.is_symlink()


def _is_mount(directory: Path) -> bool:
    """Return whether `directory` is a mount point.

    `os.path.ismount` misses bind mounts. Linux reports EXDEV for a rename into one before it looks
    up the source, so renaming a nonexistent file detects them.
    """
    nonexistent_name = f"{STAGING_SUFFIX}-{os.urandom(8).hex()}"
    try:
        (directory.parent / nonexistent_name).rename(directory / nonexistent_name)
    except OSError as error:
        if error.errno == errno.EXDEV:
            return True
    return os.path.ismount(directory)


def _copy_permissions(source: Path, destination: Path) -> None:
    """Give staged files the group and access control that they would inherit in `source`."""
    if os.name == "posix":
        with contextlib.suppress(OSError):
            os.chown(destination, -1, source.stat().st_gid)
    with contextlib.suppress(OSError):
        shutil.copystat(source, destination)


def _remove_temporary_files(directory: Path, names: Sequence[str]) -> None:
    """Remove the temporary files that a killed `write_atomically` left for any of `names`."""
    pattern = re.compile(rf"(\.[0-9a-f]{{8}}\.)+({'|'.join(map(re.escape, names))})")
    for path in directory.iterdir():
        if pattern.fullmatch(path.name) and path.is_file():
            path.unlink()


def _link_or_copy(source: Path, destination: Path) -> None:
    """Create `destination` as a hard link to `source`, or as a copy if that is unsupported."""
    try:
        destination.hardlink_to(source.resolve())
    except OSError:
        shutil.copy2(source, destination)
