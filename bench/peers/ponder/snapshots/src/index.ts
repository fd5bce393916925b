import { ponder } from "ponder:registry";
import { snapshots, swaps } from "ponder:schema";
import { hourOf } from "../../../settings";
import { placeOf } from "../../shared";

// In memory, which spares Ponder a read for each block. A restart would have to load it.
let state: { price: bigint; tick: number } | undefined;

ponder.on("Pool:Swap", async ({ event, context }) => {
  const { amount0, amount1, price, tick } = event.args;
  state = { price, tick };
  await context.db.insert(swaps).values({ ...placeOf(event), amount0, amount1 });
});

ponder.on("Every:block", async ({ event: { block }, context }) => {
  if (!state) return;
  const row = { block_number: Number(block.number), ...state };
  await context.db
    .insert(snapshots)
    .values({ id: hourOf(Number(block.timestamp)), ...row })
    .onConflictDoUpdate(row);
});
