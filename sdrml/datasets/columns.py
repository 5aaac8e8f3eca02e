"""Decide what each column of a table is for: by the options, by its name and values, or as in an earlier table."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from sdrml.datasets.cells import FREE_TEXT, Column, listed
from sdrml.datasets.label_guess import doubt, label_by_name, label_by_values
from sdrml.datasets.options import Key, Options, Purpose, spelled
from sdrml.datasets.source import ReadError

if TYPE_CHECKING:
    from sdrml.datasets.table import Table

ROW_LABEL_NAMES = ("", "Unnamed: 0", "__index_level_0__")  # under which pandas and R write row labels
QID_NAMES = ("qid", "query_id", "queryid", "query")
DOC_ID_NAMES = ("doc_id", "docid")
FEATURE_KINDS = ("number", "text", "vector")
MIN_COMPONENTS, COMPONENT_SHARE = 8, 0.75  # so many columns, numbered alike, are a vector beside other facts


@dataclass
class Schema:
    """How one table's columns were used, so that later tables are read alike. A model file keeps it in its notes."""

    feature_names: list[str] | None = None
    label: Key | None = None
    id: Key | None = None
    qid: Key | None = None
    roles: list[str] | None = None  # of each column: label, id, qid, unused, or a feature's kind
    day_first: bool | None = None  # whether dates such as 01/02/2020 have the day first, if any has told

    @classmethod
    def from_notes(cls, notes: dict[str, Any]) -> Self:
        return cls(**{name: notes.get(name) for name in cls.__dataclass_fields__})

    def as_notes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def settle_date_order(self, roles: "Roles") -> None:
        """Tell each column of dates its order: as its own first cells show, or else as an earlier column's did."""
        columns = [column for column in roles.of_kind("number") if column.is_date and not column.is_iso_date]
        if not columns:
            return
        from sdrml.datasets.dates import day_first_in

        orders = list(map(day_first_in, columns))
        if self.day_first is None:
            self.day_first = next((order for order in orders if order is not None), None)
        for column, order in zip(columns, orders, strict=True):
            column.day_first = self.day_first if order is None else order

    @property
    def kinds(self) -> list[str]:
        """The kind of each feature column, if they are known."""
        return [role for role in self.roles or () if role in FEATURE_KINDS]

    @property
    def names(self) -> set[str]:
        return {key for key in (*(self.feature_names or ()), self.label, self.id) if isinstance(key, str)}


@dataclass
class Roles:
    """The columns of one table, by what they are for."""

    features: list[Column] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)  # of each feature: number, text or vector
    label: Column | None = None
    id: Column | None = None
    qid: Column | None = None
    left_out: list[str] = field(default_factory=list)
    late: list[int] = field(default_factory=list)  # the places among the features of those that `late_columns` judges

    def with_kinds(self) -> list[tuple[Column, str]]:
        return list(zip(self.features, self.kinds, strict=True))

    def of_kind(self, kind: str) -> list[Column]:
        return [column for column, its_kind in zip(self.features, self.kinds, strict=True) if its_kind == kind]

    def spans(self) -> list[slice]:
        """Where each feature lies among the columns of X. Text takes up none."""
        widths = [column.width if kind == "vector" else int(kind == "number") for column, kind in self.with_kinds()]
        return list(itertools.starmap(slice, itertools.pairwise(itertools.accumulate(widths, initial=0))))

    def add(self, column: Column, kind: str | None = None) -> None:
        self.features.append(column)
        self.kinds.append(kind or ("vector" if column.kind == "vector" else "number"))

    def leave_out(self, column: Column, reason: str) -> None:
        self.left_out.append(f"{column.name or column.title} ({reason})")

    def schema(self, n_columns: int) -> Schema:
        roles = ["unused"] * n_columns
        keys: dict[str, Any] = {}
        for role, column in (("label", self.label), ("id", self.id), ("qid", self.qid)):
            if column:
                roles[column.position], keys[role] = role, column.key
        for column, kind in self.with_kinds():
            roles[column.position] = kind
        names = [column.name for column in self.features if column.name]
        return Schema(names if len(set(names)) == len(self.features) else None, roles=roles, **keys)


