"""Each action, in Chromium, on mail that the real watcher has filed in a Maildir and in Dovecot."""

import re
from base64 import b64encode
from pathlib import Path

import pytest
from playwright.sync_api import expect

from spamfilter import SpamFilter
from tests.review.harness import record, row, running, served, settings_for
from tests.upkeep.test_report import HOSTILE
from tests.watch.harness import variant

SPAMMER = "vip@fast-profit.example.net"

expect.set_options(timeout=30_000)


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def click(page, name, within=""):
    with page.expect_navigation():
        page.locator(within or "body").get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name).first.click()


def said(page):
    return page.inner_text("#said")


def lessons(watch):
    """The lessons beyond the sample's, once the watcher has seen all that was done."""
    watch()
    return [(each.label, each.teacher) for each in watch.entries() if each.teacher != "api"]


def test_in_a_browser_mail_is_corrected_and_that_is_undone(watch, owner, spam, ham, review, page):
    owner.deliver(spam)
    owner.deliver(ham)
    watch()
    before = owner.contents()
    assert owner.folders_of(spam) == ["Junk"]
    page.goto(url := review(settings_for(owner)))
    expect(page.locator(".line")).to_have_count(1)

    click(page, "Not spam", ".line")
    assert said(page) == "Learned 1 message as good mail, and moved it to the Inbox."
    expect(page.get_by_role("status").first).to_have_text(said(page))
    assert lessons(watch) == [("ham", "review")]
    assert owner.folders_of(spam) == ["INBOX"]
    expect(page.get_by_text("No junked mail is waiting")).to_be_visible()

    page.keyboard.press("/")
    page.keyboard.type("release plan")
    press(page, "Enter")
    page.keyboard.press("j")
    press(page, "Enter")
    expect(page.locator(".letter")).to_be_visible()
    press(page, "s")
    assert page.url.startswith(f"{url}mail?search=release+plan")
    expect(page.locator(".line")).to_contain_text("Now spam")
    assert lessons(watch) == [("ham", "review"), ("spam", "review")]
    assert owner.folders_of(ham) == ["Junk"]

    click(page, "Undo")
    assert said(page) == "Undone."
    press(page, "u")  # the action before that
    assert lessons(watch) == []
    assert [each[:2] for each in owner.contents()] == [each[:2] for each in before]
    page.goto(url)
    expect(page.locator(".line")).to_have_count(1)


def test_in_a_browser_a_selection_and_a_wave(watch, owner, spam, unseen, review, page):
    wave, others = [variant(spam, n) for n in range(3)], [unseen["spam-ja"], unseen["spam-zh"]]
    for raw in wave + others:
        owner.deliver(raw)
    watch()
    page.goto(review(settings_for(owner)))
    expect(page.locator(".line:visible")).to_have_count(3)

    click(page, "Not spam", ".wave > .line")
    assert said(page) == "Learned 3 messages as good mail, and moved them to the Inbox."
    assert [owner.folders_of(raw) for raw in wave + others] == [["INBOX"]] * 3 + [["Junk"]] * 2
    press(page, "u")

    page.get_by_label("Select all in this list").check()
    page.locator(".wave [data-all]").uncheck()
    expect(page.locator(".selection output")).to_have_text("2 selected")
    click(page, "Not spam", ".selection")
    assert lessons(watch) == [("ham", "review")] * 2
    assert [owner.folders_of(raw) for raw in wave + others] == [["Junk"]] * 3 + [["INBOX"]] * 2

    for key in "jx":
        page.keyboard.press(key)
    expect(page.locator(".selection output")).to_have_text("3 selected")
    press(page, "d")
    expect(page.locator(".line")).to_have_count(0)
    press(page, "u")
    page.keyboard.press("j")
    press(page, "s")
    assert said(page) == "Learned 3 messages as spam."
    assert lessons(watch) == [("ham", "review")] * 2 + [("spam", "review")] * 3


def test_in_a_browser_a_sender_is_listed_with_their_mail(watch, owner, spam, review, page):
    theirs = [variant(spam, n) for n in range(2)]
    for raw in theirs:
        owner.deliver(raw)
    watch()
    page.goto(review(settings_for(owner)))
    follow(page, "Congratulations")
    click(page, "Allow")
    assert said(page) == f"{SPAMMER} is allowed."
    expect(page.get_by_role("heading", name="2 messages in Junk")).to_be_visible()
    page.locator(".line input").first.uncheck()
    click(page, "Move to the Inbox")
    assert lessons(watch) == [("ham", "review")]
    assert sorted(owner.folders_of(raw) for raw in theirs) == [["INBOX"], ["Junk"]]

    follow(page, "Senders")
    page.get_by_label("An address or @domain").fill("@Fast-Profit.example.net ")
    click(page, "Block", "form.fields")
    click(page, "Move to Junk")
    assert lessons(watch) == [("spam", "review")]
    assert [owner.folders_of(raw) for raw in theirs] == [["Junk"]] * 2
    click(page, f"Remove {SPAMMER}")
    with SpamFilter(watch.db) as spam_filter:
        assert spam_filter.senders() == [("", "block", "@fast-profit.example.net")]
        for _ in range(5):
            press(page, "u")
        assert spam_filter.senders() == []
    assert lessons(watch) == []
    assert [owner.folders_of(raw) for raw in theirs] == [["Junk"]] * 2


