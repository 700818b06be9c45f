"""The words of a text, in any script."""

import re
import unicodedata

# Scripts written without spaces between words: Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003ffff]+"
)
# From a character that is neither ASCII nor a common Latin, Greek or Cyrillic letter, up to the next ASCII one.
_UNUSUAL = re.compile(r"[^\0-\x7fà-öø-ɏά-ώа-џ][^a-z]*")
GAP = b"\xff"  # It stands between terms, since UTF-8 never has it.
# Lower-cases ASCII and makes gaps of its spaces and punctuation. The bytes of other characters pass.
_ASCII_WORDS = bytes(byte if byte > 127 or chr(byte).isalnum() else GAP[0] for byte in range(256)).lower()


class _Spacing(dict[int, str]):
    """For `str.translate`. Unlike `\\w`, it keeps the vowel marks of Indic scripts, and makes each emoji a word."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if category == "Cf" or 0xFE00 <= code <= 0xFE0F:  # Invisible: soft hyphens, joiners, variation selectors.
            spaced = ""
        elif category[0] in "LMN":
            spaced = character
        elif category == "So":
            spaced = f" {character} "
        else:
            return " " if code > 0xFFFF else self.setdefault(code, " ")
        return self.setdefault(code, spaced)


_SPACING = _Spacing()


def tokenized(text: str) -> bytes:
    """Lower-case words in UTF-8, with gaps. In a script with no spaces, letters and their pairs stand in for them."""
    if not text.isascii():
        text = _UNUSUAL.sub(_spaced, folded(text))
    return text.encode("utf-8", "ignore").translate(_ASCII_WORDS)


def terms(text: bytes) -> list[bytes]:
    """Of a `tokenized` text."""
    return list(filter(None, text.split(GAP)))


def folded(text: str) -> str:
    """One spelling for upper and lower case, and for the ways that Unicode has of writing one letter."""
    return unicodedata.normalize("NFKC", text).casefold()


def is_prose(text: str) -> bool:
    """Whether a string is several words, and so no category."""
    return " " in text.strip() or (not text.isascii() and _UNSPACED.search(text) is not None)


def _spaced(match: re.Match[str]) -> str:
    return _UNSPACED.sub(_characters_and_pairs, match[0].translate(_SPACING))


def _characters_and_pairs(match: re.Match[str]) -> str:
    run = match[0]
    return " ".join(["", *run, *map(str.__add__, run, run[1:]), ""])
