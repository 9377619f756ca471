"""Cleans up a pasted schema, which may have characters that only look like ASCII."""

import re
import unicodedata

from cardless._cli.errors import CommandError

_QUOTED_OR_FOREIGN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\t\n\r -~]""")


def as_ascii(schema: str) -> str:
    """Replaces unusual spaces and full-width characters, except inside a quoted default."""

    def plain(match: re.Match[str]) -> str:
        text = match[0]
        if len(text) == 1:
            is_invisible = unicodedata.category(text) == "Cf"
            text = (
                " "
                if text.isspace()
                else ""
                if is_invisible
                else unicodedata.normalize("NFKC", text)
            )
        if text.isascii() and (len(match[0]) > 1 or text.isprintable()):
            return text
        character = next((c for c in match[0] if not c.isascii()), match[0])
        name = unicodedata.name(character, "no printable character")
        raise CommandError(
            f"a schema is ASCII text, but {schema.strip()[:200]!a} has U+{ord(character):04X} "
            f"({name})"
        )

    return _QUOTED_OR_FOREIGN.sub(plain, schema)
