from collections.abc import Callable

def start(is_skipped: Callable[[str], bool], /) -> None:
    """It is asked once about each file, by its name."""

def stop() -> None:
    """From the next frame on, all is traced."""
