"""`spamfilter demo`."""

import os

import click

from spamfilter.cli.classify import plain_line
from spamfilter.cli.explain import print_explanation
from spamfilter.cli.inputs import labelled_mail, one_message
from spamfilter.cli.options import Options
from spamfilter.system.bundled import bundled


@click.command("demo")
@click.option("--review", is_flag=True, help="Open the review page on the sample instead.")
@click.pass_obj
def command(options: Options, review: bool) -> None:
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
        print_explanation(name, scratch.explain(unseen[name]), scratch.thresholds, top=2)
    print("\nSee and correct such verdicts in a web page: spamfilter demo --review")
    print("Now with your own mail: spamfilter train --spam PATH... --ham PATH...")


def _review_the_sample() -> None:
    from tempfile import TemporaryDirectory

    from spamfilter.cli.review import ANY_LOCAL_PORT
    from spamfilter.review.sample import sample_filter
    from spamfilter.review.server import serve

    with TemporaryDirectory(prefix="spamfilter-demo-") as folder, sample_filter(folder) as scratch:
        serve(scratch, ANY_LOCAL_PORT, opens=True)
