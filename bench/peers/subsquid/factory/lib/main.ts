import { TypeormDatabase } from "@subsquid/typeorm-store";
import events from "../../../safe-events.json";
import { columnsOf, newCreation, newFactories, oldCreation, oldFactories } from "../../../settings";
import { eventOf, placeOf, processor } from "../../shared";
import * as model from "./model";

const entities = { ...model };
const factories: string[] = [...oldFactories, ...newFactories];
const creations = [oldCreation, newCreation].map(eventOf<{ proxy: string; singleton: string }>);
const kinds = Object.entries(events).flatMap(([table, layouts]) =>
  layouts.map((layout) => ({
    entity: entities[table as keyof typeof events],
    event: eventOf<Record<string, unknown>>(`event ${layout}`),
  })),
);

// Subsquid's pattern for factories: ask for the events of every contract, and keep the children in
// a set and a table.
let safes: Set<string> | undefined;

processor
  .addLog({ address: factories, topic0: [creations[0].topic] })
  .addLog({ topic0: kinds.map(({ event }) => event.topic) })
  .run(new TypeormDatabase(), async ({ blocks, store }) => {
    safes ??= new Set((await store.find(model.proxies)).map(({ id }) => id));
    const logs = blocks.flatMap((block) => block.logs);
    // The creations go first, or SafeSetup would be lost: it comes before its ProxyCreation.
    const proxies: model.proxies[] = [];
    for (const log of logs.filter(({ address }) => factories.includes(address))) {
      const { proxy: id, singleton } = creations[log.topics.length - 1].decode(log);
      safes.add(id);
      proxies.push(
        new model.proxies({ id, singleton, block_timestamp: log.block.timestamp / 1000 }),
      );
    }
    await store.insert(proxies);

    const ours = logs.filter(({ address }) => safes?.has(address));
    for (const { entity, event } of kinds) {
      const rows = ours
        .filter((log) => event.is(log))
        .map((log) => ({ ...placeOf(log), safe: log.address, ...columnsOf(event.decode(log)) }));
      await store.insert(rows.map((row) => new entity(row as never)));
    }
  });
