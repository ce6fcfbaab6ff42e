"""`spamfilter serve`: the daemon."""

from typing import Any

import click

from spamfilter.cli.options import Options


@click.command("serve")
@click.option("--milter", metavar="ADDR", help="Serve Postfix or Sendmail here.")
@click.option("--spamd", metavar="ADDR", help="Serve spamc, Exim or aiospamc here.")
@click.option("--http", metavar="ADDR", help="Serve rspamd's clients, and /metrics, here.")
@click.option("--workers", type=int, metavar="N", help="Scoring processes. Default: one a core.")
@click.option("--socket-group", metavar="GROUP", help="Let this group use the Unix sockets.")
@click.option(
    "--reject-score",
    type=float,
    metavar="POINTS",
    help="Reject mail from this score up. Spam starts at 5.0. Default: only tag.",
)
@click.option(
    "--tell-over-tcp/--no-tell-over-tcp",
    default=None,
    help="Let anyone who can reach a TCP spamd or HTTP address teach the filter. Default: no.",
)
@click.option(
    "--personal-models/--no-personal-models",
    default=None,
    help="Give each user a model of their own. Default: no.",
)
@click.option("--retrain-every", metavar="TIME", help="Retrain at this interval, such as 24h.")
@click.pass_obj
def command(options: Options, /, retrain_every: str | None, **chosen: Any) -> None:
    """Run the daemon that judges a mail server's traffic.

    It speaks the milter protocol, spamd's, and rspamd's HTTP.

    ADDR is unix:PATH or HOST:PORT. With no address here or in the settings, spamd listens on
    127.0.0.1:7830 and the milter on 127.0.0.1:7831. The log goes to stderr. SIGTERM finishes
    the messages in flight.

    \b
    Example:
      spamfilter serve --milter 127.0.0.1:7831 --spamd unix:/run/spamfilter/spamd.sock
    """
    from spamfilter.serve.daemon import serve

    serve(options.settings(serve=chosen, retrain={"every": retrain_every or None}))