def choose_columns(table: "Table", options: Options, purpose: Purpose) -> Roles:
    """The roles in a table that no earlier one goes before."""
    roles, free = _named_by_options(table, options, purpose)
    if options.columns is not None and (table.has_names or not options.names.intersection(options.columns)):
        for key in options.columns:
            roles.add(table.find(key))
        taken = set(roles.features)
        _find_label(table, roles, [column for column in free if column not in taken], options, purpose)
        return roles

    insisted = [table.find(key) for key in options.features]
    categories = [table.find(key) for key in options.categories]
    doubtful = [column for column in free if column not in insisted + categories]
    _find_label(table, roles, doubtful, options, purpose)
    free = [column for column in free if column is not roles.label]
    vectors = [column for column in free if column.kind == "vector"]
    takes_text = purpose.is_for_a_model or purpose is Purpose.RECORDS
    if purpose is Purpose.VECTORS and len(vectors) > 1 and not all(column in insisted for column in vectors):
        others = " ".join(spelled(purpose, "ignore", column.key) for column in vectors[1:])
        raise ReadError(table.path, f"it has {len(vectors)} columns of vectors; leave all but one out, as in {others}")

    beside_vector = _beside_components(free) if purpose is Purpose.VECTORS else []
    for column in free:
        if column in categories or (purpose is Purpose.RECORDS and column.kind == "empty" and not column.is_id):
            roles.add(column, "text")
        elif purpose.is_for_a_model and column.is_date:
            roles.add(column)
        elif column in insisted or column.kind == "vector":
            roles.add(column, "text" if column.kind == "text" and takes_text else None)
        elif purpose.is_for_a_model and column.has_units and not column.is_id:
            cause = (
                f"{column.title} has quantities such as {next(iter(column.counts))[:40]!r}, which as text teach nothing"
            )
            options_left = f"{spelled(purpose, 'ignore', column.key)} or --category {column.key}"
            raise ReadError(table.path, f"{cause}; save them as plain numbers, or give {options_left}")
        elif column.kind == "nested" and purpose is Purpose.RECORDS:  # rows that differ only there would pass as equal
            cause = f"{column.title} holds neither numbers nor text, and so cannot be compared"
            raise ReadError(table.path, f"{cause}; leave it out with {spelled(purpose, 'ignore', column.key)}")
        elif column.kind == "nested":
            roles.leave_out(column, "neither numbers nor text")
        elif purpose is Purpose.VECTORS and (vectors or column.kind == "text"):
            roles.leave_out(column, "not the vector" if vectors else "text")
        elif column in beside_vector and not column.is_id:
            roles.leave_out(column, "not the vector")
        elif purpose.is_for_a_model and column.is_sparse and not (column.is_id or table.is_sampled_whole):
            roles.late.append(len(roles.features))
            roles.add(column, "text")
        elif column.is_free_text and (purpose.is_for_a_model or (vectors and not takes_text)):
            roles.leave_out(column, FREE_TEXT)
        elif column.is_id or (column.is_free_text and not takes_text):
            raise _looks_like_an_id(table, column, purpose)
        else:
            roles.add(column, "text" if column.kind == "text" and takes_text else None)
    if not roles.features:
        raise ReadError(table.path, "it has no column of features")
    return roles


