"""Points libraries at download and compile caches of ours, so that no directory of the user's has to be writable."""

import hashlib
import os
from collections.abc import Callable
from functools import partial

from ..environment import get_user_variable, override_variable
from .mirror import mirror_directory

COMPILE_CACHES = (
    *("TRITON_CACHE_DIR", "CUDA_CACHE_PATH", "NUMBA_CACHE_DIR"),
    *("TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR", "HF_MODULES_CACHE"),
)


def _get_path(name: str, default: str) -> str:
    return os.path.expandvars(os.path.expanduser(get_user_variable(name) or default))


def _get_cache_home(name: str) -> str:
    return os.path.join(_get_path("XDG_CACHE_HOME", "~/.cache"), name)


def _get_hugging_face_home(name: str) -> str:
    return os.path.join(_get_path("HF_HOME", _get_cache_home("huggingface")), name)


# Variable → the library's default directory, and the depth at which it creates a new download.
DOWNLOAD_CACHES: dict[str, tuple[Callable[[], str], int]] = {
    "HF_HUB_CACHE": (lambda: _get_path("HUGGINGFACE_HUB_CACHE", _get_hugging_face_home("hub")), 1),
    "HF_DATASETS_CACHE": (lambda: _get_hugging_face_home("datasets"), 1),
    "TORCH_HOME": (lambda: _get_cache_home("torch"), 3),
}


_mirrors: set[str] = set()


def is_cached(path: str) -> bool:
    """Whether a library found `path` in its download cache."""
    return path.startswith(tuple(_mirrors))


def _mirror_download_cache(root: str, name: str) -> str:
    """Called as the library reads its variable, by when the script may have chosen a directory of its own."""
    get_default, depth = DOWNLOAD_CACHES[name]
    source = os.path.abspath(_get_path(name, get_default()))
    if source.startswith(root):
        return source
    mirror = f"{root}/{name.lower()}-{hashlib.blake2s(os.fsencode(source), digest_size=6).hexdigest()}"
    mirror_directory(source, mirror, depth)
    _mirrors.add(mirror)
    return mirror


def redirect_caches(root: str) -> None:
    """Call it before those libraries are imported. `root` must exist."""
    for name in DOWNLOAD_CACHES:
        override_variable(name, partial(_mirror_download_cache, root, name))
    for name in COMPILE_CACHES:
        directory = f"{root}/{name.lower()}"
        # Numba finds its settings by listing the environment.
        os.environ.setdefault(name, directory)
        override_variable(name, partial(str, directory), export=True)
    # Xet transfers files in native code, and the shared blob store would be inside the user's cache.
    for name in ("HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_SHARED_BLOBS"):
        override_variable(name, lambda: "1", export=True)
