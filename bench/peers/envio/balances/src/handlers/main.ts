import { indexer } from "envio";
import { fields, placeOf } from "../../../shared.ts";

indexer.onEvent({ contract: "Token", event: "Transfer", fields }, async ({ event, context }) => {
  const { sender, recipient, amount } = event.params;
  // Both at once, so that the preload phase reads a batch's accounts in one query.
  const [from, to] = await Promise.all([
    context.Accounts.get(sender),
    context.Accounts.get(recipient),
  ]);
  const left = (from?.balance ?? 0n) - amount;
  const before = sender === recipient ? left : (to?.balance ?? 0n);
  context.Accounts.set({ id: sender, balance: left });
  context.Accounts.set({ id: recipient, balance: before + amount });
  context.Transfers.set({ ...placeOf(event), ...event.params });
});

indexer.onEvent({ contract: "Token", event: "Approval", fields }, async ({ event, context }) => {
  const { owner, spender } = event.params;
  context.Allowances.set({ id: `${owner}-${spender}`, ...event.params });
  context.Approvals.set({ ...placeOf(event), ...event.params });
});
