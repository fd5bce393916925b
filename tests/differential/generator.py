"""Builds random expressions from earlier ones that DataFusion could evaluate."""

import random
import re
from collections import defaultdict
from dataclasses import dataclass

from engines import Answer, Failure
from grammar import COLUMNS, CONSTANTS, FORMS, UNIONS

MAX_DEPTH = 3
COMPOUND_SHARE = 0.35
COLUMN_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Case:
    topic: str
    form: str
    sql: str
    operands: list["Case"]  # Without constants and columns.
    expected: Answer | Failure

    @property
    def depth(self):
        return 1 + max((operand.depth for operand in self.operands), default=0)


class Generator:
    def __init__(self, seed, reference):
        self.random = random.Random(seed)
        self.reference = reference
        self.compounds = defaultdict(list)
        self.forms = [
            (topic, kind, form)
            for topic, kinds in FORMS.items()
            for kind, forms in kinds.items()
            for form in forms
        ]

    def cases(self, count):
        """No two are alike, and each comes after its operands."""
        cases = {}
        while len(cases) < count:
            topic, kind, form = self.random.choice(self.forms)
            sql, operands = self._fill(form)
            if sql in cases:
                continue
            case = cases[sql] = Case(topic, form, sql, operands, self.reference.evaluate(sql))
            if isinstance(case.expected, Answer) and case.depth < MAX_DEPTH:
                self.compounds[kind].append(case)
        return list(cases.values())

    def _fill(self, form):
        operands = []

        def choose(placeholder):
            kind = self.random.choice(UNIONS.get(placeholder[1], [placeholder[1]]))
            if self.compounds[kind] and self.random.random() < COMPOUND_SHARE:
                operands.append(self.random.choice(self.compounds[kind]))
                return operands[-1].sql
            columns = [column.name for column in COLUMNS if column.kind == kind]
            use_column = columns and self.random.random() < COLUMN_SHARE
            return self.random.choice(columns if use_column else CONSTANTS[kind])

        return re.sub(r"\{(\w+)\}", choose, form), operands