def match_columns(table: "Table", options: Options, purpose: Purpose, schema: Schema, needs_label: bool) -> Roles:
    """The roles in a table that must have the features of `schema`, or else `options.n_features` numbers."""
    options = _still_applying(table, options, schema) if options.inherited else options
    roles, free = _named_by_options(table, options, purpose)
    if schema.feature_names and table.has_names:
        kinds: list[Any] = schema.kinds or [None] * len(schema.feature_names)
        taken = set(table.columns) - set(free)
        for name, kind in zip(schema.feature_names, kinds, strict=True):
            if (column := table.named(name)) is None:
                raise table.lacks(name)
            if column in taken and column.name not in ROW_LABEL_NAMES:
                raise ReadError(table.path, f"{column.title} is one of the features, so no option can take it away")
            taken.add(column)
            roles.add(column, kind)
        _find_as_before(table, roles, schema, options)
        if needs_label:
            others = [column for column in free if column not in taken and column not in (roles.id, roles.qid)]
            if purpose.is_for_a_model and isinstance(schema.label, str) and options.label == "auto":
                # A guess by values could score the model against a column that it never learned.
                roles.label = roles.label or label_by_name(table.path, others, purpose)
                if roles.label is None:
                    cause = f"it has no labels in a column named {schema.label!r}; name their column with --label"
                    raise ReadError(table.path, cause)
            _find_label(table, roles, others, options, purpose)
        return roles
    if placed := _as_placed_before(table, roles, free, schema, options, purpose):
        return placed

    if table.has_names:
        _find_as_before(table, roles, schema, options)
        free = [column for column in free if column not in (roles.label, roles.id, roles.qid)]
    has_vector = any(column.kind == "vector" for column in free)
    is_mixed = len(set(schema.kinds)) > 1 or "text" in schema.kinds
    n_wanted = len(schema.kinds) if is_mixed else options.n_features or len(schema.kinds)
    if roles.label is None and options.label == "auto":
        roles.label = label_by_name(table.path, free, purpose)
    free = [column for column in free if column is not roles.label]
    if len(free) > n_wanted and not has_vector:
        ids = [column for column in free if column.kind == "number" and column.is_id]
        if ids and not (len(free) == n_wanted + 1 and ids[0].position == schema.label):
            raise _looks_like_an_id(table, ids[0], purpose)
    if roles.label is None and options.label == "auto" and len(free) == n_wanted + 1 and not has_vector:
        as_before = [column for column in free if column.position == schema.label and not table.has_names]
        roles.label = next(iter(as_before), None) or label_by_values(table.path, free, purpose, False, True)
        free = [column for column in free if column is not roles.label]
    if not is_mixed and (has_vector or len(free) > n_wanted):
        for column in free:
            if column.kind == "text" or (has_vector and column.kind != "vector"):
                roles.leave_out(column, "not the vector" if has_vector else "text")
            else:
                roles.add(column)
    else:
        for place, column in enumerate(free):
            roles.add(column, schema.kinds[place] if is_mixed and len(free) == n_wanted else None)
    if len(roles.features) != n_wanted and (is_mixed or not has_vector):
        raise wrong_width(table.path, len(roles.features), n_wanted)
    return roles


def wrong_width(path: Any, n_found: int, n_wanted: int) -> ReadError:
    return ReadError(path, f"it has {n_found} features, but {n_wanted} are expected")


def _still_applying(table: "Table", options: Options, schema: Schema) -> Options:
    """An earlier table's options, as far as they fit this one. Its columns may have moved, or be absent if unused."""
    unused = [key for key in options.ignore if schema.feature_names and table.named(key)]
    is_known = table.named(schema.label) if table.has_names else len(table.columns) == len(schema.roles or ())
    return replace(options, label="auto" if is_known else options.label, id_column=None, ignore=unused)


def _named_by_options(table: "Table", options: Options, purpose: Purpose) -> tuple[Roles, list[Column]]:
    """The roles that options or the format settle, and the columns that are still free."""
    roles = Roles()
    by_name = {(column.name or "").lower(): column for column in table.columns}
    if options.label is not None and (options.label != "auto" or any(c.name == "auto" for c in table.columns)):
        roles.label = table.find(options.label)
    ignored = [table.find(key) for key in options.ignore]
    if options.id_column is not None:
        roles.id = table.find(options.id_column)
    elif table.has_words and table.columns[0] not in (roles.label, *ignored):
        roles.id = table.columns[0]
    elif purpose is Purpose.RANKING:
        roles.id = next((by_name[name] for name in DOC_ID_NAMES if name in by_name), None)
    if options.qid is not None:
        roles.qid = table.find(options.qid)
    elif purpose is Purpose.RANKING:
        roles.qid = next((by_name[name] for name in QID_NAMES if name in by_name), None)

    insisted = [table.find(key) for key in (*options.features, *options.categories)]
    for column in insisted:
        if column in (roles.label, roles.id, *ignored):
            raise ReadError(table.path, f"{column.title} is named as a feature, and also as something else")
    if roles.label and roles.label in (roles.id, roles.qid, *ignored):
        raise ReadError(table.path, f"{roles.label.title} is named as the label, and also as something else")
    free = [column for column in table.columns if column not in (roles.label, roles.id, roles.qid, *ignored)]
    for column in [column for column in free if column not in insisted]:
        is_margin = not column.name and column is free[0] and not any(column.sample) and column.declared is None
        if is_margin or (column.name in ROW_LABEL_NAMES and (column.position == 0 or column.name)):
            roles.leave_out(column, "empty" if is_margin else "row labels")
            free.remove(column)
    return roles, free


