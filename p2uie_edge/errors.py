from collections.abc import Iterator
from contextlib import contextmanager


class P2uieError(ValueError):
    """A problem that the user can fix. The message is one line that names the thing and the cause."""


def reason(error: BaseException) -> str:
    """The cause of a library's error, on one line and without the file name that OS errors append."""
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


@contextmanager
def extra(name: str, purpose: str) -> Iterator[None]:
    """Turns a missing optional package into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        target = f"'.[{name}]'" if name else "."
        fix = f"run `pip install {target}` in a clone of p2uie-edge"
        raise P2uieError(f"{purpose} needs {error.name}, which is not installed: {fix}") from error
