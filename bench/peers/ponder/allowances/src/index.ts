import { ponder } from "ponder:registry";
import { allowances, approvals } from "ponder:schema";
import { erc20Abi } from "viem";
import { lastBlock } from "../../../settings";
import { placeOf } from "../../shared";

// Ponder learns how a call follows from its event, and then makes a batch's calls at once. It does
// so only if over 80% of events have the call, so even a zero gets one here. Its first batch, which
// ends at block 25, would take a minute one call at a time. So that batch's rows are written later.
const FIRST_PREDICTED_BLOCK = Math.min(26, lastBlock);
const unwritten: { row: typeof approvals.$inferInsert; read: Promise<bigint> }[] = [];

ponder.on("Token:Approval", async ({ event, context: { client, db } }) => {
  unwritten.push({
    row: { ...placeOf(event), token: event.log.address, ...event.args, allowance: 0n },
    read: client.readContract({
      abi: erc20Abi,
      address: event.log.address,
      functionName: "allowance",
      args: [event.args.owner, event.args.spender],
    }),
  });
  if (event.block.number < FIRST_PREDICTED_BLOCK) return;

  for (const { row, read } of unwritten.splice(0)) {
    const { token, owner, spender, amount } = row;
    const result = await read;
    const allowance = amount && result;
    await db
      .insert(allowances)
      .values({ id: `${token}-${owner}-${spender}`, token, owner, spender, allowance })
      .onConflictDoUpdate({ allowance });
    await db.insert(approvals).values({ ...row, allowance });
  }
});
