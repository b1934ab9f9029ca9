"""What a user's mistake raises."""

from collections.abc import Iterator
from contextlib import contextmanager

_EXTRAS = {
    "export": ("onnx",),
    "train": ("torch", "sklearn", "scipy", "jinja2", "filelock", "threadpoolctl"),
    "all": (
        *("fastapi", "starlette", "pydantic", "uvicorn", "optuna", "huggingface_hub", "tokenizers", "transformers"),
        *("pyarrow", "python_calamine", "xlsxwriter"),
    ),
}


class DPCNNError(ValueError):
    """Bad input or settings. The message names the cause and the cure; the command prints it without a traceback."""


class MissingExtra(ImportError):
    """A feature was used whose libraries are not installed."""


@contextmanager
def needing_extras() -> Iterator[None]:
    """Turn a failed import of an optional library into one line that names the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        for extra, modules in _EXTRAS.items():
            if module in modules:
                raise MissingExtra(
                    f'This needs {module}, which comes with an extra: install "dpcnn[{extra}]".'
                ) from None
        raise


@contextmanager
def keeping_interrupts() -> Iterator[None]:
    """Numba turns a Ctrl-C that lands while it returns a result into a SystemError."""
    try:
        yield
    except SystemError as error:
        cause = error.__cause__
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise
