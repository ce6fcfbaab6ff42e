"""Names only: nothing here connects."""

import pytest

from spamfilter.errors import SettingsError
from spamfilter.setup.providers import PROVIDERS, account_at, provider_at, provider_of


@pytest.mark.parametrize(
    ("address", "url", "wants"),
    [
        ("Ann@GMail.com", "imaps://Ann@GMail.com@imap.gmail.com", "app password"),
        ("ann@hotmail.co.uk", "imaps://ann@hotmail.co.uk@outlook.office365.com", "OAuth2"),
        ("ann@outlook.de", "imaps://ann@outlook.de@outlook.office365.com", "OAuth2"),
        ("ann@me.com", "imaps://ann@imap.mail.me.com", "app-specific password"),
        ("ann@yahoo.com.br", "imaps://ann@yahoo.com.br@imap.mail.yahoo.com", "app password"),
        ("ann@fastmail.fm", "imaps://ann@fastmail.fm@imap.fastmail.com", "app password"),
        ("ann@proton.me", "imap://ann@proton.me@127.0.0.1:1143", "Bridge"),
    ],
)
def test_an_address_gives_its_server_and_what_that_wants(address, url, wants):
    provider = provider_of(address)
    account = account_at(address, provider.server)
    assert (str(account), provider_at(account)) == (url, provider)
    assert wants in provider.advice
    assert provider.oauth2 == (wants == "OAuth2")


@pytest.mark.parametrize("domain", ["example.com", "gmail.com.example", "notme.com", "yahoo.co.jp"])
def test_another_domains_password_goes_to_no_provider(domain):
    assert provider_of(f"ann@{domain}") is None


@pytest.mark.parametrize(
    ("server", "url"),
    [
        ("mail.example.com", "imaps://a%2Bb@example.com@mail.example.com"),
        ("mail.example.com:143", "imap://a%2Bb@example.com@mail.example.com"),
        ("[::1]:1993", "imaps://a%2Bb@example.com@[::1]:1993"),
        ("imap://127.0.0.1:1144", "imap://a%2Bb@example.com@127.0.0.1:1144"),
        ("Fastmail", "imaps://a%2Bb@example.com@imap.fastmail.com"),
    ],
)
def test_a_server_as_people_type_it(server, url):
    assert str(account_at("a+b@example.com", server)) == url


def test_a_domain_of_ones_own_gets_its_providers_advice():
    assert provider_at(account_at("ann@example.com", "outlook")) == PROVIDERS["outlook"]


@pytest.mark.parametrize("server", ["https://example.com", "example.com:x", "example.com/a"])
def test_a_bad_server_is_refused(server):
    with pytest.raises(SettingsError, match="HOST:PORT or one of gmail"):
        account_at("ann@example.com", server)
