"""The files of a run: taken from a folder as they are, and put together again for a rerun."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from connectors.git.repository import FILE, SUBMODULE, GitError, Repository, TreeEntry
from connectors.git.scratch import ScratchRepository
from connectors.sandbox.files import is_plain
from investigator.debugging.debugger import Refused
from investigator.domain import wording

_NEVER_SOURCE = (".git", ".venv/", "venv/", "node_modules/", "__pycache__/", "*.pyc", ".pytest_cache/", ".tox/")


def working_tree(scratch: ScratchRepository, source: Repository, head: str | None, out: Path) -> str:
    """With what is not committed, and without what Git ignores."""
    root = source.root
    inside = [f"/{out.resolve().relative_to(root)}/"] if out.resolve().is_relative_to(root) else []
    (ignored := scratch.root / "ignored").write_bytes(
        os.fsencode("\n".join((*_own_ignores(source), *_NEVER_SOURCE, *inside)))
    )
    scratch.run("read-tree", head or "--empty")
    scratch.run(
        "-c", f"core.excludesFile={ignored}", f"--work-tree={root}", "add", "--all", "--ignore-errors", fine=(0, 1)
    )
    return scratch.text("write-tree")


def ignored_modules(scratch: ScratchRepository, root: Path, tree: str) -> dict[str, TreeEntry]:
    """Builds leave them among the source, as with `_version.py` or an extension, and the rest cannot run without."""
    files = scratch.files(tree)
    folders = {Path(path).parent for path in files if path.endswith(".py")}
    found = [one for folder in folders for pattern in ("*.py", "*.so") for one in (root / folder).glob(pattern)]
    found += (one for folder in ("", "src") for one in (root / folder).glob("*.egg-info/*"))
    names = sorted({str(one.relative_to(root)) for one in found} - files.keys())
    return _stored(scratch, root, [name for name in names if is_plain(root, name)])


def _stored(scratch: ScratchRepository, root: Path, names: Iterable[str]) -> dict[str, TreeEntry]:
    """Those that can be read, in one call."""
    files = {name: root / name for name in names if str(root / name).isprintable()}
    readable = {name: file for name, file in files.items() if os.access(file, os.R_OK) and file.is_file()}
    blobs = scratch.store_files(list(readable.values()))
    return {name: TreeEntry(FILE, blob) for name, blob in zip(readable, blobs, strict=True)}


def _own_ignores(source: Repository) -> Iterator[str]:
    """The user's and the clone's, which often name the files with secrets. The scratch repository has neither."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    for where in (
        ("config", "--path", f"--default={usual}", "core.excludesFile"),
        ("rev-parse", "--git-path", "info/exclude"),
    ):
        with suppress(GitError, OSError):
            yield os.fsdecode((source.root / source.text(*where)).read_bytes())


def recorded_tree(
    scratch: ScratchRepository, root: Path, files: Mapping[str, tuple[str, str]], sources: Mapping[str, str]
) -> str:
    """Each file is in the history, in the recording or still in the folder. Raises Refused."""
    entries = {path: TreeEntry(*entry) for path, entry in files.items()}
    listed = "".join(f"{entry.blob}\n" for entry in entries.values()).encode()
    found = scratch.text("cat-file", "--batch-check=%(objecttype)", given=listed).split("\n")
    missing = [
        path for path, kind in zip(entries, found, strict=False) if kind != "blob" and entries[path].mode != SUBMODULE
    ]
    stored = _stored(scratch, root, missing)  # Most are still as they were.
    others = (path for path in missing if path not in stored or stored[path].blob != entries[path].blob)
    lost = [path for path in others if not _restored(scratch, root / path, entries[path], sources.get(path))]
    if lost:
        raise Refused(f"the run cannot be repeated, since {wording.listed(lost)} in {root} changed or went")
    scratch.run("read-tree", "--empty")
    return scratch.tree_with(scratch.text("write-tree"), entries)


def _restored(scratch: ScratchRepository, file: Path, entry: TreeEntry, source: str | None) -> bool:
    contents = [] if source is None else [source.encode(), source.replace("\n", "\r\n").encode()]
    with suppress(OSError):
        if file.is_symlink() or file.is_file():
            contents.append(os.fsencode(file.readlink()) if file.is_symlink() else file.read_bytes())
    return any(scratch.store(content).blob == entry.blob for content in contents)
