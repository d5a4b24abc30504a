"""Shortens users' names for display, without ever making two of them look alike."""

from collections import Counter
from collections.abc import Iterable

from ortmetrics._errors import printable


def shortened(name: str, width: int) -> str:
    """Keeps both ends, as names tend to differ at one of them."""
    text = printable(name)
    if len(text) <= width:
        return text
    tail = (width - 1) // 2
    return f"{text[: width - 1 - tail]}…{text[-tail:]}"


def display_names(names: Iterable[str], width: int) -> dict[str, str]:
    """Names that would look alike are shown whole, and in quotes if that is not enough."""
    shown = {name: shortened(name, width) for name in names}
    for fuller in (printable, repr):
        looks = Counter(text.strip() for text in shown.values())
        shown |= {name: fuller(name) for name, text in shown.items() if looks[text.strip()] > 1}
    return shown
