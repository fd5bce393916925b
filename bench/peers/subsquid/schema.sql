-- Subsquid's migration, which is applied before the clock starts.

CREATE TABLE transfers (
  id text PRIMARY KEY,
  block_number bigint NOT NULL,
  block_timestamp bigint NOT NULL,
  transaction_hash text NOT NULL,
  sender text NOT NULL,
  recipient text NOT NULL,
  amount numeric(78, 0) NOT NULL
);

CREATE TABLE pools (id text PRIMARY KEY);

CREATE TABLE swaps (
  id text PRIMARY KEY,
  block_number bigint NOT NULL,
  pool text NOT NULL,
  sender text NOT NULL,
  recipient text NOT NULL,
  amount0 numeric(78, 0) NOT NULL,
  amount1 numeric(78, 0) NOT NULL,
  price numeric(78, 0) NOT NULL,
  liquidity numeric(78, 0) NOT NULL,
  tick bigint NOT NULL
);
