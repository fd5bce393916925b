import { TypeormDatabase } from "@subsquid/typeorm-store";
import { hourOf, pool, swap } from "../../../settings";
import { eventOf, placeOf, processor } from "../../shared";
import { snapshots, swaps } from "./model";

const swapped = eventOf<{ amount0: bigint; amount1: bigint; price: bigint; tick: number }>(swap);

// In memory, which spares Subsquid a read for each batch. A restart would have to load it.
let state: { price: bigint; tick: number } | undefined;

processor
  .includeAllBlocks()
  .addLog({ address: [pool], topic0: [swapped.topic] })
  .run(new TypeormDatabase(), async ({ blocks, store }) => {
    const rows: swaps[] = [];
    const hours = new Map<string, snapshots>();
    for (const { header, logs } of blocks) {
      for (const log of logs) {
        const { amount0, amount1, price, tick } = swapped.decode(log);
        state = { price, tick };
        rows.push(new swaps({ ...placeOf(log), amount0, amount1 }));
      }
      const id = hourOf(header.timestamp / 1000);
      if (state) hours.set(id, new snapshots({ id, block_number: header.height, ...state }));
    }
    await store.insert(rows);
    await store.upsert([...hours.values()]);
  });
