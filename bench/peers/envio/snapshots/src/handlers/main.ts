import { createEffect, indexer, S } from "envio";
import { hourOf } from "../../../../settings.ts";
import { fields, placeOf, request } from "../../../shared.ts";

// A block handler gets only the block's number.
const readTimestamp = createEffect(
  { name: "timestamp", input: S.number, output: S.number, rateLimit: false },
  async ({ input }) => {
    const number = `0x${input.toString(16)}`;
    const block = await request<{ timestamp: string }>("eth_getBlockByNumber", number, false);
    return Number(block.timestamp);
  },
);

// In memory, which spares Envio a read for each block. A restart would have to load it.
let state: { price: bigint; tick: number } | undefined;

indexer.onEvent({ contract: "Pool", event: "Swap", fields }, async ({ event, context }) => {
  if (context.isPreload) return;
  const { amount0, amount1, price, tick } = event.params;
  state = { price, tick: Number(tick) };
  context.Swaps.set({ ...placeOf(event), amount0, amount1 });
});

indexer.onBlock({ name: "Snapshots" }, async ({ block, context }) => {
  const id = hourOf(await context.effect(readTimestamp, block.number));
  if (state) context.Snapshots.set({ id, block_number: block.number, ...state });
});
