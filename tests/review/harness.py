"""Run `review` as the command, and ask it for pages."""

import os
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from spamfilter import SpamFilter
from spamfilter.mail.verdict_headers import Judgement


@contextmanager
def running(words, **environment):
    """Yield the page's address. The command must then stop cleanly, and have logged no key."""
    without_desktop = {k: v for k, v in os.environ.items() if not k.endswith("DISPLAY")}
    process = subprocess.Popen(
        [sys.executable, "-m", "spamfilter", *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=without_desktop | {"SSH_CONNECTION": "none"} | environment,
    )
    try:
        url = process.stdout.readline().strip()
        assert url, process.stderr.read()
        yield url
        process.terminate()
        output, log = process.communicate(timeout=30)
        assert (process.returncode, output) == (0, ""), log
        assert "Traceback" not in log, log
        assert urlsplit(url).path not in log
    finally:
        process.kill()
        process.communicate()


def ask(url, form=None, **headers):
    """Return a reply, with its `text`. A form is posted as from the page itself."""
    parts = urlsplit(url)
    target = url.partition(parts.netloc)[2]
    with closing(HTTPConnection(parts.netloc, timeout=60)) as connection:
        if form is not None:
            usual = {"Content-Type": "application/x-www-form-urlencoded"}
            headers = usual | {"Origin": f"http://{parts.netloc}"} | headers
        method, body = ("GET", None) if form is None else ("POST", urlencode(form, doseq=True))
        connection.request(method, target, body, {k: v for k, v in headers.items() if v})
        reply = connection.getresponse()
        reply.text = reply.read().decode()
    return reply


def act(url, path, form):
    """Post a form, and return the text of the page that it leads to."""
    reply = ask(url + path, form)
    assert reply.status == 303, reply.text
    return ask(f"http://{urlsplit(url).netloc}{reply.headers['Location']}").text


def settings_for(owner):
    lines = [f'{key} = "{value}"' for key, value in owner.options.items()]
    return "\n".join(["[[watch.mailboxes]]", f'location = "{owner.location}"', *lines])


def row(subject="Hello", user="", verdict="ham", age=0, **others):
    recorded = Judgement(verdict, subject=subject, sender="a@b.example").recorded(user)
    return recorded._replace(judged_at=recorded.judged_at - age, **others)


def record(db, *rows):
    with SpamFilter(db) as spam_filter:
        spam_filter.verdicts.add("serve", {}, rows)


def served(db, raw, user="", **changes):
    """Record a message as the daemon does."""
    with SpamFilter(db) as spam_filter:
        record(db, spam_filter.judgement(raw).recorded(user, "4ABC")._replace(**changes))


def bytes_of(path):
    return b"".join(each.read_bytes() for each in path.parent.glob(f"{path.name}*"))
