import { ponder } from "ponder:registry";
import { transfers } from "ponder:schema";

// Ponder holds inserts through `context.db` in memory and writes them with COPY. Raw SQL or a
// conflict clause would be slower.
ponder.on("Token:Transfer", async ({ event, context }) => {
  await context.db.insert(transfers).values({
    id: `log_${event.block.hash}_${event.log.logIndex}`,
    block_number: event.block.number,
    block_timestamp: event.block.timestamp,
    transaction_hash: event.transaction.hash,
    sender: event.args.from,
    recipient: event.args.to,
    amount: event.args.value,
  });
});
