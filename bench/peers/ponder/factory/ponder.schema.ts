import { onchainTable } from "ponder";

export const swaps = onchainTable("swaps", (t) => ({
  id: t.text().primaryKey(),
  block_number: t.int8({ mode: "bigint" }).notNull(),
  pool: t.hex().notNull(),
  sender: t.hex().notNull(),
  recipient: t.hex().notNull(),
  amount0: t.bigint().notNull(),
  amount1: t.bigint().notNull(),
  price: t.bigint().notNull(),
  liquidity: t.bigint().notNull(),
  tick: t.int8({ mode: "number" }).notNull(),
}));
