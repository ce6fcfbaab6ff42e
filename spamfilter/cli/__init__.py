"""The command line. A command's module is loaded only when the command is called."""

import gc
import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from spamfilter.cli.options import Options
from spamfilter.cli.output import EXIT_ERROR, complain
from spamfilter.errors import SpamFilterError
from spamfilter.settings import MODELS

# The module and the function of each command, in the order of --help.
COMMANDS = {
    "setup": "setup.command",
    "train": "train.command",
    "classify": "classify.command",
    "explain": "explain.explain",
    "tokens": "explain.tokens",
    "forget": "lessons.forget",
    "senders": "senders.command",
    "status": "upkeep.status",
    "demo": "explain.demo",
    "filter": "filter.command",
    "serve": "serve.command",
    "watch": "watch.command",
    "retrain": "upkeep.retrain",
    "review": "review.review",
    "verdicts": "review.verdicts",
    "history": "lessons.history",
    "doctor": "upkeep.doctor",
    "evaluate": "evaluate.command",
    "report": "review.report",
    "export": "upkeep.export",
    "import": "upkeep.import_",
}

# Exit code 2 means "unsure" to the scripts that call `classify --exit-code`.
click.UsageError.exit_code = EXIT_ERROR


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, function = COMMANDS[cmd_name].split(".")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), function)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            outcome = super().invoke(ctx)
            sys.stdout.flush()
        except click.NoSuchOption as error:
            if any(error.option_name in option.opts for option in self.params):
                hint = f"{error.option_name} goes before the command's name"
                raise click.UsageError(hint, error.ctx) from None
            raise
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except (SpamFilterError, OSError) as error:
            complain(str(error))
            ctx.exit(EXIT_ERROR)
        return outcome


@click.group("spamfilter", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--db",
    envvar="SPAMFILTER_DB",
    type=click.Path(readable=False),
    metavar="PATH_OR_URL",
    help="The store. Also SPAMFILTER_DB.",
)
@click.option(
    "--config",
    envvar="SPAMFILTER_CONFIG",
    type=click.Path(readable=False),
    metavar="FILE",
    help="The TOML settings file. Also SPAMFILTER_CONFIG.",
)
@click.option("--user", metavar="NAME", help="Use this user's lessons on top of the shared ones.")
# Checked with the settings rather than here, so that `filter` passes mail on despite a slip.
@click.option(
    "--model",
    metavar="NAME",
    help="adaptive (the default), multinomial or bernoulli.",
    shell_complete=lambda ctx, param, typed: [name for name in MODELS if name.startswith(typed)],
)
@click.version_option(package_name="spamfilter")
@click.pass_context
def main(ctx: click.Context, /, **options: str | None) -> None:
    """A naive Bayes spam filter that learns from your mail.

    \b
    Example:
      spamfilter train --spam Junk.mbox --ham Inbox.mbox
      spamfilter classify message.eml
    """
    ctx.obj = Options(**options)


def run() -> None:
    """Run the command line as the whole of a process."""
    # The arrays are small, so BLAS threads would only take time to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Little here forms cycles, and collecting them as often as Python does slows each import.
    gc.set_threshold(100_000)
    # A worker's collector would otherwise copy all the pages that it shares with us.
    os.register_at_fork(after_in_child=gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        main(prog_name="spamfilter")
    finally:
        gc.freeze()  # spares a last collection of everything
