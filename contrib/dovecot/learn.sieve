# Mail that is put in Junk teaches spam. Mail that is taken out teaches ham, unless it is thrown away.
require ["vnd.dovecot.pipe", "vnd.dovecot.imapsieve", "imapsieve", "copy", "environment",
  "regex", "special-use", "variables"];

if environment :matches "imap.mailbox" "*" {
  set "target" "${1}";
}
if specialuse_exists "${target}" "\\Junk" {
  pipe :copy "spamfilter-learn" ["spam"];
  stop;
}

if not environment :matches "vnd.dovecot.mailbox-from" "?*" {
  stop;
}
if not specialuse_exists "${0}" "\\Junk" {
  stop;
}

# A folder inside Trash is Trash too.
if string :regex "${target}" "^(INBOX[./])?([^./]*)" {
  set "top" "${0}";
  set "name" "${2}";
}
if anyof (specialuse_exists "${target}" "\\Trash", specialuse_exists "${top}" "\\Trash",
          specialuse_exists "${top}" "\\Junk") {
  stop;
}

# Mail clients make a Trash or a Junk of their own, which the server does not know for one.
if string :is :comparator "i;ascii-casemap" "${name}" [
  "Trash", "Bin", "Deleted", "Deleted Items", "Deleted Messages", "Papierkorb", "Gelöscht",
  "Gelöschte Elemente", "Gelöschte Objekte", "Corbeille", "Éléments supprimés", "Papelera",
  "Elementos eliminados", "Cestino", "Posta eliminata", "Lixeira", "Lixo",
  "Itens Excluídos", "Prullenbak", "Verwijderde items", "Papperskorg", "Papperskorgen",
  "Papirkurv", "Roskakori", "Kuka", "Kosz", "Koš", "Çöp Kutusu", "Корзина", "Удаленные",
  "ゴミ箱", "ごみ箱", "削除済みアイテム", "已删除邮件", "已删除", "垃圾桶", "휴지통", "지운 편지함",

  "Junk", "Spam", "Junk Mail", "Junk Email", "Junk E-mail", "Junk-E-Mail", "Bulk",
  "Bulk Mail", "Spamverdacht", "Courrier indésirable", "Indésirables", "Pourriel",
  "Pourriels", "Correo no deseado", "No deseado", "Posta indesiderata", "Indesiderata",
  "Lixo Eletrônico", "Lixo Eletrónico", "Ongewenste e-mail", "Ongewenst", "Skräppost",
  "Uønsket e-mail", "Uønsket post", "Søppelpost", "Roskaposti", "Levélszemét",
  "Wiadomości-śmieci", "Nevyžádaná pošta", "Gereksiz E-posta", "Спам",
  "Нежелательная почта", "迷惑メール", "垃圾邮件", "垃圾郵件", "스팸", "스팸함", "정크 메일"
] {
  stop;
}

pipe :copy "spamfilter-learn" ["ham"];
