"""Each part of Turbo's pipeline format is either accepted, or refused by name and listed so."""

import json
import re

import pytest
from pipelines import dataset, handler, script, sql, table, throttle, watchlist
from workers import topic_source

from devtools.penstock import ROOT

PAGE = (ROOT / "docs" / "pipelines.md").read_text()

TOP_KEYS = {
    "resource_size": "xxl",
    "description": "all of it",
    "job": True,
    "use_dedicated_ip": True,
    "apiVersion": 3,
}
EVERY_NODE = {
    "description": "a node",
    "display_name": "A node",
    "telemetry": {
        "event_time": {"column": "block_timestamp", "unit": "seconds"},
        "labels": {"a": "b"},
    },
}
EVERY_SINK = {
    "from": "raw.kept",
    "primary_key": "id, block_number",
    "batch_size": 100,
    "batch_flush_interval": "250ms",
    "parallelism": 4,
}
# Each node type that is built, with all of Turbo's keys for it.
NODES = {
    "sources": [
        dataset(
            start_at="earliest",
            filter="block_number BETWEEN 1 AND 9 AND lower(address) LIKE '0xa%'",
            primary_key="id",
            start_block=1,
            end_block=9,
            block_ranges="[[1, 9]]",
            fetch_parallelism=8,
            fetch_batch_size=50,
        ),
        {
            "type": "file",
            "path": str(ROOT / "examples" / "payouts.csv"),
            "format": "csv",
            "mode": {"type": "bounded"},
            "primary_key": "id",
            "parallelism": 2,
        },
    ],
    "transforms": [
        sql("SELECT * FROM chain") | {"from": "chain", "parallelism": 2},
        watchlist(
            schema="streamling",
            column="value",
            time_column="updated_at",
            sql="SELECT DISTINCT sender FROM chain",
            cache=True,
            cache_refresh_debounce_ms=0,
            max_connections=10,
            primary_key="value",
        ),
        script("(data) => data", schema={"id": "string"}, batch_size=10, parallelism=2),
        handler(
            "http://127.0.0.1/enrich",
            headers={"X-Origin": "test"},
            secret_name="AUTH",
            one_row_per_request=True,
            payload_version=1,
            schema_override={"score": "Int64", "address": "Utf8", "amount": None},
            batch_size=10,
            batch_flush_interval="1s",
            parallelism=2,
            timeout_ms=5000,
        ),
        throttle(100, "10s"),
    ],
    "sinks": [
        table(on_conflict="update", update_where={"block_number": ">="}, deduplicate=False),
        {
            "type": "clickhouse",
            "table": "transfers",
            "secret_name": "WAREHOUSE",
            "database": "default",
            "append_only_mode": True,
            "version_column_name": "block_number",
            "schema_override": {"block_number": "UInt64"},
            "deduplicate": False,
            "compression": "gzip",
            "compression_level": 9,
        },
        {
            "type": "clickhouse",
            "table": "mutated",
            "secret_name": "WAREHOUSE",
            "append_only_mode": False,
            "schema_overrides": {"amount": "String"},
        },
        {
            "type": "webhook",
            "url": "http://127.0.0.1/hook",
            "headers": {"X-Origin": "test"},
            "secret_name": "AUTH",
            "one_row_per_request": True,
            "payload_version": 1,
            "skip_on_error": True,
        },
        {
            "type": "kafka",
            "topic": "out",
            "data_format": "json",
            "secret_name": "BUS",
            "topic_partitions": 4,
            "deduplicate": False,
            "compression": "gzip",
            "message_max_bytes": 2_000_000,
        },
        {
            "type": "postgres_aggregate",
            "schema": "public",
            "landing_table": "landed",
            "agg_table": "totals",
            "secret_name": "DB",
            "group_by": {"token": {"from": "address", "type": "text"}},
            "aggregate": {"amount": {"fn": "sum"}},
            "deduplicate": False,
        },
        {
            "type": "s3_sink",
            "bucket": "lake",
            "access_key_id": "id",
            "secret_access_key": "secret",
            "session_token": "token",
            "region": "auto",
            "endpoint": "http://127.0.0.1:9000",
            "prefix": "a/",
            "allow_http": True,
            "partition_columns": "address",
            "max_concurrent_partition_uploads": 4,
        },
        {"type": "print", "sample_every": 10, "num_records_before_stop": 100},
        {"type": "blackhole"},
    ],
}
# It can share a file neither with the sources above nor with `job`.
TOPIC = topic_source(
    data_format="avro",
    validate_writer_schema_ordering=False,
    schema_id_overrides=[{"from": 1, "to": 2}],
    skip_schema_resolution=True,
    skip_schema_resolution_for_reader_schema_ids=[1],
    starting_offsets="latest",
    include_metadata=True,
    filter="id > 0",
    primary_key="id",
    batch_size=100,
    batch_flush_interval="100ms",
    parallelism=2,
)
# By the rows of the page's table.
REFUSED = {
    "Sources": "clickhouse hybrid",
    "Sinks": "mysql sqs_sink pubsub s2_sink",
    "Datasets": "usdc_transfers decoded_logs",
    "Chains": "solana bitcoin near starknet stellar stellar_mainnet stellar_testnet sui",
    "Functions": """_gs_decode_instruction_data _gs_decode_log_message
        gs_solana_get_accounts gs_solana_get_balance_changes
        gs_solana_decode_token_program_instruction gs_solana_decode_system_program_instruction
        gs_solana_decode_associated_token_program_instruction
        gs_solana_decode_stake_program_instruction gs_solana_decode_vote_program_instruction""",
}
FUNCTIONS = """
    evm_trace_decode _gs_tx_decode _gs_eth_call
    evm_log_decode evm_decode_log _gs_log_decode fetch_abi _gs_fetch_abi _gs_keccak256
    to_u256 to_i256 u256_to_string i256_to_string u256_add u256_sub u256_mul u256_div u256_mod
    i256_add i256_sub i256_mul i256_div i256_mod i256_neg i256_abs to_int64
    to_decimal_arb_from_string try_to_decimal_arb_from_string decimal_arb_to_string
    split_index split _gs_split_string_to_array _gs_hex_to_byte _gs_byte_to_hex unhex hex to_hex bin
    _gs_conv_base _gs_xxhash xxhash _gs_from_base58 reverse_bytes32 coalesce_meta uuid7
    regexp_extract regexp_extract_all regexp_replace regexp_substr regexp_count regexp_instr
    locate instr elt translate translate3 parse_url url_encode url_decode
    startswith endswith lowercase uppercase charlength regexp similar regexp_like
    now current_timestamp current_date today current_time
    to_timestamp to_timestamp_micros from_unixtime date_part to_char
    lower concat coalesce substr substring replace string_to_array array_length array_to_string
    json_value json_query json_exists is_json parse_json json try_parse_json json_object json_array
    json_object_absent_on_null json_array_absent_on_null json_quote json_unquote json_string
    array_filter array_filter_first array_filter_in array_struct_field array_enumerate
    _gs_zip_arrays zip_arrays _gs_generate_series to_large_list _gs_map_to_array_struct
    _gs_json_objects_to_clickhouse_tuples dynamic_table_check"""


