"""Where Penstock departs from DataFusion on purpose."""

import re
from dataclasses import dataclass

from engines import Failure


@dataclass(frozen=True)
class Difference:
    """Each pattern is searched for. An outcome reads "error: MESSAGE" or "TYPE: [VALUES]"."""

    name: str
    reason: str
    form: str = ""
    sql: str = ""
    datafusion: str = "^(?!error)"
    penstock: str = "^(?!error)"


ALL_NULL = r": \[None(, None)*\]$"

DIFFERENCES = [
    # Penstock fails where DataFusion answers.
    Difference(
        "overflow",
        "DataFusion wraps, or exceeds a decimal's precision.",
        penstock="^error: .*the result does not fit",
    ),
    Difference(
        "shift out of range",
        "DataFusion takes the count modulo the width.",
        penstock="^error: .*cannot shift",
    ),
    Difference(
        "empty text as a decimal",
        "DataFusion gives 0.",
        sql=r"^(TRY_)?CAST\('' AS DECIMAL",
        penstock="",
    ),
    Difference(
        "NaN as text",
        "The cast that DataFusion is given reads NaN and inf, which are no numbers in a text.",
        penstock="^error: .*cannot compare the text '(NaN|-?inf)'",
    ),
    # Penstock answers where DataFusion fails.
    Difference(
        "decimals of both widths",
        "DataFusion cannot mix a precision above 38 with other types, except as text in nvl.",
        sql=r"DECIMAL\((50|60),",
        datafusion=r"^error: .*(Plan\(|Failed to coerce|unwrap)|^Utf8",
    ),
    Difference(
        "exact comparison",
        "DataFusion converts both sides to a type that may not hold them.",
        form="compare|BETWEEN|IN |DISTINCT",
        datafusion="^error: .*(Overflowing on|too large to store|Can't cast value)",
    ),
    Difference(
        "unreached arm",
        "DataFusion evaluates every argument of coalesce.",
        form="^coalesce",
        datafusion="^error: .*(CastError|too large to store)",
    ),
    Difference(
        "narrow integers",
        "Some of DataFusion's functions take only certain widths of integer.",
        form=r"^(substr|to_timestamp|from_unixtime|array_)|\|\|",
        datafusion="argument of the substr|Unsupported data type Int|could not cast value to"
        "|incompatible types|inconsistent types|arrays of different data|schema mismatch",
    ),
    Difference(
        "constant NULL",
        "DataFusion has an internal error in -NULL, and in a CASE with a constant condition.",
        datafusion="negative on scalar value|predicate did not evaluate to an array",
    ),
    Difference(
        "encode of any bytes",
        "DataFusion takes only bytes that are valid UTF-8.",
        form="^encode",
        datafusion="non UTF-8",
    ),
    Difference(
        "distant timestamps",
        "DataFusion holds them but cannot write them as text.",
        datafusion=r"Failed to convert -?\d+ to (datetime|temporal)",
    ),
    # The answers differ.
    Difference(
        "make_date of NULL",
        "DataFusion reads NULL as 0, or fails.",
        form="^make_date",
        datafusion="",
        penstock="^Date32: .*None",
    ),
    Difference(
        "to_char of NULL",
        "DataFusion gives empty text.",
        form="^to_char",
        datafusion="^Utf8: .*''",
        penstock="^Utf8: .*None",
    ),
    Difference(
        "NULL list",
        "DataFusion reads it as an empty list, or fails.",
        form="^array_(distinct|slice|pop_back|sort|reverse|has)",
        datafusion=r"\[\]|False|different number of rows|at least one array|range end index",
        penstock=r"(: \[|\], )None|None\]$",
    ),
    Difference(
        "items after a NULL list",
        "DataFusion's array_reverse shifts items of other rows into it.",
        sql=r"^array_concat\(.*array_reverse\(l\)",
    ),
    Difference(
        "identities",
        "DataFusion applies rules such as x ^ x = 0 and power(x, 0) = 1, even to NULL and NaN.",
        sql=r"^log\((.+), (\1|1\.0)\)$|^power\(.*, 0(\.0)?\)$|^power\((.+), log\(\4, "
        r"|^\((.+) \^ \5\)$",
    ),
    Difference(
        "arithmetic with NULL",
        "DataFusion rewrites it to the NULL operand, and so to that operand's type.",
        form=r"\} (\{arithmetic\}|[-+*/%]) \{",
        datafusion=ALL_NULL,
        penstock=ALL_NULL,
    ),
    Difference(
        "decimal times one",
        "DataFusion drops a constant factor or divisor of 1, so the scale does not grow.",
        sql=r"^\(.*(\(1, 1\)| [*/] 1)\)$|^\(1 \* ",
        datafusion="^Decimal",
    ),
    Difference(
        "negated bit operation",
        "DataFusion rewrites -(a & b) to -a | -b, which is another number.",
        sql=r"^\(- \(.* [&|] ",
    ),
    Difference(
        "NULL condition",
        "In CASE WHEN c THEN column END, DataFusion can take a NULL condition as true.",
        sql=r"^\(CASE WHEN .* THEN [a-z]+ ELSE .*NULL.* END\)$",
    ),
    Difference(
        "trunc with places",
        "DataFusion rounds.",
        form=r"^trunc\(.*,",
    ),
    Difference(
        "trunc of negative zero",
        "DataFusion drops the sign.",
        form=r"^trunc\(",
        penstock=r"'-0\.0'",
    ),
    Difference(
        "concat_ws with an empty separator",
        "DataFusion drops the first value.",
        sql=r"^concat_ws\('',",
    ),
    Difference(
        "overlay",
        "DataFusion drops the text before a start past the end, and panics outside ASCII.",
        form="^OVERLAY",
        datafusion="",
    ),
]


def described(outcome):
    if isinstance(outcome, Failure):
        return f"error: {outcome.message}"
    return f"{outcome.type}: {outcome.values}"


def explanation(case, actual):
    for known in DIFFERENCES:
        if (
            re.search(known.form, case.form)
            and re.search(known.sql, case.sql)
            and re.search(known.datafusion, described(case.expected))
            and re.search(known.penstock, described(actual))
        ):
            return known
    return None
