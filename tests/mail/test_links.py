"""A link counts its real host."""

import base64
from urllib.parse import quote

import pytest

from spamfilter import SpamFilter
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
        f"https://linkprotect.cudasvc.com/url?a={QUOTED}&c=E",
        f"https://secure-web.cisco.com/1aB-c/{QUOTED}",
        f"https://l.facebook.com/l.php?u={QUOTED}",
        f"https://www.bing.com/ck/a?p=1&u=a1{ENCODED.rstrip('=')}&ntb=1",
        f"https://eu-west-1.protection.sophos.com?d=prizes.example&u={ENCODED}&i=N",
        "https://protect-eu.mimecast.com/s/aB3?domain=prizes.example",
    ],
)
def test_a_redirect_counts_as_its_target(link):
    assert sites(link) == {"prizes.example"}
    assert "site:prizes.example" in tokens(mail(f"see {link} now"))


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
