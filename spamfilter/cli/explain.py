"""`spamfilter explain`, `tokens` and `demo`: showing how a message is judged."""

import json
import os

import click

from spamfilter.cli.classify import plain_line
from spamfilter.cli.inputs import PATH, MailCommand, labelled_mail, messages, one_message
from spamfilter.cli.options import Options
from spamfilter.cli.output import Skipped, note_if_untrained
from spamfilter.results import Explanation
from spamfilter.system.bundled import bundled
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
def explain(options: Options, path: str, top: int, as_json: bool) -> None:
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
            print(json.dumps({"source": path, **_evidence(explanation)}))
        else:
            _print_explanation(path, explanation, spam_filter.thresholds, top)
        note_if_untrained(spam_filter)


def _evidence(explanation: Explanation) -> dict[str, object]:
    return explanation.result._asdict() | {
        "rule": explanation.rule,
        "sender": explanation.sender,
        "standing": explanation.standing,
        "standing_reason": explanation.standing_reason,
        "fields": [
            field._asdict() | {"tokens": dict(field.tokens)} for field in explanation.fields
        ],
    }


def _print_explanation(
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


@click.command("tokens", cls=MailCommand)
@click.argument("path", type=PATH)
@click.pass_obj
def tokens(options: Options, path: str) -> None:
    """List the tokens that the model counts, one a line. No store is needed.

    \b
    Example:
      spamfilter --model multinomial tokens message.eml
    """
    skipped = Skipped()
    with options.open() as spam_filter:
        for message in messages([path], skipped):
            print(*(f"{printable(t)}\n" for t in spam_filter.tokens(message.raw)), sep="", end="")
    skipped.fail_if_any()


@click.command("demo")
@click.option("--review", is_flag=True, help="Open the review page on the sample instead.")
@click.pass_obj
def demo(options: Options, review: bool) -> None:
    """Try the filter on a bundled sample of mail.

    It trains a scratch store, then classifies and explains. Your own store is not touched.

    \b
    Example:
      spamfilter demo
    """
    from spamfilter.filter import SpamFilter

    if review:
        _review_the_sample()
        return
    sample = bundled("corpora/sample")
    lessons = labelled_mail([f"{sample}/spam.mbox"], [f"{sample}/ham.mbox"], [])
    unseen = {name: one_message(f"{sample}/new/{name}") for name in os.listdir(f"{sample}/new")}
    with SpamFilter(":memory:", options.model) as scratch:
        tally = scratch.train_many(lessons)
        print(f"Learned {tally.spam} spam and {tally.ham} ham from the model-written sample.")
        print("\nMail that it has not seen:\n")
        for name, raw in sorted(unseen.items()):
            print(plain_line(name, scratch.classify(raw)), end="")
        print("\nOne verdict, explained:\n")
        name = "spam-en.eml"
        _print_explanation(name, scratch.explain(unseen[name]), scratch.thresholds, top=2)
    print("\nSee and correct such verdicts in a web page: spamfilter demo --review")
    print("Now with your own mail: spamfilter train --spam PATH... --ham PATH...")


def _review_the_sample() -> None:
    from tempfile import TemporaryDirectory

    from spamfilter.cli.review import ANY_LOCAL_PORT
    from spamfilter.review.sample import sample_filter
    from spamfilter.review.server import serve

    with TemporaryDirectory(prefix="spamfilter-demo-") as folder, sample_filter(folder) as scratch:
        serve(scratch, ANY_LOCAL_PORT, opens=True)
