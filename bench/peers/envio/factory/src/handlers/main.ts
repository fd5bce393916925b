import { indexer } from "envio";
import events from "../../../../safe-events.json" with { type: "json" };
import { columnsOf } from "../../../../settings.ts";
import { fields, placeOf } from "../../../shared.ts";

for (const age of ["Old", "New"] as const) {
  const creation = { contract: `${age}Factory`, event: "ProxyCreation" } as const;
  indexer.contractRegister(creation, async ({ event, context }) => {
    context.chain.Safe.add(event.params.proxy);
  });
  indexer.onEvent({ ...creation, fields }, async ({ event: { params, block }, context }) => {
    const { proxy: id, singleton } = params;
    context.Proxies.set({ id, singleton, block_timestamp: block.timestamp });
  });
}

for (const [table, declarations] of Object.entries(events)) {
  // One handler serves every kind of event, under the types of one.
  const entity = (table[0].toUpperCase() + table.slice(1)) as "Sign_msg";
  for (const [layout, declaration] of declarations.entries()) {
    const name = (declaration.split("(")[0] + (layout ? "Indexed" : "")) as "SignMsg";
    indexer.onEvent({ contract: "Safe", event: name, fields }, async ({ event, context }) => {
      const row = { ...placeOf(event), safe: event.srcAddress, ...columnsOf(event.params) };
      context[entity].set(row as never);
    });
  }
}
