import time


def eventually(condition, patience=120):
    """Waits for what another process is certain to do. The limit only turns a hang into a failure."""
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
