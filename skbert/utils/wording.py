"""Messages that keep their facts apart from their words."""

from collections.abc import Callable
from typing import Any, NamedTuple

# Is given a parameter's name, and its value as Python writes it, or "".
OptionWording = Callable[[str, str], str]


class _Option(NamedTuple):
    name: str
    word: OptionWording

    def __format__(self, value: str) -> str:
        return self.word(self.name, value)


def fill_in(template: str, fields: dict[str, Any], word_option: OptionWording | None) -> str:
    """Format a template. A field whose name ends in "option" holds a parameter's name.

    With option="task", ``{option}`` gives ``task=`` and ``{option:'x'}`` gives ``task='x'``.
    Users' text goes in as a field, never into the template.
    """
    worded = dict(fields)
    for name, value in fields.items():
        if name.endswith("option"):
            worded[name] = _Option(value, word_option or "{}={}".format)
        elif isinstance(value, HasFields):
            worded[name] = value.reword(word_option)
    return template.format_map(worded)


class HasFields:
    rows: list[int] | None = None
    column: Any = None
    option: str | None = None

    def __init__(self, *args: Any, **fields: Any) -> None:
        self.template, self.fields = args[0] if fields else None, fields
        vars(self).update(getattr(fields.get("cause"), "fields", {}) | fields)
        super().__init__(*([self.reword()] if fields else args))

    def reword(self, word_option: OptionWording | None = None, **fields: Any) -> str:
        """Return the message, with options worded by ``word_option(name, value)``.

        ``value`` is as Python writes it, or "". ``fields`` replace the message's own.
        """
        if self.template is None:
            return str(self)
        return fill_in(self.template, self.fields | fields, word_option)
