import { TypeormDatabase } from "@subsquid/typeorm-store";
import { tokens, transfer } from "../../../settings";
import { eventOf, placeOf, processor, type Transfer } from "../../shared";
import { transfers } from "./model";

const transferred = eventOf<Transfer>(transfer);

processor
  .addLog({ address: [tokens[0]], topic0: [transferred.topic] })
  .run(new TypeormDatabase(), async ({ blocks, store }) => {
    const logs = blocks.flatMap((block) => block.logs);
    // One call for the batch, and `insert`, which is faster than `upsert`.
    await store.insert(
      logs.map((log) => new transfers({ ...placeOf(log), ...transferred.decode(log) })),
    );
  });
