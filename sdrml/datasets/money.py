"""Sums of money as spreadsheets and databases write them, such as $1,200.50, ($3.00) and 1.200,50 €."""

import re

import pyarrow as pa

from sdrml.datasets.cells import CURRENCIES, Column


def as_plain_text(text: pa.Array, column: Column, decimal: str) -> pa.Array:
    """Rewrite the sums that have only one reading as plain numbers with this decimal mark. Other cells stay.

    Only the first currency of the column is known, since sums in two cannot be compared.
    """
    import pyarrow.compute as pc

    found = re.search(f"[{CURRENCIES}]", "".join(column.sample))
    sign = re.escape(found[0]) if found else ""
    space = "[ \u00a0\u202f]"
    for mark, separator in ((".", ","), (",", ".")):
        groups, cents = rf"[1-9][0-9]{{0,2}}(?:[{separator}][0-9]{{3}})+", rf"[{mark}][0-9]{{1,2}}"
        forms = [groups + cents]
        if found:  # 1,250 is read only beside a currency sign, and with the table's own decimal mark
            sums = f"(?:{groups + cents}|[0-9]+(?:{cents})?" + (f"|{groups})" if mark == decimal else ")")
            forms += [f"{sign}{space}?{sums}", f"{sums}{space}?{sign}", f"{sign}-{sums}"]
        amount = "|".join(forms)
        is_sum = pc.match_substring_regex(text, rf"^(?:-?(?:{amount})|\((?:{amount})\))$")
        if pc.any(is_sum).as_py():
            digits = pc.replace_substring_regex(pc.replace_substring(text, "(", "-"), f"[^-0-9{mark}]", "")
            text = pc.if_else(is_sum, pc.replace_substring(digits, mark, decimal), text)
    return text
