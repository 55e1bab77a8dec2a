"""Finds a table's labels, splits and groups. Where that is not clear, it asks for the key that settles it."""

from collections import Counter
from collections.abc import Iterable, Sequence

from bootvit.data.base import some_of
from bootvit.data.layouts.tables.formats import Table
from bootvit.data.layouts.tables.names import may_name_group, names_group, names_no_label, usual
from bootvit.data.layouts.words import split_named, words_of
from bootvit.errors import InputError, suggest

NONE = "none"  # as a key's value: no column has this role
_TRUTHS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_PARTITIONS = {"0": "train", "1": "val", "2": "test"}  # CelebA's


class MissingColumn(InputError):
    def __init__(self, where: object, key: str, name: str, columns: Iterable[str]) -> None:
        super().__init__(f"{where} has no column {name}, which data.{key} names. {suggest(name, columns)}")
        self.key = key


def unclear(table: Table, role: str, columns: Iterable[str] | None = None) -> InputError:
    return InputError(
        f"{table.path}: it is not clear which column holds the {role}; the columns are "
        f"{some_of(columns or table.columns, 20)}. Name it with data.{role}_column."
    )


def _cell_split(cell: str) -> str | None:
    """A cell names a split in a word or two, and a path or a caption that holds `test` does not."""
    return split_named(cell) if len(words_of(cell)) <= 2 and "/" not in cell and "." not in cell else None


def _are_flags(cells: Sequence[str]) -> bool:
    """Most are true or false. One that is neither is a slip to point out, and no reason to pass the column over."""
    filled = [cell.lower() for cell in cells if cell]
    return bool(filled) and sum(cell in _TRUTHS for cell in filled) >= 0.8 * len(filled)


def _flags(table: Table, name: str) -> list[bool]:
    """A spreadsheet's empty cell is false."""
    for row, cell in enumerate(table.columns[name]):
        if cell and cell.lower() not in _TRUTHS:
            raise InputError(f"{table.where(row)}: {name} is {cell!r}. Write 1 or 0.")
    return [bool(cell) and _TRUTHS[cell.lower()] for cell in table.columns[name]]


def _flagged_split(name: str, cells: Sequence[str]) -> str | None:
    """The split that a column such as fastai's `is_valid` marks. A bare `train` may be a one-hot class."""
    asks = words_of(name)[:1] in (("is",), ("in",), ("for",)) or name.lower() in ("val", "valid", "validation", "test")
    return split_named(name) if asks and _are_flags(cells) else None


