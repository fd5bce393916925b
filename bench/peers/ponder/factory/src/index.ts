import { ponder } from "ponder:registry";
import { swaps } from "ponder:schema";

ponder.on("Pool:Swap", async ({ event, context }) => {
  await context.db.insert(swaps).values({
    id: `log_${event.block.hash}_${event.log.logIndex}`,
    block_number: event.block.number,
    pool: event.log.address,
    sender: event.args.sender,
    recipient: event.args.recipient,
    amount0: event.args.amount0,
    amount1: event.args.amount1,
    price: event.args.sqrtPriceX96,
    liquidity: event.args.liquidity,
    tick: event.args.tick,
  });
});
