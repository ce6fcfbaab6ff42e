"""Words in small capitals, or in letters borrowed from another script, become the plain word."""

import re
import unicodedata
from functools import cache

# Scripts that have look-alikes of Latin letters: Greek, Cyrillic, Armenian, Cherokee, Coptic and
# Lisu. The Greek mu is left out, as it is at home in Latin units.
_FOREIGN = (
    "\u0370-\u0373\u0376-\u037d\u037f\u0386\u0388-\u03bb\u03bd-\u0481\u048a-\u0556\u0561-\u0587"
    "\u13a0-\u13fd\u2c80-\u2ce3\ua4d0-\ua4f7\uab70-\uabbf"
)
_SMALL_CAPITALS = {
    unicodedata.lookup(f"LATIN LETTER SMALL CAPITAL {letter}"): letter
    for letter in "abcdefghijklmnopqrstuvwyz"  # Unicode has no such x
}
# Text generators use these for f and q, whose small capitals few fonts have.
_STAND_INS = {"ғ": "f", "ǫ": "q"}
_PHONETIC = {"ɑ": "a", "ɡ": "g"}  # Latin, but no part of its everyday alphabets
_ODD_LATIN = "".join(_SMALL_CAPITALS | _PHONETIC)
_PLAIN_LATIN = str.maketrans(_SMALL_CAPITALS | _PHONETIC | _STAND_INS)
# Each Latin letter, and then those that pass for it, by Unicode's confusables (UTS 39). The
# `disarm` library is the source, and a test compares the two. Importing it takes too long.
LOOK_ALIKES = """
    AΑΛАЛӅᎪꓮ BΒБВЬѢҌᏏᏰᏴⲂꓐ CϿСҪᏟⲤꓚ DᎠᏧꓓ EΕЄЕӘԐᎬᏋⲈꓰ FϜꓝ GԌᏀᏳꓖ HͰΗНҢӇӉᎨᎰᎻᏂᏲⲎꓧ IΙІӀᎥⲒ JͿЈᎫꓙ
    KΚКҚҞᏦⲔꓗ LᏞⳐꓡ MΜϺМӍᎷⲘꓟ NΝⲚꓠ OΘΟϽОѲӨՕᎾᏫⲐⲞꓳ PΡϷРᏢⲢⳎꓑ RᎡᏒꓣ SΣЅՏᏕᏚꓢ TΤТҬᎢᎿⲦꓔ UՍᏌꓴ VѴᏙꓦ WԜᎳᏔꓪ
    XΧХҲⲬꓫ YΥУҮҰᎩᎽⲨꓬ ZΖᏃⲌꓜ aαаⲗꓥꓯꭺ bβвьѣҍᏼⲃꮟ cͽςсҫⲥꮯ dδԁժծⳝꓒꭰ eεеєҽҿәԑⲉꓱꭼꮛ fք gԍցᏻꮐ
    hнћңҥһӈӊհⲏꮀꮋ iίιϊіїւⲓꭵ jϳјյꭻ kκкқҟҡⲕꮶ lӏⳑꓲꮮ mмӎⲙꮇ nηπпղոռⲛ oͻθοσόϭоѳѻөօⲑⲟꓛꭴꮎꮻ pρϸрҏⲣⳏꮲ
    qԛգզ rгғⲅꭱꮁꮢ sϩѕꮪ tτтҭⲧꭲ uυџԱսꮜ vνѵꮩ wωшщѡѽԝաⲽꮃ xχхҳ yγуүұⲩ zӡⲍⳅⳍꮓ
"""
_AS_LATIN = {ord(char): group[0] for group in LOOK_ALIKES.split() for char in group[1:]}
# The Cyrillic and Greek letters for which a Latin one can pass.
_ALPHABETS = ("аеікорсухАВЕІКМНОРСТУХ", "αικνορυΑΒΕΖΗΙΚΜΝΟΡΤΥΧ")

_LATIN = "a-zA-Z\xc0-\xd6\xd8-\xf6\xf8-\u024f"
_WORD = re.compile(f"[{_LATIN}{_ODD_LATIN}{_FOREIGN}]+")
_SUSPECT = re.compile(f"[{_ODD_LATIN}]|[{_FOREIGN}](?:[a-zA-Z]|(?<=[a-zA-Z].))")
_FORMULA = re.compile("[βγδεηθπστωΣ][a-zA-Z]|[a-zA-Z][βγδεηθπστω]")  # such as δt
_FOREIGN_LETTER = re.compile(f"[{_FOREIGN}]")
_ASCII_LETTER = re.compile("[a-zA-Z]")


def unmask(text: str, disguises: set[str]) -> str:
    """Return a text with its disguised words made plain, and add their kinds to `disguises`.

    A text in which no word mixes scripts stays as it is, and so does real Russian or Greek.
    """
    if not _SUSPECT.search(text):
        return text
    # Only letters without a look-alike tell which script the text is really in.
    native_letters = _FOREIGN_LETTER.findall(text.translate(_AS_LATIN))
    is_latin = 10 * len(native_letters) < len(_ASCII_LETTER.findall(text))

    def plain(found: re.Match[str]) -> str:
        word = found[0]
        if word.isascii() or _FORMULA.fullmatch(word):
            return word
        if not _SMALL_CAPITALS.keys().isdisjoint(word):
            disguises.add("small-capitals")
            return _to_latin(word.translate(_PLAIN_LATIN)) or word
        if _SUSPECT.search(word):
            latin, native = _to_latin(word.translate(_PLAIN_LATIN)), _to_native(word)
            if folded := (latin or native) if is_latin else (native or latin):
                disguises.add("look-alikes")
            return folded or word
        # Among disguised Latin words, one may have no Latin letter left.
        return (is_latin and _to_latin(word)) or word

    return _WORD.sub(plain, text)


def _to_latin(word: str) -> str:
    """Return a word in Latin letters, or nothing if some letter of it looks like none."""
    folded = word.translate(_AS_LATIN)
    return "" if _FOREIGN_LETTER.search(folded) else folded


def _to_native(word: str) -> str:
    """Return a word in the Cyrillic or Greek of its other letters, or nothing likewise."""
    first = _FOREIGN_LETTER.search(word)
    if first is None or first[0] > "\u052f":
        return ""
    folded = word.translate(_twins(_ALPHABETS[first[0] < "\u0400"]))
    return "" if _ASCII_LETTER.search(folded) else folded


@cache
def _twins(alphabet: str) -> dict[int, str]:
    """Return a table from Latin letters to the first of this alphabet that each looks like."""
    return {ord(char.translate(_AS_LATIN)): char for char in reversed(alphabet)}
