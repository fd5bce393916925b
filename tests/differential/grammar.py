"""What random expressions are made of. A {kind} stands for any expression of that kind."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    conversion: str  # From the text in `values`.
    values: list


def column(name, kind, sql_type, *values):
    return Column(name, kind, f"CAST({name} AS {sql_type})", list(values))


# The NULLs are in different rows, so that each meets the others' values.
COLUMNS = [
    column("i", "int", "BIGINT", "0", "7", "-13", None, "100000", "255"),
    column("j", "int", "INT", "3", None, "-2", "1", "46", "-1000"),
    column("k", "small", "SMALLINT", "1", "2", None, "-1", "3", "5"),
    column("x", "double", "DOUBLE", "0.5", "-2.5", "1e10", "3", None, "0.001"),
    column("y", "double", "DOUBLE", None, "1.5", "0.1", "123.456", "2", "7e-7"),
    column("d", "decimal", "DECIMAL(10,2)", "1.25", "-0.05", "999.99", None, "0", "2.5"),
    column("e", "decimal", "DECIMAL(24,6)", "3", "0.000001", None, "-7.5", "123456.789", "1"),
    column("s", "text", "TEXT", "a,b,,c", "", "Éñü ß", " ab ", "0xAb12", None),
    column("u", "text", "TEXT", ",", "a", None, "b", "😀", "Hello wORLD"),
    column("n", "digits", "TEXT", "12", "-7", "0", None, "100", "1"),
    column("b", "bool", "BOOLEAN", "true", "false", None, "true", "false", "true"),
    column(
        "dt", "date", "DATE",
        "2024-02-29", "1970-01-01", "1969-12-31", "2021-01-03", None, "2023-12-31",
    ),
    column(
        "ts", "timestamp", "TIMESTAMP",
        "2024-01-31T23:59:59.5", None, "1969-12-31T12:00:00", "2000-02-29T00:00:00",
        "2023-06-15T08:30:01.000001", "2038-01-19T03:14:08",
    ),
    Column("l", "texts", "string_to_array(l, ',', '-')", ["a,b", "", "b,-,b", "é", None, "c,b,a"]),
]  # fmt: skip


def quoted(*texts):
    return [f"'{text}'" for text in texts]


def lines(text):
    """One entry for each line, or several with ; between them."""
    return [entry.strip() for line in text.strip().splitlines() for entry in line.split(";")]


CONSTANTS = {
    "small": lines("0; 1; 1; 2; 2; 3; 5; (-1); (-2); CAST(NULL AS BIGINT)"),
    "int": lines("""
        0; 1; 2; 7; 10; (-1); (-8); 255; 1700000000; 2147483648; 9223372036854775807
        CAST(100 AS TINYINT); CAST(-300 AS SMALLINT); CAST(65536 AS INT); CAST(NULL AS INT)
    """),
    "double": lines("""
        0.0; 1.0; 0.1; 2.5; (-1.5); 0.5; 1e18; 1e-7; 123456.789; 1e300
        CAST('NaN' AS DOUBLE); CAST('inf' AS DOUBLE); CAST(NULL AS DOUBLE)
    """),
    "decimal": lines("""
        CAST('1.5' AS DECIMAL(5,1)); CAST('-2.345' AS DECIMAL(12,3)); CAST(0 AS DECIMAL(4,2))
        CAST(7 AS DECIMAL(20,0)); CAST('0.333333' AS DECIMAL); CAST(NULL AS DECIMAL(6,2))
        CAST('1000000000000000000' AS DECIMAL(38,0)); CAST('12.5' AS DECIMAL(50,4))
    """),
    "text": [
        *quoted("", "a", "b", "ab", ",", " ", "a,b,a", "Straße", "ΟΔΟΣ", "é😀", "x_1%", "٣4"),
        "CAST(NULL AS TEXT)",
    ],
    "digits": quoted("0", "42", "-5", "+3", "007", "1.5", "1e3", " 1", "x", "", "99999999999"),
    "bool": lines("true; false; CAST(NULL AS BOOLEAN)"),
    "date": lines("DATE '2024-01-31'; DATE '2000-02-29'; DATE '1999-12-31'; CAST(NULL AS DATE)"),
    "timestamp": lines("""
        TIMESTAMP '2024-03-10 02:30:00'; TIMESTAMP '1970-01-01T00:00:00.000000001'
        TIMESTAMP '2020-12-31T23:59:59.999'; CAST(NULL AS TIMESTAMP)
    """),
    "interval": [
        f"INTERVAL {text}"
        for text in quoted("1 day", "1 month", "-90 minutes", "1 year 2 days", "1.5 seconds")
    ],
    "ints": lines("[1, 2, 3]; [2, NULL, 2]; [7]; [3, -1, 0, 3]"),
    "texts": lines("['a', 'b']; ['b', NULL, 'é']; ['']"),
    "bytes": lines("decode('00ff', 'hex'); decode('6162', 'hex'); decode('', 'hex')"),
    "like": quoted("%", "a%", "%B%", "_", "%,_", "é%", r"%\%", r"x\_%", "%SS_", ""),
    "regex": quoted(
        "a+", r"\d+", r"^\w+$", r"\s", r"(\w)(\W)?", "[^a-c]", r"\b\w", "b*", "(?i)é|A", r"\D{2}",
    ),
    "flags": quoted("i", "g", "gi", "s"),
    "part": quoted(
        "year", "quarter", "month", "week", "day", "doy", "dow", "hour", "minute", "second",
        "millisecond", "epoch",
    ),
    "unit": quoted("year", "quarter", "month", "week", "day", "hour", "minute", "second"),
    "format": quoted("%Y-%m-%d", "%d/%m/%y", "%j %a %b", "%G-W%V"),
    "compare": lines("=; <>; <; <=; >; >="),
    "arithmetic": lines("+; -; *; /; %"),
    "int_type": lines("TINYINT; SMALLINT; INT; BIGINT"),
    "decimal_type": lines("DECIMAL(10,2); DECIMAL(38,0); DECIMAL(20,8); DECIMAL; DECIMAL(60,18)"),
    "cast": lines("CAST; TRY_CAST"),
}  # fmt: skip

# Kinds that stand for any of several.
UNIONS = {
    "number": ["int", "double", "decimal"],
    "scalar": ["int", "double", "decimal", "text", "bool", "date", "timestamp"],
    "moment": ["date", "timestamp"],
    "list": ["ints", "texts"],
}


def conditionals(kind):
    return lines(
        """
        (CASE WHEN {bool} THEN @ ELSE @ END); (CASE {small} WHEN {small} THEN @ END)
        coalesce(@, @); nullif(@, @); nvl(@, @); greatest(@, @); least(@, @)
        """.replace("@", f"{{{kind}}}")
    )


def comparisons(kind):
    return lines(
        """
        (@ {compare} @); (@ IS DISTINCT FROM @); (@ BETWEEN @ AND @)
        (@ IN (@, @)); (@ NOT IN (@, @))
        """.replace("@", f"{{{kind}}}")
    )


# DataFusion compares a number with text as text, so it alone is given a cast at these comments.
AS_NUMBER = {"/*<*/": "CAST(btrim(", "/*>*/": ") AS DOUBLE)"}


def text_beside_numbers():
    return lines(
        """
        ({int} {compare} @); (@ {compare} {double}); (@ IS DISTINCT FROM {small})
        (@ BETWEEN {small} AND {int}); ({small} BETWEEN @ AND @); (@ IN ({small}, {int}))
        """.replace("@", "/*<*/{digits}/*>*/")
    )


def list_forms(kind, item):
    return lines(
        """
        [#, #]; make_array(#, #, #); array_append(@, #); array_prepend(#, @); array_concat(@, @)
        (@ || @); array_slice(@, {small}, {small}); array_remove(@, #); array_reverse(@)
        array_sort(@); array_replace(@, #, #); array_pop_back(@); array_distinct(@)
        """.replace("@", f"{{{kind}}}").replace("#", f"{{{item}}}")
    )


# By topic, then by the kind of the result. DataFusion lacks Turbo's own functions.
FORMS = {
    "operators": {
        "int": lines("""
            ({int} + {int}); ({int} - {int}); ({int} * {int}); ({int} / {int}); ({int} % {int})
            ({int} {arithmetic} {small}); (- {int})
            ({int} & {int}); ({int} | {int}); ({int} ^ {int})
            ({int} << {small}); ({int} >> {small})
        """) + conditionals("int"),
        "double": lines("""
            ({double} {arithmetic} {double}); ({int} {arithmetic} {double}); (- {double})
            coalesce({int}, {double})
        """) + conditionals("double"),
        "text": conditionals("text"),
        "bool": lines("""
            ({bool} AND {bool}); ({bool} OR {bool}); (NOT {bool}); ({bool} IS TRUE)
            ({bool} IS NOT FALSE); ({scalar} IS NULL); ({scalar} IS NOT NULL)
            ({int} {compare} {double}); ({bool} {compare} {bool})
        """) + text_beside_numbers()
        + comparisons("int") + comparisons("double") + comparisons("text"),
    },
    "casts": {
        "int": lines("""
            {cast}({number} AS {int_type}); {cast}({digits} AS {int_type}); {cast}({bool} AS INT)
            TRY_CAST({text} AS BIGINT); {cast}({moment} AS BIGINT)
        """),
        "double": lines("{cast}({number} AS DOUBLE); {cast}({digits} AS DOUBLE)"),
        "decimal": lines("{cast}({number} AS {decimal_type}); {cast}({digits} AS {decimal_type})"),
        "text": lines("CAST({scalar} AS TEXT); {cast}({bytes} AS TEXT); CAST({list} AS TEXT)"),
        "digits": lines("CAST({number} AS TEXT)"),
        "bool": lines("""
            {cast}({int} AS BOOLEAN); {cast}({double} AS BOOLEAN); TRY_CAST({digits} AS BOOLEAN)
        """),
        "date": lines("CAST({timestamp} AS DATE); {cast}(CAST({moment} AS TEXT) AS DATE)"),
        "timestamp": lines("CAST({date} AS TIMESTAMP); {cast}({int} AS TIMESTAMP)"),
    },
    "decimals": {
        "decimal": lines("""
            ({decimal} + {decimal}); ({decimal} - {decimal}); ({decimal} * {decimal})
            ({decimal} / {decimal}); ({decimal} % {decimal})
            ({decimal} {arithmetic} {int}); ({int} {arithmetic} {decimal}); (- {decimal})
            abs({decimal}); coalesce({decimal}, {int})
        """) + conditionals("decimal"),
        "double": lines("""
            ({decimal} {arithmetic} {double}); round({decimal}, {small}); floor({decimal})
        """),
        "bool": lines("({decimal} {compare} {number})") + comparisons("decimal"),
    },
    "maths": {
        "int": lines("""
            abs({int}); gcd({int}, {int}); lcm({int}, {int})
            power({int}, {small}); factorial({small})
        """),
        "double": lines("""
            abs({double}); ceil({double}); floor({double})
            round({double}); round({double}, {small})
            trunc({double}); trunc({double}, {small}); signum({double})
            sqrt({double}); cbrt({double})
            exp({double}); ln({double}); log2({double}); log10({double}); log({double}, {double})
            power({double}, {small}); power({double}, {double})
            sin({double}); atan2({double}, {double})
            degrees({double}); nanvl({double}, {double}); sqrt({int}); round({int}); floor({int})
        """),
        "bool": lines("isnan({double}); iszero({double})"),
    },
    "text": {
        "text": lines("""
            ({text} || {scalar}); concat({scalar}, {scalar}); concat_ws({text}, {text}, {scalar})
            lower({text}); upper({text}); initcap({text}); reverse({text}); chr(200 + {small})
            btrim({text}); ltrim({text}, {text}); rtrim({text}, {text})
            TRIM(BOTH {text} FROM {text})
            left({scalar}, {small}); right({text}, {small}); repeat({text}, {small})
            lpad({scalar}, 4 + {small}, {text}); rpad({text}, {small})
            replace({text}, {text}, {text})
            substr({text}, {small}); substr({text}, {small}, {small})
            translate({text}, {text}, {text})
            split_part({text}, {text}, {small}); substr_index({text}, {text}, {small})
            OVERLAY({text} PLACING {text} FROM {small} FOR {small})
            regexp_replace({text}, {regex}, '<\\1>', {flags}); to_hex({int}); md5({text})
            encode({text}, 'base64'); encode({bytes}, 'hex')
        """),
        "int": lines("""
            length({scalar}); octet_length({text}); bit_length({text}); ascii({text})
            strpos({text}, {text}); POSITION({text} IN {text}); find_in_set({text}, {text})
            levenshtein({text}, {text}); regexp_count({text}, {regex}, 1)
        """),
        "bool": lines("""
            ({text} LIKE {like}); ({text} NOT ILIKE {like})
            ({text} LIKE {text}); ({text} ILIKE {text})
            ({text} ~ {regex}); ({text} !~* {regex}); regexp_like({text}, {regex})
            starts_with({text}, {text}); ends_with({text}, {text}); contains({text}, {text})
            ({bytes} {compare} {bytes})
        """),
        "bytes": lines("""
            sha256({text}); sha512({bytes}); digest({text}, 'blake2s'); decode(md5({text}), 'hex')
        """),
        "texts": lines("string_to_array({text}, {text}); regexp_match({text}, {regex})"),
    },
    "dates": {
        "timestamp": lines("""
            ({timestamp} + {interval}); ({timestamp} - {interval}); date_trunc({unit}, {moment})
            to_timestamp({int}); to_timestamp_seconds({int}); to_timestamp_millis({int})
            to_timestamp_micros({int}); from_unixtime({int}); to_timestamp(CAST({moment} AS TEXT))
            date_bin(INTERVAL '15 minutes', {timestamp}); coalesce({timestamp}, {timestamp})
        """),
        "date": lines("""
            ({date} + {interval}); ({date} - {interval}); make_date(2020 + {small}, 3 + {small}, 28)
            to_date(CAST({date} AS TEXT)); greatest({date}, {date})
        """),
        "int": lines("to_unixtime({moment})"),
        "date_part": lines("date_part({part}, {moment}); EXTRACT(YEAR FROM {moment})"),
        "duration": lines("""
            ({timestamp} - {timestamp}); ({date} - {date}); ({interval} + {interval})
        """),
        "text": lines("to_char({moment}, {format}); to_char({timestamp}, '%H:%M:%S%.3f')"),
        "bool": lines("""
            ({moment} {compare} {moment}); ({moment} {compare} '2023-12-31')") + comparisons("date
        """),
    },
    "lists": {
        "ints": list_forms("ints", "int"),
        "texts": list_forms("texts", "text"),
        "int": lines("array_element({ints}, {small}); ({ints})[{small}]"),
        "count": lines("""
            array_length({list}); cardinality({list}); array_position({texts}, {text})
        """),
        "text": lines("array_element({texts}, {small}); array_to_string({list}, {text})"),
        "bool": lines("""
            array_has({ints}, {int}); array_has({texts}, {text}); array_has_any({texts}, {texts})
            array_has_all({ints}, {ints}); empty({list}); ({texts} = {texts}); ({list} IS NULL)
        """),
    },
}  # fmt: skip
