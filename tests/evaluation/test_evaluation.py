import json
import math
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from benchmarks import disguises, personal
from spamfilter import SpamFilter
from spamfilter.cli import main
from spamfilter.evaluation import curves, measures
from spamfilter.evaluation.measures import Trace
from spamfilter.evaluation.replay import Corpus, Feedback, evaluate, play
from spamfilter.mail.reading import read_message
from spamfilter.results import Result
from spamfilter.settings import MODELS, Settings
from spamfilter.sources.items import Message
from spamfilter.stats.conjugate import Rate
from tests.conftest import SAMPLE

MBOXES = ("--spam", SAMPLE / "spam.mbox", "--ham", SAMPLE / "ham.mbox")


def run(*args, **kwargs):
    return CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False, **kwargs)


def report(*args, **kwargs):
    result = run(*args, "--json", **kwargs)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout, parse_constant=pytest.fail)


def corpus_of(mail):
    return Corpus(((Message("", raw), label) for raw, label in mail), pytest.fail)


def write_index(folder, mail):
    for number, (raw, _) in enumerate(mail):
        (folder / f"{number}.eml").write_bytes(raw)
    lines = [f"{label} {number}.eml\n" for number, (_, label) in enumerate(mail)]
    (folder / "index").write_text("".join(lines))
    return folder / "index"


def scored(spam, ham):
    groups = (("spam", spam), ("ham", ham))
    return Trace.of([(label, True, Result("unsure", 0.5, s)) for label, g in groups for s in g])


@pytest.fixture(scope="module")
def mail(sample):
    corpus = corpus_of(sample)
    corpus.interleave()
    return list(corpus)


SCORES = st.lists(st.integers(-5, 5), min_size=1, max_size=30)


@given(SCORES, SCORES)
def test_roc_error_agrees_with_scikit_learn_despite_ties(spam, ham):
    trace = scored(spam, ham)
    expected = 100 * (1 - roc_auc_score(trace.is_spam, trace.scores))
    assert measures.roc_error(trace) == pytest.approx(expected, abs=1e-9)


@given(SCORES, SCORES, st.sampled_from([0.001, 0.1, 0.25]))
def test_spam_missed_is_the_best_that_any_threshold_does(spam, ham, lost):
    allowed = [t for t in range(-5, 7) if sum(s >= t for s in ham) <= lost * len(ham)]
    missed = sum(s < min(allowed) for s in spam)
    assert measures.spam_missed(scored(spam, ham), lost) == Rate(missed, len(spam))


def test_curves_follow_the_scores():
    trace = scored(spam=[1, 3], ham=[0, 2])
    assert np.array(measures.roc_curve(trace)).tolist() == [[0, 0.5], [0.5, 0]]
    assert measures.learning_curve(trace) == [(3, 0), (4, 25)]
    assert math.isnan(measures.roc_error(scored([1], [])))
    roc, learning = curves.draw({"adaptive": trace}).axes
    assert roc.lines[0].get_xydata().tolist() == [[0, 50], [50, 0]]
    assert learning.lines[0].get_xydata().tolist() == [[3, 0], [4, 25]]


def test_verdicts_and_reliability_leave_out_the_warm_up():
    trace = Trace.of(
        [
            ("ham", False, Result("spam", 0.5, 0)),
            ("ham", True, Result("spam", 1.0, 0)),
            ("ham", True, Result("ham", 0.0, 0)),
            ("ham", True, Result("unsure", 0.4, 0)),
            ("spam", True, Result("unsure", 0.6, 0)),
            ("spam", True, Result("spam", 1.0, 0)),
        ]
    )
    assert measures.verdicts(trace) == (Rate(1, 3), Rate(1, 2), Rate(2, 5))
    assert measures.reliability(trace) == [
        (0, 0.001, 0, Rate(0, 1)),
        (0.3, 0.7, 0.5, Rate(1, 2)),
        (0.999, 1, 1, Rate(1, 2)),
    ]


