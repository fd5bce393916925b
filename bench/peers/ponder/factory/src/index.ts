import { ponder } from "ponder:registry";
import * as schema from "ponder:schema";
import events from "../../../safe-events.json";
import { columnsOf } from "../../../settings";
import { placeOf } from "../../shared";

const tables = { ...schema };

for (const age of ["Old", "New"] as const) {
  ponder.on(`${age}Factory:ProxyCreation`, async ({ event: { args, block }, context }) => {
    const row = { id: args.proxy, singleton: args.singleton };
    await context.db
      .insert(tables.proxies)
      .values({ ...row, block_timestamp: Number(block.timestamp) });
  });

  for (const [table, [declaration]] of Object.entries(events)) {
    ponder.on(`${age}Safe:${declaration.split("(")[0]}`, async ({ event, context }) => {
      const row = { ...placeOf(event), safe: event.log.address, ...columnsOf(event.args) };
      await context.db.insert(tables[table]).values(row);
    });
  }
}
