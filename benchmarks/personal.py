"""Personal models on top of the shared one: `python -m benchmarks.personal INDEX...`.

Each index is one user's mail, which is scored and then learned. That user's shared model has
learned the other users' mail, or the mail of --shared, less any message that the user also has.
Every verdict counts, even those of a filter that has not yet learned enough to be sure.
"""

import numpy as np

from benchmarks import trials
from benchmarks.tables import table
from benchmarks.trials import Mail, Trial, counted, error_text, percent
from spamfilter.evaluation import measures
from spamfilter.evaluation.measures import Trace
from spamfilter.evaluation.replay import Feedback
from spamfilter.mail.identity import identity

FIRST = 200
HEAD = ["User", "Spam / ham", "Model", "1-ROCA%", "Ham lost", "Spam caught", "Unsure"]


def user_trials(mail: Mail, others: Mail) -> list[Trial]:
    """Return the trials of both models together, the personal alone, and the shared alone."""
    own = {identity(raw) for raw, _ in mail}
    shared = [(raw, label) for raw, label in others if identity(raw) not in own]
    return [
        Trial(mail, shared, Feedback(), user="user"),
        Trial(mail[:FIRST], feedback=Feedback()),
        Trial(mail, shared),
    ]


def row(user: str, model: str, trace: Trace) -> list[str]:
    """Return one line of a table."""
    lost, caught, unsure = measures.verdicts(trace._replace(is_ready=np.ones_like(trace.is_ready)))
    sizes, error = f"{caught.trials} / {lost.trials}", error_text(measures.roc_error(trace))
    return [user, sizes, model, error, counted(lost), percent(caught), percent(unsure)]


def main() -> None:
    """Run the benchmark."""
    options = trials.parser(__doc__)
    options.add_argument("--shared", metavar="INDEX", help="the shared model's lessons")
    args = options.parse_args()
    if len(args.indexes) < 2 and not args.shared:
        options.error("name two or more indexes, or --shared")
    users = trials.load(args.indexes)
    given = next(iter(trials.load([args.shared]).values())) if args.shared else None

    planned = []
    for mail in users.values():
        others = [item for other in users.values() if other is not mail for item in other]
        planned += user_trials(mail, given or others)
    traces = (outcome["adaptive"] for outcome in trials.run_all(planned, ["adaptive"], args.jobs))

    early, whole = [], []
    for user in users:
        both, personal, shared = next(traces), next(traces), next(traces)
        early.append(row(user, "shared and personal", both.part(slice(FIRST))))
        early.append(row(user, "personal alone", personal))
        whole += [row(user, "shared and personal", both), row(user, "shared alone", shared)]
    table(f"Each user's first {FIRST} messages", HEAD, early)
    table("The whole run", HEAD, whole)


if __name__ == "__main__":
    main()
