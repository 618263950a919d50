"""Writing systems, and the characters that they do not show."""

import re
import unicodedata

# A character of a script without spaces: Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese, with their
# punctuation. Korean has spaces.
UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u2e80-\u312f\u31f0-\u9fff\uf900-\ufaff\uff00-\uff9f"
    "\U00020000-\U0003ffff]"
)
_INVISIBLE = re.compile(
    r"\x1b\[[0-9;]*m"  # Colour codes, in text copied from a terminal.
    r"|[\x00-\x08\x0e-\x1b\x7f\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
    # Joiners are part of the spelling in Persian, Indic scripts and emoji, so they stay there.
    r"|(?<![\u0600-\u1fff\u2600-\U0010ffff])[\u200c\u200d]+"
)


def visible(text: str) -> str:
    """Text in composed Unicode (NFC), without what a reader would not see."""
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
