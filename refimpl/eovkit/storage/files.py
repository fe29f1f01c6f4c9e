"""The only three ways in which a node changes a file. Each is durable when it returns."""

import os
from pathlib import Path


class DurableFiles:
    def append(self, path: Path, data: bytes) -> None:
        """A crash may leave any part of the data."""
        is_new = not path.exists()
        size = 0 if is_new else path.stat().st_size
        try:
            with path.open("ab") as file:
                file.write(data)
                file.flush()
                self.sync(file.fileno())
        except OSError:
            # If the caller lives on after a full disk, its next record must not follow a torn one.
            if path.exists():
                self.truncate(path, size)
            raise
        if is_new:
            self._sync_folder(path.parent)

    def replace(self, path: Path, data: bytes) -> None:
        """A crash leaves the old content or the new."""
        draft = path.with_name(f"{path.name}.new")
        draft.unlink(missing_ok=True)
        self.append(draft, data)
        draft.replace(path)
        self._sync_folder(path.parent)

    def truncate(self, path: Path, size: int) -> None:
        """Also for a file just opened: a process that died may have left it written but not synced."""
        with path.open("r+b") as file:
            file.truncate(size)
            self.sync(file.fileno())
        self._sync_folder(path.parent)

    def sync(self, descriptor: int) -> None:
        os.fsync(descriptor)

    def _sync_folder(self, folder: Path) -> None:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            self.sync(descriptor)
        finally:
            os.close(descriptor)
