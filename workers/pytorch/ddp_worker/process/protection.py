"""Prepares a probe's overlay and temporary directory in the parent, and puts each forked process under the guard."""

import glob
import os
import re
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from ..guard import Guard
from ..guard.caches import redirect_caches
from ..guard.changes import Changes
from ..guard.kernel import restrict_writes
from ..guard.mirror import mirror_directory
from ..guard.trackers import tracker_environment
from ..guard.view import View, make_folders
from ..probe import FileChange, Probe
from . import events
from .stages import stage


def _find_numbered_siblings(path: str) -> list[str]:
    """`path`, and the entries beside it whose names differ only in their digits."""
    directory, name = os.path.split(path)
    pattern = r"\d+".join(map(re.escape, re.split(r"\d+", name)))
    siblings = glob.glob(f"{glob.escape(directory)}/*")
    return [path, *(sibling for sibling in siblings if re.fullmatch(pattern, os.path.basename(sibling)))]


def _apply_file_change(view: View, change: FileChange) -> None:
    place = view.locate(change["path"], follow=change["kind"] == "file")
    if change["kind"] == "removed":
        view.hide(place)
        if place.written:
            (shutil.rmtree if stat.S_ISDIR(place.mode) else os.unlink)(view.files + place.path)
    elif change["kind"] == "directory":
        make_folders(view.target(place))
    elif change["kind"] == "link":
        os.symlink(change["content"], view.target(place))
    else:
        Path(Changes(view).overwrite(place)).write_text(change["content"])


def _apply_initial_changes(view: View, probe: Probe) -> None:
    siblings = [sibling for path in probe.hidden_paths for sibling in _find_numbered_siblings(path)]
    for change in [*(FileChange(kind="removed", path=path, content="") for path in siblings), *probe.file_changes]:
        # Its directory is already hidden, or the parent of another rank has made the change.
        with suppress(FileNotFoundError, FileExistsError):
            _apply_file_change(view, change)


class Protection:
    """Created once, in the parent, before any library that has a cache is imported."""

    def __init__(self, cache_directory: str) -> None:
        self.scratch = os.path.realpath(tempfile.gettempdir())
        try:
            os.makedirs(cache_directory, exist_ok=True)
        except OSError:  # The home directory is read-only.
            cache_directory = tempfile.mkdtemp()
        self.writable = [self.scratch, os.path.realpath(cache_directory)]
        redirect_caches(self.writable[1])
        self.guard = Guard()

    def prepare(self, probe: Probe, directory: Path, shared_overlay: Path | None) -> None:
        self.temporary = str(directory / "t")
        # A job may have staged its data there.
        mirror_directory(os.path.abspath(probe.env.get("TMPDIR") or os.path.dirname(self.scratch)), self.temporary)
        (directory / "t" / os.path.basename(self.scratch)).unlink(missing_ok=True)
        self.overlay = os.path.realpath(shared_overlay or directory / "overlay")
        os.makedirs(self.overlay, exist_ok=True)
        _apply_initial_changes(View(self.overlay, []), probe)

    def activate(self, probe: Probe) -> None:
        """Call it in the forked process, before any thread starts."""
        os.environ.update(tracker_environment(), TMPDIR=self.temporary)
        tempfile.tempdir = self.temporary
        # A rename cannot cross mounts, so an overlay inside the scratch directory gets none of its own.
        overlays = [] if self.overlay.startswith(self.scratch + os.sep) else [self.overlay]
        if not restrict_writes([*self.writable, *overlays]):
            if probe.require_isolation:
                with stage("isolation"):
                    raise OSError("The kernel offers neither Landlock nor a mount namespace.")
            events.seen.add("no_kernel_guard")
        self.guard.activate(self.overlay, self.writable, probe.writable_hosts, events.seen.add)
