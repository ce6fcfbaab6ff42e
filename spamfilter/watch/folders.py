"""Which folder is which."""

import re
import unicodedata
from enum import IntEnum
from typing import NamedTuple

from spamfilter.errors import SettingsError
from spamfilter.settings.watch import MailboxSettings
from spamfilter.watch.mailbox import MailFolder


class FolderRole(IntEnum):
    """Folders are scanned in this order, so that mail seen in All Mail is seen in its folder."""

    ALL = 0  # a view of the other folders, which may also hold mail that is in none of them
    OTHER = 1
    SENT = 2
    TRASH = 3
    JUNK = 4
    UNSURE = 5
    ARCHIVE = 6  # mail is put here to be out of sight, which says less than a choice of folder
    GOOD = 7  # the owner's own folders
    INBOX = 8


class JunkFolderError(SettingsError):
    """There is no Junk folder, or more than one."""


class Layout(NamedTuple):
    """The folders to watch, by name and in the order of scanning."""

    roles: dict[str, FolderRole]
    paths: dict[str, str]
    inbox: str
    junk: str  # "" if there is none, which only a watcher that files nothing allows
    unsure: str | None
    summary: str


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _names(text: str) -> frozenset[str]:
    return frozenset(map(_plain, re.split(r"\s*,\s*", text.strip())))


_JUNK = _names("""
    Junk, Spam, Junk Mail, Junk Email, Junk E-mail, Junk-E-Mail, Bulk, Bulk Mail, Spamverdacht,
    Courrier indésirable, Indésirables, Pourriel, Pourriels, Correo no deseado, No deseado,
    Posta indesiderata, Indesiderata, Lixo Eletrônico, Lixo Eletrónico, Ongewenste e-mail,
    Ongewenst, Skräppost, Uønsket e-mail, Uønsket post, Søppelpost, Roskaposti, Levélszemét,
    Wiadomości-śmieci, Nevyžádaná pošta, Gereksiz E-posta, Спам, Нежелательная почта, 迷惑メール,
    垃圾邮件, 垃圾郵件, 스팸, 스팸함, 정크 메일
""")
_TRASH = _names("""
    Trash, Bin, Deleted, Deleted Items, Deleted Messages, Papierkorb, Gelöscht, Gelöschte Elemente,
    Gelöschte Objekte, Corbeille, Éléments supprimés, Papelera, Elementos eliminados, Cestino,
    Posta eliminata, Lixeira, Lixo, Itens Excluídos, Prullenbak, Verwijderde items, Papperskorg,
    Papperskorgen, Papirkurv, Roskakori, Kuka, Kosz, Koš, Çöp Kutusu, Корзина, Удаленные, ゴミ箱,
    ごみ箱, 削除済みアイテム, 已删除邮件, 已删除, 垃圾桶, 휴지통, 지운 편지함
""")
_SENT = _names("""
    Sent, Sent Items, Sent Mail, Sent Messages, Sent-Mail, Gesendet, Gesendete Elemente,
    Gesendete Objekte, Envoyés, Éléments envoyés, Messages envoyés, Enviados, Elementos enviados,
    Itens Enviados, Enviadas, Posta inviata, Inviata, Inviati, Verzonden, Verzonden items, Skickat,
    Sendt, Sendte elementer, Lähetetyt, Elküldött elemek, Wysłane, Elementy wysłane, Odeslané,
    Odeslaná pošta, Gönderilmiş Öğeler, Отправленные, 送信済み, 送信済みアイテム, 送信済みメール,
    已发送, 已发送邮件, 寄件備份, 보낸 편지함, 보낸편지함
""")
# Drafts, and mail that is waiting for something.
_UNSORTED = _names("""
    Drafts, Draft, Entwürfe, Brouillons, Borradores, Bozze, Rascunhos, Concepten, Utkast, Kladder,
    Luonnokset, Piszkozatok, Kopie robocze, Wersje robocze, Koncepty, Taslaklar, Черновики, 下書き,
    草稿, 草稿箱, 임시 보관함, 임시보관함, Outbox, Postausgang, Unsent Messages, Templates,
    Scheduled, Snoozed, Unsure, Starred, Blocked, Virus, Viruses, Infected
""")
_ALL = _names("""
    All Mail, Alle Nachrichten, Tous les messages, Todos, Tutti i messaggi, Todos os e-mails,
    Alle berichten, Вся почта, すべてのメール, 所有邮件, 전체보관함
""")
_ARCHIVE = _names("""
    Archive, Archives, Archiv, Archivo, Archivio, Arquivo, Archief, Arkiv, Arkisto, Archívum,
    Archiwum, Arşiv, Архив, アーカイブ, 归档, 存档, 封存, 보관함
""")
# A copy of a whole account in an archive brings these along.
_NEVER_HAM = _JUNK | _TRASH | _SENT | _UNSORTED
_SUSPECT = re.compile(r"spam|junk|phish|\bscams?\b|quarant|\btrash\b")  # such as "Old spam"
_VIEWS = frozenset({r"\flagged", r"\important"})
_PREFIX = re.compile(r"^(?:inbox|\[gmail\]|\[google mail\])[/.]")
_NONE = MailFolder("", "")


