import time


def eventually(look, timeout=60, what="the condition"):
    """The first true value that `look` returns. The timeout only ends a hang; it measures nothing."""
    started = time.monotonic()
    while not (found := look()):
        if (waited := time.monotonic() - started) > timeout:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(min(0.05 + waited / 5, 0.5))  # Asking often takes the CPU from what is waited for.
    return found
