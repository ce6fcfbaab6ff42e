"""What mail programs and providers call their special folders, in about twenty languages."""

import re
import unicodedata


def plain(name: str) -> str:
    """Return a name as the lists here hold it."""
    return unicodedata.normalize("NFC", name).casefold()


def _names(text: str) -> frozenset[str]:
    return frozenset(map(plain, re.split(r"\s*,\s*", text.strip())))


JUNK = _names("""
    Junk, Spam, Junk Mail, Junk Email, Junk E-mail, Junk-E-Mail, Bulk, Bulk Mail, Spamverdacht,
    Courrier indésirable, Indésirables, Pourriel, Pourriels, Correo no deseado, No deseado,
    Posta indesiderata, Indesiderata, Lixo Eletrônico, Lixo Eletrónico, Ongewenste e-mail,
    Ongewenst, Skräppost, Uønsket e-mail, Uønsket post, Søppelpost, Roskaposti, Levélszemét,
    Wiadomości-śmieci, Nevyžádaná pošta, Gereksiz E-posta, Спам, Нежелательная почта, 迷惑メール,
    垃圾邮件, 垃圾郵件, 스팸, 스팸함, 정크 메일
""")
TRASH = _names("""
    Trash, Bin, Deleted, Deleted Items, Deleted Messages, Papierkorb, Gelöscht, Gelöschte Elemente,
    Gelöschte Objekte, Corbeille, Éléments supprimés, Papelera, Elementos eliminados, Cestino,
    Posta eliminata, Lixeira, Lixo, Itens Excluídos, Prullenbak, Verwijderde items, Papperskorg,
    Papperskorgen, Papirkurv, Roskakori, Kuka, Kosz, Koš, Çöp Kutusu, Корзина, Удаленные, ゴミ箱,
    ごみ箱, 削除済みアイテム, 已删除邮件, 已删除, 垃圾桶, 휴지통, 지운 편지함
""")
SENT = _names("""
    Sent, Sent Items, Sent Mail, Sent Messages, Sent-Mail, Gesendet, Gesendete Elemente,
    Gesendete Objekte, Envoyés, Éléments envoyés, Messages envoyés, Enviados, Elementos enviados,
    Itens Enviados, Enviadas, Posta inviata, Inviata, Inviati, Verzonden, Verzonden items, Skickat,
    Sendt, Sendte elementer, Lähetetyt, Elküldött elemek, Wysłane, Elementy wysłane, Odeslané,
    Odeslaná pošta, Gönderilmiş Öğeler, Отправленные, 送信済み, 送信済みアイテム, 送信済みメール,
    已发送, 已发送邮件, 寄件備份, 보낸 편지함, 보낸편지함
""")
# Drafts, and mail that is waiting for something.
UNSORTED = _names("""
    Drafts, Draft, Entwürfe, Brouillons, Borradores, Bozze, Rascunhos, Concepten, Utkast, Kladder,
    Luonnokset, Piszkozatok, Kopie robocze, Wersje robocze, Koncepty, Taslaklar, Черновики, 下書き,
    草稿, 草稿箱, 임시 보관함, 임시보관함, Outbox, Postausgang, Unsent Messages, Templates,
    Scheduled, Snoozed, Unsure, Starred, Blocked, Virus, Viruses, Infected
""")
ALL = _names("""
    All Mail, Alle Nachrichten, Tous les messages, Todos, Tutti i messaggi, Todos os e-mails,
    Alle berichten, Вся почта, すべてのメール, 所有邮件, 전체보관함
""")
ARCHIVE = _names("""
    Archive, Archives, Archiv, Archivo, Archivio, Arquivo, Archief, Arkiv, Arkisto, Archívum,
    Archiwum, Arşiv, Архив, アーカイブ, 归档, 存档, 封存, 보관함
""")

# Gmail's own labels: a line for each language, and a slash between the spellings of one label.
_GMAIL_KINDS = ("kept", "spam", "trash", "drafts", "chat")
_GMAIL_LABELS = """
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
GMAIL = {
    plain(label): kind
    for line in _GMAIL_LABELS.strip().splitlines()
    for kind, labels in zip(_GMAIL_KINDS, line.split(", "), strict=True)
    for label in labels.split("/")
}
