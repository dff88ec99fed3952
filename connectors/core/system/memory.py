"""Giving memory back to the system."""

import ctypes
import gc


def release_memory() -> None:
    """glibc keeps freed memory for reuse, which for an idle process is as much as its largest job needed."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc has it.
        trim(0)
