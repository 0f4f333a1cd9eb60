"""Keeping freed memory for the next step of training or search."""

import ctypes
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3


def keep_freed_memory() -> None:
    """Asks glibc's allocator not to hand large freed blocks back to the system. Otherwise each
    step touches fresh pages for all its large tensors, which can take a quarter of its time."""
    if platform.libc_ver()[0] == "glibc":
        for name, megabytes in ((_TRIM_THRESHOLD, 512), (_TOP_PAD, 64), (_MMAP_THRESHOLD, 32)):
            ctypes.CDLL(None).mallopt(name, megabytes * 2**20)
