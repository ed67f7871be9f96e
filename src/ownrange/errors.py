"""Tell a refusal of bad input from a fault in the program, though both are a `ValueError`."""

import dis
from collections.abc import Iterator
from contextlib import contextmanager


def is_refusal(error: BaseException) -> bool:
    """Whether a `raise` statement of this package made the error, with a message for the user.

    A `ValueError` that comes out of NumPy or JAX means that a check is missing or wrong.
    """
    trace = error.__traceback__
    if trace is None or not isinstance(error, ValueError):
        return False
    while trace.tb_next:
        trace = trace.tb_next
    # Compiled code has no frame of its own, so its errors also seem to start in ours.
    instruction = dis.opname[trace.tb_frame.f_code.co_code[trace.tb_lasti]]
    module = trace.tb_frame.f_globals.get("__name__", "")
    return module.startswith(f"{__package__}.") and instruction == "RAISE_VARARGS"


@contextmanager
def located(where: str, advice: str = "") -> Iterator[None]:
    """Put the file, marker or stratum before the message of any refusal. Faults pass unchanged."""
    try:
        yield
    except ValueError as error:
        if not is_refusal(error):
            raise
        raise ValueError(f"{where}: {error}{advice}") from None
