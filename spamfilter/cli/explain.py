"""`spamfilter explain`."""

import json

import click

from spamfilter.cli.classify import plain_line
from spamfilter.cli.inputs import PATH, MailCommand, one_message
from spamfilter.cli.options import Options
from spamfilter.cli.output import note_if_untrained
from spamfilter.results import Explanation
from spamfilter.system.terminal import printable


@click.command("explain", cls=MailCommand)
@click.argument("path", type=PATH)
@click.option(
    "--top",
    type=click.IntRange(0),
    default=5,
    show_default=True,
    metavar="N",
    help="Tokens to list in each field.",
)
@click.option("--json", "as_json", is_flag=True, help="Print all the evidence as JSON.")
@click.pass_obj
def command(options: Options, path: str, top: int, as_json: bool) -> None:
    """Show the evidence for a message's verdict, by field and token.

    A field is a part of the message, such as its subject, and a token is a word or another mark
    in it. The figures are log-odds: above zero for spam, and below for good mail (ham).

    \b
    Example:
      spamfilter explain message.eml
    """
    with options.open() as spam_filter:
        explanation = spam_filter.explain(one_message(path))
        if as_json:
            fields = [f._asdict() | {"tokens": dict(f.tokens)} for f in explanation.fields]
            print(
                json.dumps(
                    {
                        "source": path,
                        **explanation.result._asdict(),
                        "rule": explanation.rule,
                        "sender": explanation.sender,
                        "standing": explanation.standing,
                        "standing_reason": explanation.standing_reason,
                        "fields": fields,
                    }
                )
            )
        else:
            print_explanation(path, explanation, spam_filter.thresholds, top)
        note_if_untrained(spam_filter)


def print_explanation(
    source: str, explanation: Explanation, thresholds: tuple[float, float], top: int
) -> None:
    """Print each field's sum, with its strongest tokens and the sum of the rest beneath it."""
    print(plain_line(source, explanation.result))
    sender = f"The sender {printable(explanation.sender)}".rstrip()
    print(f"{sender} is {explanation.standing} ({explanation.standing_reason}).")
    print("The evidence, in log-odds: + points to spam, and - to good mail (ham).")
    for field in explanation.fields:
        is_rule = field.name == explanation.rule
        print(
            f"{field.log_odds:+9.3f}  {field.name}{' (the rule that decided)' if is_rule else ''}"
        )
        for token, value in field.tokens[:top]:
            print(f"{value:+18.3f}  {printable(token)}")
        if top and (rest := field.tokens[top:]):
            print(f"{sum(value for _, value in rest):+18.3f}  ({len(rest)} more)")
    ham_below, spam_from = thresholds
    print(
        f"{explanation.result.log_odds:+9.3f}  total"
        f" (ham below {ham_below:+.2f}, spam from {spam_from:+.2f})"
    )
