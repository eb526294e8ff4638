"""Entry point of the PyTorch worker: says what this interpreter has, imports torch once, and serves probes.

Any Python may be tried, so this file runs on old ones too, and answers before it imports anything slow.
"""

from __future__ import annotations

import gc
import importlib.util
import json
import os
import re
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

EVENTS = 3


def say(**event: object) -> None:
    os.write(EVENTS, (json.dumps(event) + "\n").encode())


def package_folders(name: str) -> list[Path]:
    spec = importlib.util.find_spec(name)
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or []]


def main() -> None:
    # Collections during the import find nothing to free, and take a fifth of its time.
    gc.disable()
    # Stated outright, because tempfile would quietly leave a full folder for one that nobody clears.
    tempfile.tempdir = sys.argv[1]
    sources = [file.read_text() for folder in package_folders("torch") for file in folder.glob("version.py")]
    version = re.search(r"__version__ = ['\"](.+?)['\"]", "".join(sources))
    if not version:
        return
    nccl = [str(file) for folder in package_folders("nvidia") for file in folder.glob("*/lib/libnccl.so.2")]
    say(type="hello", torchVersion=version[1], nccl=next(iter(nccl), None))
    try:
        from ddp_worker.process.server import serve
    except Exception:
        say(type="broken", traceback=traceback.format_exc())
        return
    serve(EVENTS, sys.argv[2])


try:
    main()
finally:
    # Node made this directory for us, and perhaps a link to it, but may have been killed.
    shutil.rmtree(os.path.realpath(sys.argv[1]), ignore_errors=True)
    if os.path.islink(sys.argv[1]):
        os.unlink(sys.argv[1])
# Unloading torch takes longer than a small check.
os._exit(0)
