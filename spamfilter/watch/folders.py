"""Which folder is which."""

import re
import unicodedata
from enum import IntEnum
from typing import NamedTuple

from spamfilter.errors import SettingsError
from spamfilter.settings.watch import MailboxSettings
from spamfilter.watch.mailbox import Folder


class Role(IntEnum):
    """Folders are scanned in this order, so that mail seen in All Mail is seen in its folder."""

    ALL = 0  # a view of the other folders, which may also hold mail that is in none of them
    OTHER = 1
    TRASH = 2
    JUNK = 3
    ARCHIVE = 4
    INBOX = 5


class Layout(NamedTuple):
    """The folders to watch, by name and in the order of scanning."""

    roles: dict[str, Role]
    paths: dict[str, str]
    inbox: str
    junk: str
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
_ARCHIVE = _names("""
    Archive, Archives, Archiv, Archivo, Archivio, Arquivo, Arquivo Morto, Archief, Arkiv, Arkisto,
    Archiwum, Archívum, Arşiv, Архив, アーカイブ, 归档, 存档, 封存, 보관함
""")
_ALL = _names("""
    All Mail, Alle Nachrichten, Tous les messages, Todos, Tutti i messaggi, Todos os e-mails,
    Alle berichten, Вся почта, すべてのメール, 所有邮件, 전체보관함
""")
# A copy of a whole account in an archive brings these along.
_NEVER_HAM = _JUNK | _TRASH | _names("Drafts, Sent, Sent Items, Sent Mail, Sent Messages")
_VIEWS = frozenset({r"\flagged", r"\important"})
_PREFIX = re.compile(r"^(?:inbox|\[gmail\]|\[google mail\])[/.]")


def lay_out(folders: list[Folder], chosen: MailboxSettings, last_junk: str | None = None) -> Layout:
    """Give each folder its role. Raise SettingsError rather than guess at Junk."""
    inbox = next((folder for folder in folders if folder.path == "INBOX"), None)
    if inbox is None:
        raise SettingsError("there is no Inbox")
    rest = [folder for folder in folders if folder != inbox]
    junk, junk_reason = _find_junk(rest, chosen.junk, last_junk)
    trash, trash_reason = _find(rest, chosen.trash, "trash", _TRASH)
    if junk in trash:  # deleting good mail would teach spam
        raise SettingsError(f"{_list([junk])} cannot be both Junk and Trash")
    rest.remove(junk)
    ignored = [each for name in chosen.ignore_folders or () for each in _named(rest, name, None)]
    archives = [each for each in rest if r"\archive" in each.flags or _short(each) in _ARCHIVE]
    named = [
        each for name in chosen.ham_folders or () for each in _named(rest, name, "ham_folders")
    ]

    roles = {inbox: Role.INBOX, junk: Role.JUNK}
    for folder in rest:
        if _within(folder, ignored) or folder.flags & _VIEWS:
            continue
        if _within(folder, trash):
            roles[folder] = Role.TRASH
        elif r"\all" in folder.flags or _short(folder) in _ALL:
            roles[folder] = Role.ALL
        elif folder in named or (_within(folder, archives + named) and _may_hold_ham(folder)):
            roles[folder] = Role.ARCHIVE
        else:
            roles[folder] = Role.OTHER

    ordered = sorted(roles, key=lambda folder: (roles[folder], folder.path))
    ham = [each for each in ordered if each in archives + named and roles[each] is Role.ARCHIVE]
    ham += [each for each in ordered if roles[each] is Role.ALL]
    return Layout(
        {folder.name: roles[folder] for folder in ordered},
        {folder.name: folder.path for folder in ordered},
        inbox.name,
        junk.name,
        f"Junk is {_list([junk])} ({junk_reason}); "
        + (f"Trash is {_list(trash)} ({trash_reason}); " if trash else "there is no Trash; ")
        + f"good mail is in {_list([inbox, *ham])}",
    )


def _find_junk(folders: list[Folder], setting: str | None, last: str | None) -> tuple[Folder, str]:
    found, reason = _find(folders, setting, "junk", _JUNK)
    if len(found) == 1:
        return found[0], reason
    for folder in found:
        if folder.name == last:  # a client has since made a second one
            return folder, "as before"
    fix = "with --junk or the junk setting; nothing was moved"
    if found:
        raise SettingsError(f"Junk could be any of {_list(found)}: name one {fix}")
    raise SettingsError(f"there is no Junk folder: create one, or name yours {fix}")


def _find(
    folders: list[Folder], setting: str | None, use: str, names: frozenset[str]
) -> tuple[list[Folder], str]:
    if setting:
        return _named(folders, setting, use), "by setting"
    if flagged := [folder for folder in folders if f"\\{use}" in folder.flags]:
        return flagged, "by its special-use flag"
    return [folder for folder in folders if _short(folder) in names], "by its name"


def _named(folders: list[Folder], name: str, setting: str | None) -> list[Folder]:
    """Find the folders that a name means. If it comes from a `setting`, there must be one."""
    found = [folder for folder in folders if name in (folder.name, folder.path)] or [
        folder
        for folder in folders
        if _plain(name).lstrip(".")
        in (_plain(folder.path), _short(folder), _plain(folder.name).lstrip("."))
    ]
    if setting and not found:
        choices = _list(folders) or "none"
        raise SettingsError(f"{setting} cannot be {name!r}; the folders to choose from: {choices}")
    return found


def _short(folder: Folder) -> str:
    return _PREFIX.sub("", _plain(folder.path))


def _within(folder: Folder, parents: list[Folder]) -> bool:
    return any(f"{folder.path}/".startswith(f"{parent.path}/") for parent in parents)


def _may_hold_ham(folder: Folder) -> bool:
    special = folder.flags & {r"\junk", r"\trash", r"\drafts", r"\sent"}
    return not special and _NEVER_HAM.isdisjoint(_plain(folder.path).split("/"))


def _list(folders: list[Folder]) -> str:
    return ", ".join(f'"{folder.path}"' for folder in folders)
