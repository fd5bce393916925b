import { TypeormDatabase } from "@subsquid/typeorm-store";
import { allowanceCall, approval, tokens } from "../../../settings";
import { type Approval, eventOf, placeOf, processor } from "../../shared";
import { allowances, approvals } from "./model";

const approved = eventOf<Approval>(approval);

processor
  .addLog({ address: tokens, topic0: [approved.topic] })
  .run(new TypeormDatabase(), async ({ blocks, store, _chain }) => {
    const logs = blocks.flatMap((block) => block.logs);
    const rows = logs.map((log) => {
      const fields = { token: log.address, ...approved.decode(log), allowance: 0n };
      return { row: new approvals({ ...placeOf(log), ...fields }), block: log.block.height };
    });
    // All of the batch's calls at once. The client sends them in requests of 100, side by side.
    const open = rows.filter(({ row }) => row.amount > 0n);
    const results = await _chain.client.batchCall(
      open.map(({ row, block }) => ({
        method: "eth_call",
        params: [
          { to: row.token, data: allowanceCall(row.owner, row.spender) },
          `0x${block.toString(16)}`,
        ],
      })),
    );
    for (const [i, { row }] of open.entries()) row.allowance = BigInt(results[i]);

    const latest = new Map<string, allowances>();
    for (const { row } of rows) {
      const { token, owner, spender, allowance } = row;
      const id = `${token}-${owner}-${spender}`;
      latest.set(id, new allowances({ id, token, owner, spender, allowance }));
    }
    await store.upsert([...latest.values()]);
    await store.insert(rows.map(({ row }) => row));
  });
