"""The helper with which the vendor's tests, and tests that copy them, manage their folders."""

import os
import shutil


class PathManager:
    @classmethod
    def make_dir_safety(cls, path: str) -> None:
        cls._refuse_link(path)
        os.makedirs(path, mode=0o750, exist_ok=True)

    @classmethod
    def remove_path_safety(cls, path: str) -> None:
        cls._refuse_link(path)
        if os.path.exists(path):
            shutil.rmtree(path)

    @classmethod
    def check_directory_path_readable(cls, path: str) -> None:
        if not os.path.exists(path):
            raise RuntimeError(f"The path does not exist: {path}")
        cls._refuse_link(path)
        if not os.access(path, os.R_OK):
            raise RuntimeError(f"The path cannot be read: {path}")

    @staticmethod
    def _refuse_link(path: str) -> None:
        if os.path.islink(path):
            raise RuntimeError(f"The path is a symbolic link: {path}")
