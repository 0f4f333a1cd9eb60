"""Keeping freed memory for the next step of training."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3


def keep_freed_memory() -> None:
    """Asks glibc's allocator not to hand large freed blocks back to the system. Otherwise each
    step touches fresh pages for all its large tensors, which can take a quarter of its time.

    It holds for the rest of the process. `KERAS_ATTNMEM_KEEP_FREED_MEMORY=0` turns it off.
    """
    is_wanted = os.environ.get("KERAS_ATTNMEM_KEEP_FREED_MEMORY") != "0"
    if is_wanted and platform.libc_ver()[0] == "glibc":
        for name, megabytes in ((_TRIM_THRESHOLD, 512), (_TOP_PAD, 64), (_MMAP_THRESHOLD, 32)):
            ctypes.CDLL(None).mallopt(name, megabytes * 2**20)
