"""HTML and SVG elements. All text is escaped here, and nowhere else."""

import html
import unicodedata


class Markup(str):
    """What needs no escaping. Any operation on it gives a plain `str`, which does."""


def _visible(character: str) -> str:
    """Controls, surrogates and marks that reorder text are spelled out."""
    is_hidden = unicodedata.category(character) in ("Cc", "Cf", "Cs") and character not in "\n\t"
    return ascii(character)[1:-1] if is_hidden else character


def _escape(value: object) -> str:
    return value if isinstance(value, Markup) else html.escape("".join(map(_visible, str(value))))


def join(*children: object) -> Markup:
    """None is left out."""
    return Markup("".join(_escape(child) for child in children if child is not None))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """`name` may go on with classes, as in "td.number". An attribute of None is left out."""
    name, *classes = name.split(".")
    attributes["class"] = " ".join(classes) or None
    written = "".join(
        f' {key.replace("_", "-")}="{_escape(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>" + ("" if name == "meta" else f"{join(*children)}</{name}>"))
