"""A throwaway repository that borrows another's objects. All writes go here, and no Git config is read."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from connectors.git.repository import FILE, GitError, Repository, TreeEntry

_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}


class ScratchRepository(Repository):
    @classmethod
    def empty(cls, folder: Path, object_format: str = "sha1") -> Self:
        folder.mkdir()
        scratch = cls(folder, _NO_SETTINGS)
        scratch.run("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
        return scratch

    @classmethod
    def beside(cls, source: Repository, folder: Path) -> Self:
        """Raises GitError."""
        if source.text("config", "--get-regexp", r"^remote\..*\.promisor$", "true", fine=(0, 1)):
            raise GitError.at(source.root, None, "a partial clone lacks the old files; clone it again with no --filter")
        scratch = cls.empty(folder, source.text("rev-parse", "--show-object-format"))
        objects, shallow = (
            source.root / source.text("rev-parse", "--git-path", name) for name in ("objects", "shallow")
        )
        (folder / "objects" / "info" / "alternates").write_bytes(os.fsencode(objects) + b"\n")
        if shallow.exists():
            shutil.copy(shallow, folder / "shallow")
        return scratch

    @cached_property
    def object_stores(self) -> list[Path]:
        """Its own, and each that it borrows from, as from a clone that was made with --reference."""
        stores = [self.root / "objects"]
        for store in stores:
            with suppress(OSError):
                lines = os.fsdecode((store / "info" / "alternates").read_bytes()).splitlines()
                named = ((store / line).resolve() for line in lines if line and not line.startswith("#"))
                stores += [other for other in named if other.is_dir() and other not in stores]
        return stores

    def commit_on(self, parent: str, tree: str) -> str:
        """A commit of that tree, with the same id each time. The parent itself, if it has that tree."""
        own_tree, date = self.text("log", "-1", "--format=%T %ct", parent, "--").split()
        if own_tree == tree:
            return parent
        fields = {"NAME": "investigator", "EMAIL": "", "DATE": f"@{date} +0000"}
        who = {f"GIT_{role}_{name}": value for role in ("AUTHOR", "COMMITTER") for name, value in fields.items()}
        return self.text("commit-tree", "-p", parent, tree, given=b"Uncommitted changes\n", fine=(0,), **who)

    def store(self, content: bytes, mode: str = FILE) -> TreeEntry:
        return TreeEntry(mode, self.text("hash-object", "-w", "--stdin", "--no-filters", given=content))

    def store_files(self, files: Sequence[Path]) -> list[str]:
        """Their ids. No name may hold a line break."""
        listed = b"".join(os.fsencode(file.absolute()) + b"\n" for file in files)
        return self.text("hash-object", "-w", "--no-filters", "--stdin-paths", given=listed).split()

    def tree_with(self, base: str, changes: Mapping[str, TreeEntry | None]) -> str:
        """The id of a tree, which is the same for the same content."""
        gone = TreeEntry("0", "0" * len(base))
        lines = (f"{(entry or gone).mode} {(entry or gone).blob}\t{path}\0" for path, entry in changes.items())
        self.run("read-tree", base)
        self.run("update-index", "-z", "--index-info", given=os.fsencode("".join(lines)))
        return self.text("write-tree")

    def patched(self, base: str, patch: str) -> str:
        """The id of a tree. Raises GitError if the patch does not apply."""
        self.run("read-tree", base)
        self.run("apply", "--cached", "--whitespace=nowarn", "-", given=patch.encode())
        return self.text("write-tree")

    def patch(self, old: str, new: str) -> str:
        """A unified diff. Text that is not UTF-8 would not survive JSON, so then it is in Git's binary form."""
        arguments = ("diff-tree", "-p", "--binary", "--no-renames", old, new)
        with suppress(UnicodeDecodeError):
            return self.run(*arguments).decode()
        (as_bytes := self.root / "as-bytes").write_text("* -diff\n")
        return self.run("-c", f"core.attributesFile={as_bytes}", "-c", "core.quotePath=true", *arguments).decode()

    def check_out(self, tree: str, folder: Path) -> None:
        """The index then describes these files."""
        folder.mkdir(parents=True, exist_ok=True)
        self.run("read-tree", tree)
        self.run(f"--work-tree={folder}", "checkout-index", "--all", "--force", "--index")
