import { onchainTable } from "ponder";

export const transfers = onchainTable("transfers", (t) => ({
  id: t.text().primaryKey(),
  block_number: t.int8({ mode: "bigint" }).notNull(),
  block_timestamp: t.int8({ mode: "bigint" }).notNull(),
  transaction_hash: t.hex().notNull(),
  sender: t.hex().notNull(),
  recipient: t.hex().notNull(),
  amount: t.bigint().notNull(),
}));
