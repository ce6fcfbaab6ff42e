"""The IMAP servers of the large providers, and what each wants for a password."""

import re
from typing import NamedTuple
from urllib.parse import quote

from spamfilter.errors import SettingsError
from spamfilter.settings.watch import Account, parse_location

_STARTTLS_PORTS = ("143", "1143")


class Provider(NamedTuple):
    """`domains` is a pattern. With `oauth2`, no password will do."""

    server: str
    domains: str
    advice: str
    oauth2: bool = False
    own_certificate: bool = False


_ANY_COUNTRY = r"\.(?:com|(?:com?\.)?[a-z]{2})"

PROVIDERS = {
    "gmail": Provider(
        "imaps://imap.gmail.com",
        r"gmail\.com|googlemail\.com",
        "Gmail wants an app password, not your usual one. Turn on 2-Step Verification, and make"
        " one at https://myaccount.google.com/apppasswords",
    ),
    "outlook": Provider(
        "imaps://outlook.office365.com",
        rf"(?:outlook|hotmail|live){_ANY_COUNTRY}|msn\.com|.+\.onmicrosoft\.com",
        "Outlook takes no password, only OAuth2, and IMAP must be turned on in its settings."
        " A program such as oama gets the token and renews it: see docs/providers.md",
        oauth2=True,
    ),
    "icloud": Provider(
        "imaps://imap.mail.me.com",
        r"icloud\.com|me\.com|mac\.com",
        "iCloud wants an app-specific password, not your usual one. Make one under Sign-In and"
        " Security at https://account.apple.com",
    ),
    "yahoo": Provider(
        "imaps://imap.mail.yahoo.com",
        # Yahoo Japan is another company, with other servers.
        rf"yahoo(?!\.co\.jp){_ANY_COUNTRY}|(?:ymail|myyahoo|rocketmail)\.com",
        "Yahoo wants an app password, not your usual one. Make one at"
        " https://login.yahoo.com/account/security",
    ),
    "fastmail": Provider(
        "imaps://imap.fastmail.com",
        r"fastmail\.(?:com|fm)",
        "Fastmail wants an app password with access to IMAP, not your usual one. Make one in its"
        " settings, under Privacy & Security",
    ),
    "proton": Provider(
        "imap://127.0.0.1:1143",
        r"proton\.me|protonmail\.(?:com|ch)|pm\.me",
        "Proton Mail Bridge must be running here. It shows a password of its own in the mailbox's"
        " details, and exports its certificate, cert.pem, in its advanced settings",
        own_certificate=True,
    ),
}


def provider_of(address: str) -> Provider | None:
    """Return the provider to which an address's domain belongs."""
    domain = address.rpartition("@")[2].lower()
    return next((each for each in PROVIDERS.values() if re.fullmatch(each.domains, domain)), None)


def provider_at(account: Account) -> Provider | None:
    """Return the provider whose server an account is on, or else whose address it has."""
    on_server = (p for p in PROVIDERS.values() if account == _account(account.user, p.server))
    return next(on_server, None) or provider_of(account.user)


def account_at(address: str, server: str) -> Account:
    """Return the login for an address. `server` is a provider's name, HOST[:PORT] or a URL."""
    if provider := PROVIDERS.get(server.lower()):
        server = provider.server
    elif "://" not in server:
        scheme = "imap" if server.rpartition(":")[2] in _STARTTLS_PORTS else "imaps"
        server = f"{scheme}://{server}"
    icloud = PROVIDERS["icloud"]
    if server == icloud.server and provider_of(address) == icloud:
        address = address.partition("@")[0]  # Apple's IMAP goes by the name alone
    try:
        return _account(address, server)
    except SettingsError:
        names = ", ".join(PROVIDERS)
        raise SettingsError(f"a server is HOST, HOST:PORT or one of {names}") from None


def _account(user: str, server: str) -> Account:
    account = parse_location(server.replace("://", f"://{quote(user, safe='')}@", 1))
    assert isinstance(account, Account)
    return account
