"""Windows' code pages, and those that its locales and fonts imply."""

_NUMBERED = (
    *(37, 437, 500, 720, 737, 775, 819, 850, 852, 855, 857, 858, *range(860, 867), 869, 874, 875),
    *(932, 936, 949, 950, 1026, 1140, *range(1250, 1259)),
)
# Where mail clients take a code page for the larger one that replaced it, so does this table.
_CODECS = {
    **{number: f"cp{number:03}" for number in _NUMBERED},
    708: "iso8859-6",
    1200: "utf-16-le",
    1201: "utf-16-be",
    1361: "johab",
    10000: "mac-roman",
    10001: "shift_jis",
    10002: "big5",
    10003: "euc_kr",
    10004: "mac-arabic",
    10006: "mac-greek",
    10007: "mac-cyrillic",
    10008: "gb2312",
    10010: "mac-romanian",
    10017: "mac-cyrillic",
    10021: "cp874",
    10029: "mac-latin2",
    10079: "mac-iceland",
    10081: "mac-turkish",
    10082: "mac-croatian",
    12000: "utf-32-le",
    12001: "utf-32-be",
    20127: "cp1252",
    20273: "cp273",
    20424: "cp424",
    20866: "koi8-r",
    20932: "euc_jp",
    20936: "gbk",
    20949: "cp949",
    21866: "koi8-u",
    28591: "cp1252",
    **{28590 + part: f"iso8859-{part}" for part in (*range(2, 12), *range(13, 17))},
    38598: "iso8859-8",
    **dict.fromkeys((50220, 50221, 50222), "iso2022_jp_ext"),
    50225: "iso2022_kr",
    51932: "euc_jp",
    51936: "gbk",
    51949: "cp949",
    52936: "hz",
    54936: "gb18030",
    65000: "utf-7",
    65001: "utf-8",
}

# Each ANSI code page but 1252, and the languages that use it: the low ten bits of a locale's id.
_LANGUAGES = {
    874: (0x1E,),  # Thai
    932: (0x11,),  # Japanese
    936: (0x04,),  # Chinese
    949: (0x12,),  # Korean
    1250: (0x05, 0x0E, 0x15, 0x18, 0x1A, 0x1B, 0x1C, 0x24, 0x42),  # Central European
    1251: (0x02, 0x19, 0x22, 0x23, 0x28, 0x2F, 0x3F, 0x40, 0x44, 0x50, 0x6D, 0x85),  # Cyrillic
    1253: (0x08,),  # Greek
    1254: (0x1F, 0x2C, 0x43),  # Turkish, Azerbaijani, Uzbek
    1255: (0x0D,),  # Hebrew
    1256: (0x01, 0x20, 0x29, 0x80, 0x8C, 0x92),  # Arabic script
    1257: (0x25, 0x26, 0x27),  # Baltic
    1258: (0x2A,),  # Vietnamese
}
# The locales that write their language in another script.
_LOCALES = {
    950: (0x0404, 0x0C04, 0x1404, 0x7C04),  # traditional Chinese
    1251: (0x082C, 0x0843, 0x0C1A, 0x1C1A, 0x201A, 0x281A, 0x301A),
}
# RTF's \fcharset. The default and symbol fonts, 1 and 2, have no code page of their own.
FONT_CHARSETS = {
    **{0: 1252, 77: 10000, 78: 10001, 79: 10003, 80: 10008, 81: 10002, 84: 10004, 85: 10006},
    **{86: 10081, 87: 10021, 88: 10029, 89: 10007, 128: 932, 129: 949, 130: 1361, 134: 936},
    **{136: 950, 161: 1253, 162: 1254, 163: 1258, 177: 1255, 178: 1256, 186: 1257, 204: 1251},
    **{222: 874, 238: 1250, 254: 437, 255: 850},
}


def codec_of(code_page: int | None) -> str | None:
    """Return the name of Python's codec for a code page, if it has one."""
    return _CODECS.get(code_page or 0)


def ansi_codec(message_page: int, locale: int, internet_page: int) -> str | None:
    """Return the codec of a message's 8-bit strings, by the best that it says of them."""
    by_locale = _key_of(_LOCALES, locale & 0xFFFF) or _key_of(_LANGUAGES, locale & 0x3FF)
    pages = (message_page, by_locale or (1252 if locale & 0x3FF else None), internet_page)
    named = filter(None, map(codec_of, pages))
    return next((name for name in named if not name.startswith(("utf-16", "utf-32"))), None)


def _key_of(table: dict[int, tuple[int, ...]], value: int) -> int | None:
    return next((key for key, values in table.items() if value in values), None)
