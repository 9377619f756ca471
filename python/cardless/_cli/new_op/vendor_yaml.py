"""Reads the entries of op_plugin_functions.yaml and musa_functions.yaml."""

import dataclasses
from collections.abc import Iterator

import yaml

from cardless._cli.errors import CommandError


@dataclasses.dataclass(frozen=True)
class Entry:
    func: str  # This is a schema, or only the name of an overload.
    is_custom: bool  # The entry is in the section of the vendor's own operators.
    # For each output, these are the C++ expressions that `gen_opapi` gives for `size` and `dtype`.
    outputs: list[dict[str, object]]

    @property
    def overload(self) -> str:
        return self.func.partition("(")[0].strip()


def _entry(item: object, section: object) -> Entry:
    fields = {str(k).lower(): v for k, v in item.items()} if isinstance(item, dict) else {}
    func = fields.get("func")
    if not isinstance(func, str):
        raise CommandError("an entry of the YAML has no `func:` with a schema or a name")
    generated = fields.get("gen_opapi")
    rules = generated.values() if isinstance(generated, dict) else []
    outputs = [rule for rule in rules if isinstance(rule, dict) and rule.keys() & {"size", "dtype"}]
    return Entry(func, str(section).lower() == "custom", outputs)


def _entries(document: object) -> Iterator[Entry]:
    if isinstance(document, list):
        yield from (_entry(item, None) for item in document if item is not None)
    elif isinstance(document, dict) and "func" in map(str.lower, map(str, document)):
        yield _entry(document, None)
    elif isinstance(document, dict):
        for section, items in document.items():
            # Some top-level lists hold versions, and their items are not dictionaries.
            if isinstance(items, list):
                yield from (_entry(item, section) for item in items if isinstance(item, dict))


def read(text: str | bytes) -> list[Entry]:
    """Parses a whole file or a few entries. Of a repeated overload it keeps the first entry."""
    try:
        documents = list(yaml.safe_load_all(text))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise CommandError(f"the YAML is not valid: {error}") from error
    entries: dict[str, Entry] = {}
    for document in documents:
        for entry in _entries(document):
            entries.setdefault(entry.overload, entry)
    if not entries:
        raise CommandError("the YAML has no entry with `func:`")
    return list(entries.values())
