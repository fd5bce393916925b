-- An hour without a swap has the price of the last hour that had one.
CREATE VIEW snapshots AS
SELECT hour AS id, block_number, price, tick
FROM hours,
  LATERAL (
    SELECT price, tick FROM closes WHERE closes.hour <= hours.hour ORDER BY closes.hour DESC LIMIT 1
  ) latest;