def _beside_components(columns: list[Column]) -> list[Column]:
    """The numbers, such as a year, that stand beside a vector's components e0, e1, e2, and would swamp its cosine."""
    stems = {column: re.sub("[0-9]+", "0", column.name or "") for column in columns if column.kind != "text"}
    for stem, count in Counter(stems.values()).most_common(1):
        if count >= max(MIN_COMPONENTS, COMPONENT_SHARE * len(stems)):
            return [column for column, its_stem in stems.items() if "0" not in its_stem and its_stem != stem]
    return []


def _find_label(table: "Table", roles: Roles, columns: list[Column], options: Options, purpose: Purpose) -> None:
    """Settle the label among these columns, if no option has."""
    if roles.label or options.label != "auto" or purpose is Purpose.RECORDS:
        return
    has_one_more = len(columns) - 1 == options.n_features
    if options.likely_label is not False and (table.has_names or has_one_more):
        roles.label = next((column for column in columns if column.key == options.likely_label), None)
    roles.label = roles.label or label_by_name(table.path, columns, purpose)
    if roles.label or purpose is Purpose.VECTORS or len(columns) == options.n_features:
        return
    if options.likely_label is False:
        columns = [column for column in columns if column.kind == "text" or not column.is_whole]
    is_expected = purpose.is_for_a_model or (has_one_more and not table.has_names)
    guessable = [column for column in columns if not (column.name and column.is_id)]
    roles.label = label_by_values(table.path, guessable, purpose, table.is_sampled_whole, is_expected)
    if roles.label is None and is_expected and guessable:
        raise doubt(table.path, guessable[::-1], purpose)


def _find_as_before(table: "Table", roles: Roles, schema: Schema, options: Options) -> None:
    """Take the columns that have the names of the earlier label, id and qid."""
    if options.label == "auto":
        roles.label = roles.label or table.named(schema.label)
    row_labels = table.named("") if schema.id == 0 else None
    roles.id = roles.id or table.named(schema.id) or row_labels
    roles.qid = roles.qid or table.named(schema.qid)


def _as_placed_before(
    table: "Table", named: Roles, free: list[Column], schema: Schema, options: Options, purpose: Purpose
) -> Roles | None:
    """The earlier table's roles by position, if this one has the same columns, with or without the label."""
    earlier = schema.roles or []
    lacks_label = len(table.columns) == len(earlier) - 1
    if lacks_label:
        earlier = [role for role in earlier if role != "label"]
    if len(table.columns) != len(earlier) or (options.label is None and "label" in earlier):
        return None
    roles = Roles()
    for column, role in zip(table.columns, earlier, strict=True):
        if role in FEATURE_KINDS:
            roles.add(column, role)
        elif role != "unused":
            setattr(roles, role, column)
        # The missing column might be this one and not the label, and then all would be read a place off.
        is_key_like = (column.is_whole or column.kind == "text") and len(column.counts) == len(column.sample)
        if lacks_label and role in ("id", "unused") and column in free and not is_key_like:
            return None
    label = named.label or label_by_name(table.path, free, purpose) or roles.label
    if label is not roles.label or not set(roles.features) <= set(free):
        return None
    roles.id, roles.qid = named.id or roles.id, named.qid or roles.qid
    return roles


def _looks_like_an_id(table: "Table", column: Column, purpose: Purpose) -> ReadError:
    options = [spelled(purpose, option, column.key) for option in ("id", "ignore", "feature")]
    advice = f"give {options[0]} to carry it along, {options[1]} to leave it out, or {options[2]} if it is a feature"
    return ReadError(
        table.path, f"{column.title} looks like an id, with values such as {listed(column.sample[:2])}; {advice}"
    )