@pytest.fixture
def validate(penstock):
    def run(section, nodes, **top_keys):
        """Adds the nodes to a small pipeline, each with a reader. Names with dots are Turbo's."""
        document = {
            "name": "test",
            "sources": {"chain": dataset()},
            "transforms": {"raw.kept": sql("SELECT * FROM chain")},
            "sinks": {"out": {"type": "blackhole", "from": "raw.kept"}},
        }
        for number, node in enumerate(nodes):
            document[section][f"node_{number}"] = node
            if section != "sinks" and node["type"] != "dynamic_table":
                document["sinks"][f"to_{number}"] = {"type": "blackhole", "from": f"node_{number}"}
        file = penstock.home / "pipeline.yaml"
        file.write_text(json.dumps(document | top_keys, indent=2))
        return penstock("validate", "--offline", file)

    return run


def listed(heading):
    """The cells of the first table below a heading, without its head."""
    text = PAGE.split(f"\n## {heading}\n")[1]
    lines = re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE)[0].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def names_in(text):
    return set(re.findall(r"`([^`]+)`", text))


def test_every_key_is_accepted_and_those_without_effect_are_listed(validate):
    idle = set()
    for section, nodes in NODES.items():
        common = EVERY_NODE | (EVERY_SINK if section == "sinks" else {})
        result = validate(section, [node | common for node in nodes], **TOP_KEYS)
        assert result.returncode == 0, result.stderr
        for key, number in re.findall(
            r"'(\w+)' has no effect in [\w ]+ 'node_(\d+)'", result.stderr
        ):
            idle.add(("any" if key in EVERY_NODE else nodes[int(number)]["type"], key))
    result = validate("sources", [], sources={"chain": TOPIC})
    assert result.returncode == 0, result.stderr
    idle |= {("kafka", key) for key in re.findall(r"'(\w+)' has no effect", result.stderr)}
    rows = listed("Keys without effect")
    assert idle == {(node.strip("`").lower(), key) for node, keys in rows for key in names_in(keys)}


def test_the_page_lists_the_node_types_that_there_are(penstock):
    types = {(section, node["type"]) for section, nodes in NODES.items() for node in nodes}
    types.add(("sources", TOPIC["type"]))
    assert {(row[0].strip("`"), row[1].strip("`")) for row in listed("Nodes")} == types
    built = re.findall(r"## The `(\w+)` (\w+)", penstock("schema", "--markdown").stdout)
    assert {(f"{role}s", name) for name, role in built} == types


def test_the_page_lists_what_is_refused():
    rows = {kind: names_in(text) for kind, text in listed("Not supported")}
    assert rows == {kind: set(names.split()) for kind, names in REFUSED.items()}


def use_of(kind, name):
    """The section and a node that uses the name."""
    return {
        "Datasets": ("sources", dataset(f"base.{name}")),
        "Chains": ("sources", dataset(f"{name}.blocks", start_block=1)),
        "Functions": ("transforms", sql(f"SELECT id, {name}(id) AS x FROM chain")),
    }.get(kind, (kind.lower(), {"type": name, "from": "chain", "a_key_of_its_own": 1}))


@pytest.mark.parametrize("kind", REFUSED)
def test_the_rest_is_refused_by_name(validate, kind):
    for name in REFUSED[kind].split():
        section, node = use_of(kind, name)
        result = validate(section, [node])
        assert result.returncode == 2
        [error] = re.findall(r": error: (.*)", result.stderr)
        assert re.search(f"{name}.* (is|are) not supported", error), error
        assert "unknown" not in error
        assert "did you mean" not in result.stderr


def test_every_other_function_is_known(validate):
    """The arguments may be wrong; only the name is on trial."""
    names = [*FUNCTIONS.split(), "no_such_function"]
    result = validate(
        "transforms", [sql(f"SELECT id, {name}(id) AS x FROM chain") for name in names]
    )
    missed = re.findall(r"function '(\w+)' is (?:unknown|not supported)", result.stderr)
    assert missed == ["no_such_function"]
