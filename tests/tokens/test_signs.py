"""How a message's parts agree, and what that is worth."""

import pytest

from spamfilter import Settings, SpamFilter
from spamfilter.mail.reading import read_message
from spamfilter.models.tuning import SIGN_PRIORS, UNFITTED_SLOPE
from spamfilter.tokens.signs import is_coherent


def message(sender, signer=None, text="Thank you for your order.", headers=""):
    result = f"dkim=pass header.d={signer}" if signer else "dkim=none"
    checks = "" if signer == "" else f"Authentication-Results: mx.example.org; {result}\n"
    return f"{checks}{headers}From: {sender}\nSubject: Your order\n\n{text}\n".encode()


def signs(raw):
    return [t[5:] for t in SpamFilter(":memory:").tokens(raw) if t.startswith("sign:")]


SHOP = "Kestrel Bay <orders@mail.kestrelbay.co.uk>"
OWN_LINK, OTHER_LINK = "https://www.kestrelbay.co.uk/a", "https://pictures.example/b"
BOTH_LINKS = f"{OWN_LINK} {OTHER_LINK}"


@pytest.mark.parametrize(
    ("agreement", "sender", "signer", "text"),
    [
        ("coherent", SHOP, "kestrelbay.co.uk", ""),
        ("coherent", SHOP, "em.KestrelBay.co.uk", ""),
        ("coherent", "Kestrel <a@kestrelbay.example>", "kestrelbay.example", ""),
        ("coherent", "Kestrel Bay Outfitters <a@kbo.example>", "kbo.example", ""),
        ("coherent", "Crème Brûlée <a@creme-brulee.example>", "creme-brulee.example", ""),
        ("coherent", "Orders <a@kestrelbay.example>", "kestrelbay.example", "at Kestrel Bay"),
        ("coherent", "Kestrel Bay <a@mailer.example>", "kestrelbay.example", ""),
        ("partly-coherent", SHOP, "mailer.example", OWN_LINK),
        ("partly-coherent", SHOP, "mailer.example", "from Kestrel Bay"),
        ("partly-coherent", SHOP, "", OWN_LINK),
        ("partly-coherent", "红隼湾 <a@kestrelbay.co.uk>", "kestrelbay.co.uk", OWN_LINK),
        (
            "partly-coherent",
            "A <a@kestrelbay.co.uk>",
            "kestrelbay.co.uk",
            BOTH_LINKS,
        ),
        ("incoherent", "Your Bank <a@kestrelbay.co.uk>", "kestrelbay.co.uk", OWN_LINK),
        ("incoherent", "Bank <a@kestrelbay.example>", "kestrelbay.example", "a@kestrelbay.example"),
        ("incoherent", "Groups <a@ups.example>", "ups.example", "startups"),
        ("incoherent", SHOP, "another.co.uk", ""),
        ("no-signing-owner", "Gmail Team <a@gmail.com>", "gmail.com", "Your Gmail is full"),
        ("no-signing-owner", "Microsoft <a@x.onmicrosoft.com>", "x.onmicrosoft.com", ""),
        ("no-signing-owner", SHOP, "", ""),
        ("unsigned", SHOP, None, f"Kestrel Bay {OWN_LINK}"),
    ],
)
def test_agreement(agreement, sender, signer, text):
    raw = message(sender, signer, text)
    assert signs(raw)[0] == agreement
    assert is_coherent(read_message(raw)) == (agreement == "coherent")


def test_a_signature_is_taken_at_its_word_only_where_no_server_has_checked():
    claim = "DKIM-Signature: v=1; d=kestrelbay.co.uk; b=AAAA\n"
    assert signs(message(SHOP, "", headers=claim))[0] == "coherent"
    assert signs(message(SHOP, None, headers=claim))[0] == "unsigned"


def test_a_list_neither_vouches_for_its_posts_nor_spoils_them():
    post = "List-Post: <mailto:talk@kestrelbay.co.uk>\n"
    for signer in ("kestrelbay.co.uk", None):
        assert signs(message(SHOP, signer, headers=post))[0] == "list-post"


def test_the_other_signs():
    raw = message(SHOP, "kestrelbay.co.uk", OWN_LINK, "Reply-To: b@elsewhere.example\n")
    assert signs(raw)[1:] == ["own-signature", "own-name", "own-link", "replies-elsewhere"]
    assert signs(b"Subject: no sender\n\nhello") == []


def test_a_prior_counts_whole_in_a_batch_and_alone():
    spam_filter = SpamFilter(":memory:", settings=Settings(starter=False))
    signers = {"coherent": "kestrelbay.co.uk", "incoherent": "other.example", "unsigned": None}
    raws = [message(SHOP, signer) for signer in signers.values()]
    due = [UNFITTED_SLOPE * SIGN_PRIORS[name] for name in signers]
    assert [each.log_odds for each in spam_filter.classify_many(raws * 2)] == pytest.approx(due * 2)
    assert spam_filter.explain(raws[0]).fields[0].tokens == (
        ("sign:coherent", pytest.approx(due[0])),
    )
