import { ponder } from "ponder:registry";
import { accounts, allowances, approvals, transfers } from "ponder:schema";
import { placeOf } from "../../shared";

ponder.on("Token:Transfer", async ({ event, context: { db } }) => {
  const add = (id: string, change: bigint) =>
    db
      .insert(accounts)
      .values({ id, balance: change })
      .onConflictDoUpdate(({ balance }) => ({ balance: balance + change }));
  await add(event.args.sender, -event.args.amount);
  await add(event.args.recipient, event.args.amount);
  await db.insert(transfers).values({ ...placeOf(event), ...event.args });
});

ponder.on("Token:Approval", async ({ event, context: { db } }) => {
  const { owner, spender, amount } = event.args;
  const id = `${owner}-${spender}`;
  await db.insert(allowances).values({ id, owner, spender, amount }).onConflictDoUpdate({ amount });
  await db.insert(approvals).values({ ...placeOf(event), ...event.args });
});
