"""Builds HTML and SVG elements. All text is escaped here, and nowhere else."""

import html
import unicodedata


class Markup(str):
    """Text that is already escaped. A string operation on it returns a plain, unescaped `str`."""


def _visible(character: str) -> str:
    """Spells out control characters, surrogates and the marks that reorder text."""
    is_hidden = unicodedata.category(character) in ("Cc", "Cf", "Cs") and character not in "\n\t"
    return ascii(character)[1:-1] if is_hidden else character


def _escape(value: object) -> str:
    return value if isinstance(value, Markup) else html.escape("".join(map(_visible, str(value))))


def join(*children: object) -> Markup:
    """Concatenates the children, escaping them and skipping None."""
    return Markup("".join(_escape(child) for child in children if child is not None))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """Builds an element.

    `name` may have classes, as in "td.number". None attributes are skipped.
    """
    name, *classes = name.split(".")
    attributes["class"] = " ".join(classes) or None
    written = "".join(
        f' {key.replace("_", "-")}="{_escape(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>" + ("" if name == "meta" else f"{join(*children)}</{name}>"))
