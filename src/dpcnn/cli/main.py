"""The `dpcnn` command. Each subcommand imports what it needs when it runs, so that all of them start quickly."""

import atexit
import gc
import logging
import os
import sys

import typer

from dpcnn.cli import demo, evaluating, exporting, inspecting, learning, predicting, reviewing, serving
from dpcnn.cli.signals import stopping_cleanly
from dpcnn.errors import DPCNNError, MissingExtra, keeping_interrupts, needing_extras
from dpcnn.memory import keep_freed_memory
from dpcnn.terminal import printable

app = typer.Typer(
    help="Train and use text classifiers built on Deep Pyramid CNNs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    learning.train,
    predicting.predict,
    evaluating.evaluate,
    inspecting.explain,
    reviewing.audit,
    reviewing.suggest,
    reviewing.calibrate,
    learning.pretrain,
    learning.tune,
    serving.serve,
    exporting.export,
    inspecting.info,
    demo.demo,
):
    app.command()(command)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)  # looked up now: a progress bar may have wrapped it


def main() -> None:
    # Idle BLAS threads spin against ours, and starting them is a good part of NumPy's import time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    gc.set_threshold(100_000)  # imports make many objects and no garbage; nor is a last collection of any use
    atexit.register(gc.freeze)
    keep_freed_memory()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log = logging.getLogger("dpcnn")
    log.addHandler(_Notices())
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.WARNING)
    log.propagate = False
    try:
        with needing_extras(), keeping_interrupts(), stopping_cleanly():
            app(prog_name="dpcnn")
    except (DPCNNError, MissingExtra) as error:
        sys.exit(f"Error: {printable(error)}")
    except OSError as error:
        sys.exit(printable(f"Error: {error.strerror or error}" + (f": {error.filename}" if error.filename else ".")))
    except KeyboardInterrupt:
        sys.exit(130)
    except MemoryError:
        sys.exit("Error: out of memory. Use fewer rows or threads, or smaller settings.")