def lay_out(
    folders: list[MailFolder],
    chosen: MailboxSettings,
    last_junk: str | None = None,
    last_unsure: str | None = None,
) -> Layout:
    """Give each folder its role. Raise SettingsError rather than guess at Junk."""
    inbox = next((folder for folder in folders if folder.path == "INBOX"), None)
    if inbox is None:
        raise SettingsError("there is no Inbox")
    rest = [folder for folder in folders if folder != inbox]
    junk, junk_reason = _find_junk(rest, chosen, last_junk)
    trash, trash_reason = _find(rest, chosen.trash, "trash", _TRASH)
    if junk in trash:  # deleting good mail would teach spam
        raise SettingsError(f"{_list([junk])} cannot be both Junk and Trash")
    rest = [folder for folder in rest if folder != junk]
    unsure = _find_unsure([each for each in rest if each not in trash], chosen.unsure, last_unsure)
    ignored = [each for name in chosen.ignore_folders or () for each in _named(rest, name, None)]
    named = [
        each for name in chosen.ham_folders or () for each in _named(rest, name, "ham_folders")
    ]
    aside = [junk, *unsure, *(each for each in rest if each.flags & {r"\junk", r"\drafts"})]
    archives = [each for each in rest if r"\archive" in each.flags or _short(each) in _ARCHIVE]

    roles = {inbox: FolderRole.INBOX} | ({junk: FolderRole.JUNK} if junk.name else {})
    for folder in rest:
        if folder in unsure:
            roles[folder] = FolderRole.UNSURE
        elif _within(folder, ignored) or folder.flags & _VIEWS:
            continue
        elif _within(folder, trash):
            roles[folder] = FolderRole.TRASH
        elif r"\all" in folder.flags or _short(folder) in _ALL:
            roles[folder] = FolderRole.ALL
        elif folder in named:
            roles[folder] = FolderRole.GOOD
        elif r"\sent" in folder.flags or _short(folder) in _SENT:
            roles[folder] = FolderRole.SENT
        elif _within(folder, aside) or not _may_hold_ham(folder, named):
            roles[folder] = FolderRole.OTHER
        else:
            roles[folder] = FolderRole.ARCHIVE if _within(folder, archives) else FolderRole.GOOD

    ordered = sorted(roles, key=lambda folder: (roles[folder], folder.path))
    return Layout(
        {folder.name: roles[folder] for folder in ordered},
        {folder.name: folder.path for folder in ordered},
        inbox.name,
        junk.name,
        unsure[0].name if unsure else None,
        (f"Junk is {_list([junk])} ({junk_reason}); " if junk.name else "there is no Junk; ")
        + (f"Trash is {_list(trash)} ({trash_reason})" if trash else "there is no Trash")
        + (f"; unsure mail goes to {_list(unsure)}" if chosen.unsure else ""),
    )


def find_folder(folders: list[MailFolder], name: str) -> MailFolder:
    """Return the one folder that a name means."""
    found = _named(folders, name, "the folder")
    if len(found) > 1:
        raise SettingsError(f"{name!r} could be any of {_list(found)}")
    return found[0]


def _find_junk(
    folders: list[MailFolder], chosen: MailboxSettings, last: str | None
) -> tuple[MailFolder, str]:
    found, reason = _find(folders, chosen.junk, "junk", _JUNK)
    if len(found) == 1:
        return found[0], reason
    for folder in found:
        if folder.name == last:  # a client has since made a second one
            return folder, "as before"
    fix = "with --junk or the junk setting; nothing was moved"
    if found:
        raise JunkFolderError(f"Junk could be any of {_list(found)}: name one {fix}")
    if chosen.learn_only:  # a server makes it only when the first spam comes
        return _NONE, ""
    raise JunkFolderError(f"there is no Junk folder: create one, or name yours {fix}")


def _find_unsure(
    folders: list[MailFolder], setting: str | None, last: str | None
) -> list[MailFolder]:
    """A folder that is no longer named keeps its role, or its mail would pass for good."""
    if setting:
        return _named(folders, setting, "unsure")[:1]
    return [folder for folder in folders if folder.name == last]


def _find(
    folders: list[MailFolder], setting: str | None, use: str, names: frozenset[str]
) -> tuple[list[MailFolder], str]:
    if setting:
        return _named(folders, setting, use), "by setting"
    if flagged := [folder for folder in folders if f"\\{use}" in folder.flags]:
        return flagged, "by its special-use flag"
    return [folder for folder in folders if _short(folder) in names], "by its name"


def _named(folders: list[MailFolder], name: str, setting: str | None) -> list[MailFolder]:
    """Find the folders that a name means. If it comes from a `setting`, there must be one."""
    found = [folder for folder in folders if name in (folder.name, folder.path)] or [
        folder
        for folder in folders
        if _plain(name).lstrip(".")
        in (_plain(folder.path), _short(folder), _plain(folder.name).lstrip("."))
    ]
    if setting and not found:
        choices = _list(folders) or "none"
        kind = JunkFolderError if setting == "junk" else SettingsError
        raise kind(f"{setting} cannot be {name!r}; the folders to choose from: {choices}")
    return found


def _short(folder: MailFolder) -> str:
    return _PREFIX.sub("", _plain(folder.path))


def _within(folder: MailFolder, parents: list[MailFolder]) -> bool:
    return any(f"{folder.path}/".startswith(f"{parent.path}/") for parent in parents)


def _may_hold_ham(folder: MailFolder, named: list[MailFolder]) -> bool:
    """Go by the path, below any folder that the owner has named as good."""
    vouched = max((len(each.path) for each in named if _within(folder, [each])), default=0)
    path = _plain(folder.path[vouched:])
    is_plain = _NEVER_HAM.isdisjoint(path.split("/")) and not _SUSPECT.search(path)
    return is_plain and r"\trash" not in folder.flags


def _list(folders: list[MailFolder]) -> str:
    return ", ".join(f'"{folder.path}"' for folder in folders)
