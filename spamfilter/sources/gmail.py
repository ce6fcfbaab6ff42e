"""Google Takeout, which writes Gmail's labels into each message, in the account's language."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from spamfilter.mail.headers import decode_header
from spamfilter.sources.finding import find_mail, open_mail
from spamfilter.sources.folder_names import plain
from spamfilter.sources.items import NOT_MAIL, Found, Message, Opened, Unreadable
from spamfilter.sources.signatures import header_block

# A line for each language. A slash parts the spellings of one label.
_COLUMNS = ("kept", "spam", "trash", "drafts", "chat")
_LABELS = """
Inbox/Sent/Archived/Opened/Unread/Starred, Spam, Trash/Bin, Drafts/Draft, Chat/Chats
Posteingang/Gesendet/Archiviert, Spam, Papierkorb, Entwürfe/Entwurf, Chat
Boîte de réception/Envoyé/Messages envoyés/Archivés, Spam, Corbeille, Brouillons/Brouillon, Tchat
Recibidos/Enviados/Archivado, Spam, Papelera, Borradores/Borrador, Chat
Caixa de entrada/Enviado, Spam, Lixeira/Lixo/Caixote do lixo, Rascunhos/Rascunho, Bate-papo
Posta in arrivo/Inviati/Posta inviata, Spam, Cestino, Bozze/Bozza, Chat
Postvak IN/Verzonden/Gearchiveerd, Spam, Prullenbak, Concepten/Concept, Chat
Inkorgen/Skickat, Skräppost, Papperskorgen/Papperskorg, Utkast, Chatt
Indbakke, Spam, Papirkurv, Kladder/Kladde, Chat
Innboks, Søppelpost/Nettsøppel, Papirkurv, Utkast, Nettprat
Postilaatikko/Lähetetyt, Roskaposti, Roskakori, Luonnokset, Chat
Odebrane/Wysłane, Spam, Kosz, Wersje robocze/Wersja robocza, Czat
Doručené/Doručená pošta/Odesláno, Spam, Koš/Kôš, Koncepty/Koncept, Chat
Beérkező levelek, Spam, Kuka, Piszkozatok/Piszkozat, Csevegés
Mesaje primite, Spam, Coș de gunoi, Mesaje nefinalizate, Chat
Gelen Kutusu, Spam, Çöp Kutusu, Taslaklar/Taslak, Sohbet
Εισερχόμενα, Ανεπιθύμητα, Κάδος απορριμμάτων/Κάδος, Πρόχειρα, Συζήτηση
Входящие/Отправленные, Спам, Корзина, Черновики/Черновик, Чат
Вхідні/Надіслані, Спам, Кошик, Чернетки/Чернетка, Чат
דואר נכנס, ספאם/דואר זבל, אשפה, טיוטות, צ'אט
البريد الوارد, الرسائل غير المرغوب فيها, المهملات, المسودات, الدردشة
Kotak Masuk, Spam, Sampah, Draf, Chat
Hộp thư đến, Thư rác, Thùng rác, Thư nháp, Trò chuyện
กล่องจดหมาย, จดหมายขยะ/สแปม, ถังขยะ, ร่างจดหมาย, แชท
受信トレイ/送信済み, 迷惑メール, ゴミ箱, 下書き, チャット
收件箱/已发邮件, 垃圾邮件, 已删除邮件/回收站, 草稿, 聊天
收件匣/寄件備份, 垃圾郵件, 垃圾桶, 草稿, 即時通訊
받은편지함/보낸편지함, 스팸함/스팸, 휴지통, 임시보관함, 채팅
"""
_HEADER = rb"(?i)\nx-gmail-labels[ \t]*+:(.*+(?:\n[ \t].*+)*+)"
_FROM_TAKEOUT = re.compile(rb"\n(?i:x-gmail-labels|x-gm-thrid)")  # a message may have no labels
_MAX_HEADER = 1 << 16
_TEACH_NOTHING = ("trash", "drafts", "chat")
_MAX_HELD = 64 << 20  # bytes of mail that wait for a Takeout to show its language


def find_takeout(path: str, passed_over: Counter[str]) -> Iterator[tuple[Found, str]]:
    """Yield a Google Takeout's mail with its labels, and count the kinds that teach nothing."""
    unlabelled: list[str] = []
    # Gmail's spam label cannot be told from one of the owner's until the language is known.
    held: list[Message] = []
    language_known = any_mail = False
    room = _MAX_HELD
    for item in (item for found in find_mail(path) for item in open_mail(found)):
        if isinstance(item, Unreadable):
            if item.reason != NOT_MAIL or _is_in_mailbox(item.source, path):
                any_mail = True
                yield item, "ham"
            continue
        any_mail = True
        kinds = _kinds_of(item.raw)
        if kinds is None:
            unlabelled.append(item.source)
        elif kind := next((kind for kind in _TEACH_NOTHING if kind in kinds), None):
            passed_over[kind] += 1
        elif "spam" in kinds:
            yield item, "spam"
        else:
            held.append(item)
            room -= len(item.raw)
        language_known = language_known or "kept" in (kinds or ())
        if language_known:
            yield from ((message, "ham") for message in held)
            held.clear()
        elif room < 0:
            break
    if held:
        reason = (
            "its labels are in an unknown language, so spam cannot be told from ham;"
            " export it again with the Google account in English, or name it with --ham"
        )
        yield Unreadable(path, reason), "ham"
    if unlabelled:
        yield _refusal(unlabelled, "no X-Gmail-Labels header; use --spam or --ham"), "ham"
    if not any_mail:
        yield Unreadable(path, "no mail in it"), "ham"


