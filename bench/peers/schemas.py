"""A workload's tables in each peer's own language."""

from bench.peers.workloads import Workload


def envio(workload: Workload) -> str:
    types = {"text": "String", "integer": "Int", "word": "BigInt"}
    return "".join(
        f"type {table.capitalize()} {{ id: ID! "
        + " ".join(f"{name}: {types[kind]}!" for name, kind in columns.items())
        + " }\n"
        for table, columns in workload.tables.items()
    )


def ponder(workload: Workload) -> str:
    types = {"text": "text", "integer": "integer", "word": "bigint"}
    return 'import { onchainTable } from "ponder";\n' + "".join(
        f'export const {table} = onchainTable("{table}", (t) => ({{ id: t.text().primaryKey(), '
        + ", ".join(f"{name}: t.{types[kind]}().notNull()" for name, kind in columns.items())
        + " }));\n"
        for table, columns in workload.tables.items()
    )


def subsquid(workload: Workload) -> str:
    """The entities."""
    fields = {
        "text": "@StringColumn() {}!: string;",
        "integer": "@IntColumn() {}!: number;",
        "word": "@BigIntColumn() {}!: bigint;",
    }
    imports = "BigIntColumn, Entity, IntColumn, PrimaryColumn, StringColumn"
    return f'import {{ {imports} }} from "@subsquid/typeorm-store";\n' + "".join(
        f"@Entity() export class {table} {{ @PrimaryColumn() id!: string; "
        + " ".join(fields[kind].format(name) for name, kind in columns.items())
        + f" constructor(fields?: {table}) {{ Object.assign(this, fields); }} }}\n"
        for table, columns in workload.tables.items()
    )


def migration(workload: Workload) -> str:
    """The tables of Subsquid's entities."""
    types = {"text": "text", "integer": "integer", "word": "numeric"}
    return "".join(
        f"CREATE TABLE {table} (id text PRIMARY KEY, "
        + ", ".join(f"{name} {types[kind]} NOT NULL" for name, kind in columns.items())
        + ");\n"
        for table, columns in workload.tables.items()
    )