def test_in_a_browser_a_message_is_explained_until_it_has_gone(watch, owner, spam, review, page):
    owner.deliver(spam)
    watch()
    owner.move(spam, "Junk", "Trash")
    flags = owner.contents()
    page.goto(review(settings_for(owner)))
    follow(page, "Congratulations")
    expect(page.locator(".reasons .spam").first).to_contain_text("Its wording")
    expect(page.locator(".check")).to_contain_text("Not verified")
    expect(page.locator("#text")).to_contain_text("Now in Trash")
    assert "guaranteed" in " ".join(page.locator(".letter mark.spam").all_inner_texts())
    assert page.locator("#text .host").all_inner_texts() == ["fast-profit.example.net"]
    assert owner.contents() == flags  # looking does not mark it as read

    owner.delete(spam, "Trash")
    follow(page, "Back to the list")
    click(page, "Not spam", ".line")
    assert "Not changed: the message is no longer in the mailbox." in said(page)
    follow(page, "See what can be done")
    expect(page.get_by_role("heading", name="The message has gone")).to_be_visible()
    click(page, "Dismiss")
    expect(page.get_by_text("No junked mail is waiting")).to_be_visible()
    assert lessons(watch) == []
    follow(page, "Overview")
    expect(page.locator(".line", has_text=owner.location)).to_contain_text("Working")


def test_in_a_browser_a_doubtful_lesson_is_put_right(trained_db, spam, review, page):
    with SpamFilter(trained_db) as spam_filter:
        spam_filter.train(spam, "ham")
        spam_filter.train("One more, so that the slip is not the newest.", "ham")

        def totals():
            return spam_filter.status()[1:3]

        page.goto(review() + "lessons")
        slip = page.locator(".line").first
        expect(slip).to_contain_text("Claim your $2,000 cash bonus")
        click(page, "Spam", ".line >> nth=0")
        assert totals() == (31, 31)
        click(page, "Undo")
        assert totals() == (30, 32)
        page.locator(".line", has_text="$2,000").first.get_by_text("Take back").click()
        click(page, "Take it back")
        assert totals() == (30, 31)


@pytest.mark.parametrize("kind", ["maildir"])
def test_in_a_browser_hostile_mail_stays_text(owner, trained_db, review, page):
    html = """<p>Dear &lt;b&gt;you&lt;/b&gt;, \u202egpj.exe <script>document.title='run'</script>
        <img src="http://pixel.example/a.gif"><link rel=stylesheet href="http://css.example/">
        <a href="http://bank.example@evil.example.com/">http://bank.example/</a>
        <a href="https://www.google.com/url?q=http://p\u0430ypal.example/">here</a>"""
    for number, text in enumerate(HOSTILE):
        encoded = f"=?utf-8?b?{b64encode(text.encode()).decode()}?="
        head = f"From: {encoded} <a@b.example>\nSubject: {encoded}\nMessage-ID: <{number}@b>\n"
        raw = f"{head}Content-Type: text/html; charset=utf-8\n\n{html}".encode()
        owner.deliver(raw)
        served(trained_db, raw, verdict="unsure")
        with SpamFilter(trained_db) as spam_filter:
            spam_filter.train(raw, "spam", correction=True)
    record(trained_db, row("\u202eturned\x1b", HOSTILE[1], "unsure", message_id=HOSTILE[0]))
    url = review(settings_for(owner))
    offer = "senders/mail?how=block&entry=a@b.example"
    for path in ["", "mail", "lessons", "overview", offer, "senders", "mail/5", "mail/1"]:
        page.goto(url + path, wait_until="networkidle")
        text = page.text_content("main")
        if not re.fullmatch(r"senders|mail/\d", path):
            assert all(each in text for each in HOSTILE), path
        assert not re.search("[\u202e\x1b]", text)
        assert page.locator("main :is(script, img, iframe, link, meta, style)").count() == 0
        assert page.title().endswith("spamfilter")
        links = page.eval_on_selector_all("a", "links => links.map(link => link.href)")
        assert all(link.startswith(url) for link in links)
    assert "Dear <b>you</b>, gpj.exe" in page.inner_text(".letter")
    hosts = page.locator("#text .host").all_inner_texts()
    assert {"evil.example.com", "xn--pypal-4ve.example"} <= set(hosts)


def test_in_a_browser_the_demo_opens_fits_a_phone_and_names_its_controls(page, tmp_path):
    arguments = tmp_path / "arguments"
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$@" > {arguments}.new; mv {arguments}.new {arguments}\n')
    browser.chmod(0o700)
    with running(["demo", "--review"], DISPLAY="none", BROWSER=str(browser)) as url:
        for _ in range(300):
            if not arguments.exists():
                page.wait_for_timeout(100)
        given = arguments.read_text().strip()
        assert url.split("/")[3] not in given  # or any user could read the key with ps
        assert Path(given.removeprefix("file://")).stat().st_mode & 0o777 == 0o600
        page.goto(given)
        page.wait_for_url(url)
        page.set_viewport_size({"width": 320, "height": 640})
        for path in ["", "mail", "mail/4", "senders", "lessons", "overview"]:
            page.goto(url + path, wait_until="networkidle")
            assert page.evaluate("document.documentElement.scrollWidth") == 320, path
            tree = page.locator("body").aria_snapshot()
            assert "heading" in tree
            assert not re.search(r"- (button|link|checkbox|\w*box)(?! \")", tree), path
        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.emulate_media(color_scheme="dark")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light

        page.goto(url)
        page.keyboard.press("?")
        page.get_by_label("Use these keys").uncheck()
        page.keyboard.press("j")
        expect(page.locator(".subject:focus")).to_have_count(0)
    assert not Path(given.removeprefix("file://")).exists()