def _holds_splits(name: str, cells: list[str]) -> bool:
    values = Counter(cells[:: 1 + len(cells) // 1000])
    named = {value: split for value in values if (split := _cell_split(value))}
    by_values = len(set(named.values())) > 1 and sum(values[value] for value in named) > values.total() / 2
    return by_values or bool(usual("split", [name]) or _flagged_split(name, cells))


def split_column(table: Table, asked: str | None, free: Sequence[str]) -> str | None:
    if asked is not None:
        return asked if asked in table.columns else None
    found = [name for name in free if _holds_splits(name, table.columns[name]) and not usual("label", [name])]
    if len(found) > 1:
        raise unclear(table, "split", found)
    if not found:
        return None
    name, cells = found[0], table.columns[found[0]]
    if _flagged_split(name, cells) == "val" and sum(_flags(table, name)) > len(cells) / 2:
        raise InputError(
            f"{table.path}: {name} is true of most rows, so it may not mean validation. "
            f"Set data.split_column={name} if it does, or else data.split_column=none."
        )
    return name


def splits_in(table: Table, name: str) -> list[str]:
    cells = table.columns[name]
    if flagged := _flagged_split(name, cells):
        other = "test" if flagged == "train" else "train"
        return [flagged if flag else other for flag in _flags(table, name)]
    values = dict.fromkeys(cells)
    meanings: dict[str, str | None]
    if name.lower() == "partition" and values.keys() == _PARTITIONS.keys():
        meanings = dict(_PARTITIONS)
    else:
        meanings = {value: _cell_split(value) for value in values}
    if unknown := [value for value in values if meanings[value] is None]:
        raise InputError(
            f"{table.where(cells.index(unknown[0]))}: the split is {unknown[0]!r}. "
            f"Write train, val or test in the column {name}, or set data.split_column=none."
        )
    return [str(meanings[cell]) for cell in cells]


def _one_hot(table: Table, free: Sequence[str]) -> list[str] | None:
    flags = [name for name in free if _are_flags(table.columns[name])]
    if len(flags) < 2:
        return None
    rows = zip(*(table.columns[name] for name in flags), strict=True)
    marked = [[name for name, cell in zip(flags, row, strict=True) if _TRUTHS.get(cell.lower())] for row in rows]
    if sum(len(names) == 1 for names in marked) < 0.8 * len(marked):  # attributes, and not one class
        return None
    for name in flags:
        _flags(table, name)
    table.problems += [
        f"{table.where(row)} marks {some_of(names)}. Leave one class, or learn one column with data.label_column."
        for row, names in enumerate(marked)
        if len(names) > 1
    ]
    return [names[0] if names else "" for names in marked]


def _could_be_labels(table: Table, name: str) -> bool:
    """Of the only column that is left. Numbers under an unknown name are more often a measurement."""
    values = set(table.columns[name])
    if not table.has_header:
        return True
    is_numeric = all(value.replace(".", "", 1).lstrip("-").isdigit() for value in values - {""})
    return not names_no_label(name) and (not is_numeric or values <= {"", "-1", "0", "1"})


def labels_in(table: Table, asked: str | None, free: Sequence[str], guess: bool) -> tuple[str | None, list[str]] | None:
    """The label column, unless they are one-hot, and the labels. `guess` admits a column whose name says nothing."""
    if asked is not None:
        return (asked, table.columns[asked]) if asked in table.columns else None
    found = usual("label", free)
    if not found and (labels := _one_hot(table, free)):
        return None, labels
    found = found or usual("subject label", free)
    if len(found) > 1:
        raise unclear(table, "label", found)
    if not found and guess:
        left = [name for name in free if not names_group(name)]
        found = left if len(left) == 1 and _could_be_labels(table, left[0]) else []
    return (found[0], table.columns[found[0]]) if found else None


def follows_from(values: Sequence[str], keys: Sequence[str]) -> bool:
    """Whether the rows with one key all have one value."""
    return len(set(zip(values, keys, strict=True))) == len(set(keys))


def group_columns(table: Table, asked: str | None, free: Sequence[str], labels: Sequence[str] | None) -> list[str]:
    """All that plainly are groups, such as both patient and lesion."""
    if asked is not None:
        return [asked] if asked in table.columns else []
    plain, doubtful = [], []
    for name in free:
        if names_group(name) or may_name_group(name):
            cells = [cell for cell in table.columns[name] if cell]
            count = len(set(cells))
            is_class = labels is not None and follows_from(table.columns[name], labels)
            if names_group(name) and (count == 1 or (count and not is_class)):  # a shard may hold one patient
                plain.append(name)
            elif 1 < count < len(cells) and (names_group(name) or not is_class):
                doubtful.append(name)
    if doubtful and not plain:
        raise InputError(
            f"{table.path}: images share values of {some_of(doubtful)}. If those are of one patient, video or the "
            f"like, set data.group_column={doubtful[0]} to keep them in one split. If not, set data.group_column=none."
        )
    return plain


def groups_in(table: Table, names: Sequence[str]) -> list[tuple[str, ...]]:
    """Each row's groups. An image whose group is not known stands alone."""
    unknown, rows = ("", "na", "n/a", "nan", "none", "null", "unknown", "-1", "-", "?"), range(len(table.numbers))
    columns = [(name, table.columns[name]) for name in names]
    return [
        tuple(f"{name} {cells[row]}" for name, cells in columns if cells[row].lower() not in unknown) for row in rows
    ]
