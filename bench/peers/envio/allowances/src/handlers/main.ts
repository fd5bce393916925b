import { createEffect, indexer, S } from "envio";
import { allowanceCall } from "../../../../settings.ts";
import { fields, placeOf, request } from "../../../shared.ts";

// The preload phase runs a batch's effects at once, and equal ones once.
const readAllowance = createEffect(
  {
    name: "allowance",
    input: { token: S.string, owner: S.string, spender: S.string, block: S.number },
    output: S.bigint,
    rateLimit: false,
  },
  async ({ input: { token, owner, spender, block } }) => {
    const call = { to: token, data: allowanceCall(owner, spender) };
    return BigInt(await request<string>("eth_call", call, `0x${block.toString(16)}`));
  },
);

indexer.onEvent({ contract: "Token", event: "Approval", fields }, async ({ event, context }) => {
  const { owner, spender, amount } = event.params;
  const key = { token: event.srcAddress, owner, spender };
  const allowance =
    amount && (await context.effect(readAllowance, { ...key, block: event.block.number }));
  context.Allowances.set({ id: `${key.token}-${owner}-${spender}`, ...key, allowance });
  context.Approvals.set({ ...placeOf(event), ...key, amount, allowance });
});