@pytest.mark.parametrize(
    ("feedback", "expected"),
    [
        (Feedback(), "a A b B c C d D"),
        (Feedback(delay=2), "a b c A d B"),
        (Feedback(corrections_only=True), "a b B c C d"),
        (Feedback(1, True), "a b c B d C"),
    ],
)
def test_feedback_decides_what_is_learned_and_when(feedback, expected):
    verdicts = {b"a": "spam", b"b": "ham", b"c": "unsure", b"d": "spam"}
    events = []

    def judge(raw):
        events.append(raw)
        return Result(verdicts[raw], 0.5, 0)

    spam = [(raw, "spam") for raw in verdicts]
    play(spam, [judge], lambda raw, label: events.append(raw.upper()), feedback)
    assert b" ".join(events).decode() == expected


@pytest.mark.parametrize("corrections_only", [False, True])
def test_each_model_gets_the_results_of_classify_then_train(tmp_path, mail, corrections_only):
    settings = Settings(alpha=0.3, junk_cost=2, unsure_cost=0.45)
    traces = evaluate(corpus_of(mail), settings, feedback=Feedback(0, corrections_only))
    assert tuple(traces) == MODELS
    for model, trace in traces.items():
        rows = []
        with SpamFilter(tmp_path / model, model, settings=settings) as spam_filter:
            for raw, label in mail:
                result = spam_filter.classify(raw)
                rows.append((label, spam_filter.missing is None, result))
                if not corrections_only or result.verdict != label:
                    spam_filter.train(raw, label)
        assert trace.is_ready.any()
        np.testing.assert_equal(tuple(trace), tuple(Trace.of(rows)))


def test_interleaving_spreads_the_classes_and_keeps_their_order():
    spam, ham = [b"s1", b"s2"], [b"h1", b"h2", b"h3", b"h4"]
    corpus = corpus_of([(raw, "spam") for raw in spam] + [(raw, "ham") for raw in ham])
    corpus.interleave()
    assert b" ".join(raw for raw, _ in corpus) == b"h1 s1 h2 h3 s2 h4"


def test_index_order_is_kept_and_mailboxes_are_interleaved(tmp_path, sample, mail):
    one = ("--model", "adaptive", "evaluate")
    assert report(*one, "--index", write_index(tmp_path, mail)) == report(*one, *MBOXES)
    one_sided = report(*one, "--index", write_index(tmp_path, sample))["models"]["adaptive"]
    assert one_sided["spam_caught"]["trials"] == 0
    assert one_sided["spam_caught"]["share"] is None


def test_duplicates_change_no_figure(tmp_path, mail):
    plain = report("evaluate", "--index", write_index(tmp_path, mail[:10]))
    repeats = [(b"Delivered-To: a@b.example\n" + raw, "ham") for raw, _ in mail[:4]]
    repeated = report("evaluate", "--index", write_index(tmp_path, mail[:10] + repeats))
    assert repeated == plain | {"duplicates": 4}


