"""`spamfilter evaluate`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from spamfilter.cli.inputs import LabelledCommand, labelled_mail
from spamfilter.cli.options import Options
from spamfilter.cli.output import Skipped, progress_bars
from spamfilter.evaluation import measures
from spamfilter.evaluation.measures import HAM_LOST, Trace
from spamfilter.evaluation.replay import SCENARIOS, Corpus, Feedback, evaluate, play_scenario
from spamfilter.models.tuning import MIN_LESSONS
from spamfilter.settings import MODELS
from spamfilter.stats.conjugate import Rate


@click.command("evaluate", cls=LabelledCommand)
@click.option(
    "--as",
    "scenario",
    type=click.Choice(list(SCENARIOS), case_sensitive=False),
    help="Teach as the owner of a mailbox does, or as the users of a server do.",
)
@click.option(
    "--delay",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Late feedback: learn each message only after N more have been judged.",
)
@click.option("--corrections-only", is_flag=True, help="Learn only from wrong and unsure verdicts.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, readable=False, writable=True, path_type=Path),
    metavar="FILE",
    help="Draw the ROC and learning curves, as .png, .svg or .pdf.",
)
@click.pass_obj
def command(
    options: Options,
    /,
    scenario: str | None,
    delay: int,
    corrections_only: bool,
    as_json: bool,
    plot: Path | None,
    **mail: tuple[str, ...],
) -> None:
    """Measure how well the models would do on your mail.

    Each message is judged and then learned, in a scratch store: yours is not touched. An index
    is replayed in its own order; --spam and --ham are spread evenly through each other.

    \b
    Example:
      spamfilter evaluate --spam Junk.mbox --ham Inbox.mbox --plot curves.png
      spamfilter evaluate --as inbox --spam Junk.mbox --ham Inbox.mbox
    """
    if mail["index"] and (mail["spam"] or mail["ham"]):
        raise click.UsageError("an index sets the order, so it cannot go with --spam or --ham")
    if scenario and (delay or corrections_only):
        raise click.UsageError(
            "--as sets the feedback, so leave out --delay and --corrections-only"
        )
    settings = options.settings()
    models = [settings.model] if options.model else MODELS
    feedback = Feedback(delay, corrections_only)
    if plot:
        from spamfilter.evaluation import curves

        curves.check_target(plot)

    skipped = Skipped()
    with progress_bars() as progress:
        corpus = Corpus(labelled_mail(**mail), skipped, progress)
        corpus.require_both_classes()
        if not mail["index"]:
            corpus.interleave()
        if scenario:
            traces = play_scenario(scenario, corpus, settings, progress)
        else:
            traces = evaluate(corpus, settings, models, feedback, progress)

    if as_json:
        counts = {label: corpus.sizes[label] for label in ("spam", "ham")}
        counts |= {"duplicates": corpus.duplicates, "unreadable": skipped.count}
        figures = {model: _figures(trace) for model, trace in traces.items()}
        how = (
            {"as": scenario, "stages": figures}
            if scenario
            else feedback._asdict() | {"models": figures}
        )
        print(json.dumps(counts | how))
    else:
        _print_report(corpus, scenario, feedback, traces)
    if plot:
        curves.draw(traces).savefig(plot)
    skipped.fail_if_any()


def _figures(trace: Trace) -> dict[str, Any]:
    return {
        "one_minus_roca_percent": measures.roc_error(trace),
        "spam_missed_at": {
            str(lost): _rate_json(measures.spam_missed(trace, lost)) for lost in HAM_LOST
        },
        **{name: _rate_json(rate) for name, rate in measures.verdicts(trace)._asdict().items()},
        "reliability": [
            band._asdict() | {"spam": _rate_json(band.spam)} for band in measures.reliability(trace)
        ],
        "learning_curve": measures.learning_curve(trace),
    }


def _rate_json(rate: Rate) -> dict[str, Any]:
    share = rate.share if rate.trials else None
    return rate._asdict() | {"share": share, "interval": rate.interval()}


def _print_report(
    corpus: Corpus, scenario: str | None, feedback: Feedback, traces: Mapping[str, Trace]
) -> None:
    summary = f"Replayed {corpus.sizes['spam']:,} spam and {corpus.sizes['ham']:,} ham"
    if scenario:
        summary += f", as one {scenario} would get them"
    if feedback.corrections_only:
        summary += ", learning only from corrections"
    if feedback.delay:
        summary += f", with feedback delayed by {feedback.delay:,}"
    if corpus.duplicates:
        summary += f"; duplicates left out: {corpus.duplicates:,}"
    print(f"{summary}.")
    if scenario:
        print("The earlier half of each class is the past, and the later half is judged.")
    else:
        print(f"Verdicts count from when {MIN_LESSONS} of each class had been learned.")
    for model, trace in traces.items():
        print()
        _print_model(model, trace)


def _print_model(model: str, trace: Trace) -> None:
    rates = {
        f"Spam missed at {100 * lost:g}% ham lost": measures.spam_missed(trace, lost)
        for lost in HAM_LOST
    }
    if bands := measures.reliability(trace):
        names = ("Ham lost", "Spam caught", "Unsure")
        rates.update(zip(names, measures.verdicts(trace), strict=True))
    print(f"{model}: 1-ROCA% {measures.roc_error(trace):.4f}")
    rows = [(name, *_rate_cells(rate)) for name, rate in rates.items()]
    _print_table([("", "Share", "95% interval", "Messages"), *rows])
    if not bands:
        print(f"  No verdicts to count: no mail came after {MIN_LESSONS} lessons of each class.")
        return
    print()
    given = [
        (f"{band.low:g} to {band.high:g}", f"{band.predicted:.2%}", *_rate_cells(band.spam))
        for band in bands
    ]
    _print_table([("Probability", "Mean", "Were spam", "95% interval", "Messages"), *given])


def _rate_cells(rate: Rate) -> tuple[str, str, str]:
    if not rate.trials:
        return "-", "-", "none"
    low, high = rate.interval()
    return f"{rate.share:.2%}", f"{low:.2%} to {high:.2%}", f"{rate.events:,} of {rate.trials:,}"


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        print("", name.ljust(first), *map(str.rjust, cells, widths), sep="  ")
