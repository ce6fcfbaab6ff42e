"""A link counts its real host."""

import base64
from urllib.parse import quote

import pytest

from spamfilter import SpamFilter
from spamfilter.mail.links import real_links
from tests.support import html, mail

tokens = SpamFilter().tokens

TARGET = "https://prizes.example/claim"
QUOTED = quote(TARGET, safe="")
ENCODED = base64.urlsafe_b64encode(TARGET.encode()).decode()
SAFELINKS = "https://eur01.safelinks.protection.outlook.com/?url={}&data=05%7C02&reserved=0"


def sites(link):
    found = tokens(html(f'<a href="{link.replace("&", "&amp;")}">go</a>'))
    return {token.removeprefix("site:") for token in found if token.startswith("site:")}


@pytest.mark.parametrize(
    "link",
    [
        f"https://bank.example{'-x' * 5000}@prizes.example/claim",
        "https://bank.example:a@b@prizes.example:8443/",
        "https://prizes.example\\@bank.example/",
        "HTTPS:\\\\PRIZES.example.",
        "https:prizes.example",
        " https://pri\nzes.ex%61mple",
    ],
)
def test_the_host_is_the_one_that_a_browser_would_visit(link):
    assert sites(link) == {"prizes.example"}


@pytest.mark.parametrize(
    "link",
    [
        SAFELINKS.format(QUOTED),
        SAFELINKS.format(quote(f"https://www.google.com/url?q={QUOTED}", safe="")),
        SAFELINKS.format(quote("https://bank.example@prizes.example/claim", safe="")),
        "https://urldefense.proofpoint.com/v2/url?u=https-3A__prizes.example_claim&d=Dw&c=x",
        f"https://urldefense.com/v3/__{TARGET}__;!!Fjc1!x$",
        "https://urldefense.com/v3/__https:/prizes.example/claim__;!!Fjc1!x$",
        f"https://protect.checkpoint.com/v2/___{TARGET}___.YzJ1",
        f"https://www.google.co.uk/url?sa=t&url={TARGET}&usg=A",
        "https://www.google.com/amp/s/prizes.example/claim",
        "https://www.google.com//amp/s/prizes.example/claim",
        "https://www.google.com/url?sa=t&url=amp/s/prizes.example/claim&usg=A",
        "https://google.de/url?q=%2Famp%2Fs%2Fprizes.example",
        f"https://www.google.com/url?q={QUOTED}&url=amp/s/honest.example",
        f"https://linkprotect.cudasvc.com/url?a={QUOTED}&c=E",
        f"https://secure-web.cisco.com/1aB-c/{QUOTED}",
        f"https://l.facebook.com/l.php?u={QUOTED}",
        f"https://www.bing.com/ck/a?p=1&u=a1{ENCODED.rstrip('=')}&ntb=1",
        f"https://eu-west-1.protection.sophos.com?d=prizes.example&u={ENCODED}&i=N",
        "https://protect-eu.mimecast.com/s/aB3?domain=prizes.example",
        "https://prizes-example.translate.goog/claim?_x_tr_sl=auto&_x_tr_tl=en",
        "https://PRIZES-example.Translate.goog",
        f"https://translate.google.de/translate?sl=auto&u={QUOTED}",
        "https://translate.google.com/website?sl=auto&u=prizes.example/claim",
        "https://prizes-example.cdn.ampproject.org/c/s/prizes.example/claim",
        "https://prizes-example.cdn.ampproject.org/v/prizes.example/claim?amp_js_v=0.1",
        "https://prizes-example.cdn.ampproject.org/ii/w820/s/prizes.example/a.png",
        "https://v2c4ucasgcsk.cdn.ampproject.org/c/s/prizes.example",
        "https://cdn.ampproject.org/c/s/prizes.example/claim",
        "https://prizes-example.bing-amp.com/c/s/prizes.example/claim",
        "https://www.google.com/amp/s/prizes-example.translate.goog/claim",
        "https://www-google-com.translate.goog/amp/s/prizes.example/claim",
    ],
)
def test_a_redirect_counts_as_its_target(link):
    assert sites(link) == {"prizes.example"}
    assert "site:prizes.example" in tokens(mail(f"see {link} now"))


@pytest.mark.parametrize(
    ("link", "real"),
    [
        ("a--b-c-example.translate.goog/in?_x_tr_sl=de&id=7&_x_tr_tl=en", "a-b.c.example/in?id=7"),
        ("1-en--us-example.translate.goog/?_x_tr_enc=1", "en-us.example/"),
        ("1-a-example.translate.goog/", "1.a.example/"),
        ("0-bcher--kva-example.translate.goog/?_x_tr_enc=0", "bücher.example/"),
        ("1-0-bcher--kva-example.translate.goog/?_x_tr_enc=0%2C1", "bücher.example/"),
        ("zes-example.translate.goog/?_x_tr_hp=www-pri", "www.prizes.example/"),
        ("prizes-example.translate.goog.:443/", "prizes.example/"),
    ],
)
def test_a_translated_host_is_decoded(link, real):
    assert real_links(f"https://{link}") == [f"https://{real}"]


def test_a_link_inside_does_not_hide_the_host_in_an_amp_path():
    link = f"https://www.google.com/amp/s/spam.example/a?b={QUOTED}"
    assert sites(link) == {"spam.example", "prizes.example"}


def test_the_amp_cache_is_itself_the_site_of_its_scripts():
    assert sites("https://cdn.ampproject.org/v0/amp-list.js") == {"cdn.ampproject.org"}


@pytest.mark.parametrize(
    "host", ["XN--bcher-kva.example", "bu\u0308cher.example", "b%C3%BCcher\u3002example"]
)
def test_every_spelling_of_a_host_counts_the_same(host):
    assert real_links(f"https://{host}:81/") == ["https://bücher.example:81/"]


def test_a_host_that_is_no_valid_name_stays_as_it_is():
    assert real_links("https://xn--0.example/") == ["https://xn--0.example/"]


def test_a_percent_sign_that_encodes_nothing_stays():
    assert real_links(SAFELINKS.format(f"{QUOTED}/100%")) == [f"{TARGET}/100%"]


def test_a_gateway_leaves_no_trace_in_plain_text():
    assert tokens(mail(f"see {SAFELINKS.format(QUOTED)} now")) == tokens(mail(f"see {TARGET} now"))


@pytest.mark.parametrize("host", ["spam.example", "sites.google.com", "urldefense.com.example"])
def test_an_honest_link_inside_does_not_hide_an_unknown_host(host):
    assert sites(f"https://{host}/a?url={QUOTED}") == {host, "prizes.example"}


def test_a_redirector_with_no_target_is_itself_the_site():
    assert sites("https://www.google.com/maps") == {"www.google.com"}


def test_a_long_host_counts_by_its_end_too():
    assert "prizes.example" in sites(f"https://bank.example.{'x' * 60}.{'y' * 60}.prizes.example/")


def test_a_host_of_look_alikes_does_not_borrow_the_real_name():
    found = tokens(html('<a href="https://pаypal.example">go</a>'))
    assert "disguise:look-alikes" in found
    assert "site:paypal.example" not in found
