"""Translation directions and their task prefixes."""

PREFIXES = {
    "en-pt": "translate English to Portuguese: ",
    "pt-en": "translate Portuguese to English: ",
}


def orient(pair: tuple[str, str], direction: str) -> tuple[str, str]:
    """Reorders an (English, Portuguese) `pair` as (source, target) for `direction`."""
    english, portuguese = pair
    return (english, portuguese) if direction == "en-pt" else (portuguese, english)
