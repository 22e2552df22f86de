"""The columns of the file, and telling which is which from a header."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from unicodedata import normalize

from ..failure import CommandError
from ..terminal import quoted
from .options import Options

#: In the order that export writes them.
COLUMNS = (
    "subscription_id", "client_ref", "status", "next_cycle_at", "timezone", "cadence_days", "cadence", "anchor",
    "currency", "region_code", "payment_method_ref", "payment_method_kind", "pricing_snapshot", "policy",
    "last_cycle_number", "edit_window_hours", "size_constraint", "not_carried",
)  # fmt: skip
#: These repeat for each line of the template: qty, qty_2, qty_3.
LINE_COLUMNS = ("variant_id", "qty", "is_addon", "sort_order")
#: pricing.amount is the key "amount" of the pricing snapshot.
PRICING = "pricing."

_NEEDED = ("subscription_id", "client_ref", "next_cycle_at", "currency", "region_code", "variant_id", "qty")

_OTHER_NAMES = {
    "subscription_id": ("id", "subscription"),
    "client_ref": ("client", "client_id", "client_reference", "customer", "customer_id", "customer_ref"),
    "next_cycle_at": ("next_cycle", "next_cycle_date", "next_billing_date", "next_charge_date", "next_renewal"),
    "timezone": ("tz",),
    "region_code": ("region",),
    "payment_method_ref": ("payment_method_id", "payment_method_reference"),
    "pricing_snapshot": ("pricing",),
    "variant_id": ("variant", "sku"),
    "qty": ("quantity",),
    "is_addon": ("addon",),
}

# A column that speaks of these may be why someone should not be charged, or not that much.
_ABOUT_BILLING = re.compile(
    "stat(us|e)|active|cancel|pause|suspend|hold|skip|trial|expir|^end|end(s|ed)?(at|on|date)?$|until"
    "|pric|amount|discount|coupon|pay|card|zone|interval|frequency|cycle|anchor"
)


def _key(name: str) -> str:
    """What is left of a name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", normalize("NFKC", name).casefold())


_BY_KEY = {_key(name): ours for ours in (*COLUMNS, *LINE_COLUMNS) for name in (ours, *_OTHER_NAMES.get(ours, ()))}


def line_column(name: str, number: int) -> str:
    return name if number == 1 else f"{name}_{number}"


def line_of(column: str) -> tuple[str, int] | None:
    """The reverse of `line_column`."""
    if column in LINE_COLUMNS:
        return column, 1
    name, _, number = column.rpartition("_")
    return (name, int(number)) if name in LINE_COLUMNS else None


def _recognised(title: str) -> str | None:
    key = _key(title)
    if key in _BY_KEY:
        return _BY_KEY[key]
    if title.casefold().startswith(PRICING) and (name := title[len(PRICING) :].strip()):
        # A header in capitals says nothing about the case of the key.
        return PRICING + (name if title.startswith(PRICING) else name.lower())
    numbered = re.fullmatch(r"(\D+)([1-9]\d{0,3})", key)
    if numbered and _BY_KEY.get(numbered[1]) in LINE_COLUMNS:
        return line_column(_BY_KEY[numbered[1]], int(numbered[2]))
    return None


class Naming:
    """Our name for each title, given the user's own say."""

    def __init__(self, options: Options) -> None:
        self._ignored = {_key(title) for title in options.ignored}
        self._renamed: dict[str, str] = {}
        for pair in options.renamed:
            theirs, _, name = pair.rpartition("=")
            if not theirs or not (ours := _recognised(name.strip())):
                known = ", ".join((*COLUMNS, *LINE_COLUMNS, PRICING + "KEY"))
                raise CommandError(f"--column {quoted(pair)} must be THEIRS=OURS, where OURS is one of: {known}")
            self._renamed[_key(theirs)] = ours

    def is_ignored(self, title: str) -> bool:
        return _key(title) in self._ignored

    def name(self, title: str) -> str | None:
        return None if self.is_ignored(title) else self._renamed.get(_key(title)) or _recognised(title.strip())


class Header:
    def __init__(self, cells: Sequence[str], line: int, naming: Naming) -> None:
        self.titles = [cell.strip() for cell in cells]
        #: Where each of our columns is.
        self.places: dict[str, int] = {}
        problems, unknown = [], []
        for place, title in enumerate(self.titles):
            if name := naming.name(title):
                if self.places.setdefault(name, place) != place:
                    problems.append(
                        f"columns {quoted(self.title(name))} and {quoted(title)} are both {name}. "
                        "Remove one, or leave it out with --ignore-column."
                    )
            elif title and not naming.is_ignored(title):
                unknown.append(title)
        problems += filter(None, map(self._doubt_about, unknown))
        missing = [name for name in _NEEDED if name not in self.places]
        if not self.places.keys() & {"cadence", "cadence_days"}:
            missing.append("cadence (or cadence_days)")
        if missing:
            problems.append(f"no column is {', '.join(missing)}. Add it, or name yours with --column THEIRS=OURS.")
        if problems:
            raise CommandError("\n".join(f"line {line}: {problem}" for problem in problems))
        #: Columns that are left out, though the user did not ask for that.
        self.unused = unknown

    def title(self, name: str) -> str:
        """A column as the file spells it."""
        return self.titles[self.places[name]] if name in self.places else name

    def _doubt_about(self, title: str) -> str | None:
        """Why an unknown column can't simply be left out."""
        key = _key(title)
        stem = key.rstrip("0123456789")
        ignore = f"--ignore-column {quoted(title)}"
        if close := get_close_matches(stem, _BY_KEY, 1, 0.66):
            guess = _BY_KEY[close[0]]
            guess = _recognised(guess + key[len(stem) :]) or guess
            if guess not in self.places or guess in LINE_COLUMNS:
                return f"column {quoted(title)} is unknown. Use --column {quoted(f'{title}={guess}')} or {ignore}."
        if _ABOUT_BILLING.search(key) or "status" not in self.places:
            return (
                f"column {quoted(title)} is unknown, and may bear on who is charged what. "
                f"Read it with --column THEIRS=OURS, or leave it out with {ignore}."
            )
        return None
