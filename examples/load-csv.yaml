# Loads a CSV file into Postgres and exits. Run again, it writes only rows that were appended since.
#
#   export PENSTOCK_SECRET_DATABASE=postgresql://user:password@localhost/mydb
#   penstock run examples/load-csv.yaml
name: load-csv
job: true

sources:
  payouts:
    type: file
    path: payouts.csv  # Or a folder. It is relative to this file.
    format: csv
    mode: {type: bounded}

transforms:
  paid:
    type: sql
    primary_key: id
    sql: SELECT id, wallet, amount FROM payouts WHERE amount > 0

sinks:
  archive:
    type: postgres
    from: paid
    secret_name: DATABASE
    schema: public
    table: payouts
    primary_key: id