def test_the_users_store_is_untouched_and_no_scratch_is_left(tmp_path, trained_db, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = trained_db.read_bytes()
    figures = report("--db", trained_db, "--user", "a", "evaluate", *MBOXES)
    assert trained_db.read_bytes() == before
    assert not list(scratch.iterdir())
    assert figures == report("evaluate", *MBOXES)


def test_options_and_settings_reach_the_replay(tmp_path, mail):
    (config := tmp_path / "config.toml").write_text("unsure_cost = 1e-9\n")
    command = ("--model", "Adaptive", "evaluate", *MBOXES)
    usual = report(*command)["models"]
    assert list(usual) == ["adaptive"]
    unsure = usual["adaptive"]["unsure"]
    assert unsure["share"] < 1
    assert unsure["interval"] == list(Rate(unsure["events"], unsure["trials"]).interval())
    assert report("--config", config, *command)["models"]["adaptive"]["unsure"]["share"] == 1
    late = report(*command, "--delay", 3)["models"]["adaptive"]
    assert late["unsure"]["trials"] == unsure["trials"] - 3
    assert report(*command, "--corrections-only")["models"] != usual


def test_the_text_gives_the_figures_of_the_json():
    piped = (SAMPLE / "spam.mbox").read_bytes()
    text = run("evaluate", "--spam", "-", *MBOXES[2:], input=piped).stdout
    for model, figures in report("evaluate", *MBOXES)["models"].items():
        assert f"{model}: 1-ROCA% {figures['one_minus_roca_percent']:.4f}" in text
        assert "{events} of {trials}".format(**figures["spam_caught"]) in text


def test_little_mail_is_ranked_and_unreadable_mail_is_reported(tmp_path, mail):
    index = write_index(tmp_path, mail[:6])
    (tmp_path / "5.eml").unlink()
    result = run("evaluate", "--index", index)
    assert result.exit_code == 3
    assert "5.eml: no such file" in result.stderr
    assert "1-ROCA%" in result.stdout
    assert "No verdicts to count" in result.stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((), "name some mail"),
        (MBOXES[:2], "found no ham"),
        (MBOXES[2:], "found no spam"),
        (("--spam", MBOXES[1], "--ham", MBOXES[1]), "duplicates were left out"),
        (("--spam", "empty", "--ham", "empty"), "found no spam and no ham"),
        (("--index", "empty"), "lists no mail"),
        (("--index", "empty", *MBOXES), "cannot go with"),
        ((*MBOXES, "--delay", "-1"), "--delay"),
        ((*MBOXES, "--plot", "curves.txt"), "name the plot's format"),
        ((*MBOXES, "--plot", "nowhere/curves.png"), "no such folder"),
    ],
)
def test_bad_input_gets_a_clear_error(tmp_path, monkeypatch, args, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").touch()
    result = run("evaluate", *args)
    assert (result.exit_code, result.stdout) == (3, "")
    assert message in result.stderr


def test_plot_writes_a_picture(tmp_path):
    assert run("evaluate", *MBOXES, "--plot", tmp_path / "curves.PNG").exit_code == 0
    assert (tmp_path / "curves.PNG").read_bytes().startswith(b"\x89PNG")


def test_plot_without_matplotlib_fails_before_mail_is_read():
    program = "import sys; sys.modules['matplotlib'] = None; from spamfilter.cli import run; run()"
    args = ("evaluate", "--index", "missing", "--plot", "curves.png")
    done = subprocess.run([sys.executable, "-c", program, *args], capture_output=True, text=True)
    assert done.returncode == 3
    assert done.stderr == "spamfilter: --plot needs matplotlib: install the `plot` extra\n"


@pytest.mark.parametrize(
    "part",
    [
        b"\ncheap pills\n",
        b"Content-Transfer-Encoding: base64\n\nY2hlYXAgcGlsbHM=\n",
        b"Content-Type: text/html\nContent-Transfer-Encoding: quoted-printable\n\n"
        b"<body id=3Dx>cheap=20pills</body>\n",
    ],
)
@pytest.mark.parametrize(
    ("way", "expected"),
    [
        ("visible, before", ["agenda cheap pills", "", ""]),
        ("visible, after", ["cheap pills agenda", "", ""]),
        ("hidden", ["cheap pills", "agenda", ""]),
        ("decoy plain part", ["cheap pills", "", "agenda"]),
    ],
)
def test_the_benchmarks_padding_lands_where_it_claims(part, way, expected):
    reading = read_message(disguises.pad(b"Subject: offer\n" + part, way, [b"agenda"]))
    texts = (reading.text, reading.hidden, reading.unshown)
    assert [" ".join(text.split()) for text in texts] == expected


def test_the_benchmarks_shared_model_never_learns_the_users_mail(mail):
    copies = [(disguises.delivered(raw), label) for raw, label in mail[:4]]
    both, _, shared = personal.user_trials(mail[:10], copies + mail[10:])
    assert both.lessons == shared.lessons == mail[10:]