def _is_in_mailbox(source: str, path: str) -> bool:
    """A Takeout also holds an index page, settings, and the files of other products."""
    return source == path or bool(re.search(r"(?:\.mbox|\.eml|:\d+)$", source))


def without_gmails_spam(
    opened: Iterable[Opened],
    asked_for: str | None = None,
    warn: Callable[[str], None] = lambda text: None,
) -> Iterator[Opened]:
    """Refuse what Gmail labelled Spam, but for the one message that was `asked_for`."""
    refused = []
    for item in opened:
        if isinstance(item, Unreadable) or "spam" not in (_kinds_of(item.raw) or ()):
            yield item
        elif asked_for in (item.source, f"{item.source}:1"):
            warn(f"{item.source}: Gmail labelled it Spam; learning it as ham, as asked")
            yield item
        else:
            refused.append(item.source)
    if refused:
        advice = "use --takeout, or name a good one as PATH:N"
        yield _refusal(refused, f"labelled Spam by Gmail, so not learned as ham; {advice}")


def _refusal(sources: list[str], reason: str) -> Unreadable:
    """Give one complaint for them all, as there may be thousands."""
    more = f" and {len(sources) - 1:,} more" if sources[1:] else ""
    return Unreadable(sources[0] + more, reason)


def _kinds_of(raw: bytes) -> set[str] | None:
    """Return the kinds of Gmail's own labels on a message, or None if it is from no Takeout."""
    head = header_block(raw)
    if not _FROM_TAKEOUT.search(head):
        return None
    found = re.search(_HEADER, head)  # Gmail's comes before any of the sender's
    value = b" ".join(found[1][:_MAX_HEADER].split()) if found else b""
    return {kind for label in _split(value) if (kind := kind_of(label))}


def kind_of(label: str) -> str | None:
    """Return "spam", "trash", "drafts" or "chat"; "kept" for another of Gmail's own; or None."""
    return _kinds().get(plain(label))


def _split(value: bytes) -> Iterator[str]:
    text = decode_header(value.decode("latin-1"))
    for quoted, bare in re.findall(r'"([^"]*+)"|([^,"]++)', text):
        # getmail and other IMAP tools write \Spam or [Gmail]/Spam.
        yield re.sub(r"^(?:\\+|\[G[\w ]+\]/)", "", (quoted or bare).strip())


@cache
def _kinds() -> dict[str, str]:
    return {
        plain(label): kind
        for line in _LABELS.strip().splitlines()
        for kind, labels in zip(_COLUMNS, line.split(", "), strict=True)
        for label in labels.split("/")
    }
