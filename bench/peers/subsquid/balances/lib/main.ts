import { TypeormDatabase } from "@subsquid/typeorm-store";
import { In } from "typeorm";
import { approval, tokens, transfer } from "../../../settings";
import { type Approval, eventOf, placeOf, processor, type Transfer } from "../../shared";
import { accounts, allowances, approvals, transfers } from "./model";

const transferred = eventOf<Transfer>(transfer);
const approved = eventOf<Approval>(approval);

processor
  .addLog({ address: [tokens[0]], topic0: [transferred.topic, approved.topic] })
  .run(new TypeormDatabase(), async ({ blocks, store }) => {
    const sent: transfers[] = [];
    const given: approvals[] = [];
    const changes = new Map<string, bigint>();
    const latest = new Map<string, allowances>();
    const add = (id: string, change: bigint) => changes.set(id, (changes.get(id) ?? 0n) + change);
    for (const log of blocks.flatMap((block) => block.logs)) {
      if (transferred.is(log)) {
        const fields = transferred.decode(log);
        add(fields.sender, -fields.amount);
        add(fields.recipient, fields.amount);
        sent.push(new transfers({ ...placeOf(log), ...fields }));
      } else {
        const fields = approved.decode(log);
        const id = `${fields.owner}-${fields.spender}`;
        latest.set(id, new allowances({ id, ...fields }));
        given.push(new approvals({ ...placeOf(log), ...fields }));
      }
    }
    // One read and one write of each table for the batch.
    const stored = changes.size
      ? await store.findBy(accounts, { id: In([...changes.keys()]) })
      : [];
    for (const { id, balance } of stored) add(id, balance);
    await store.upsert([...changes].map(([id, balance]) => new accounts({ id, balance })));
    await store.upsert([...latest.values()]);
    await store.insert(sent);
    await store.insert(given);
  });
