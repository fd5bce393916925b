import { nodeUrl } from "../settings.ts";

type Event = { logIndex: number; block: { hash: string; timestamp: number } };

export const fields = { block: ["hash", "timestamp"] } as const;

export const placeOf = ({ block, logIndex }: Event) => ({
  id: `log_${block.hash}_${logIndex}`,
  block_timestamp: block.timestamp,
});

const CALLS_PER_BATCH = 1000;
type Call = { method: string; params: unknown[]; done: PromiseWithResolvers<unknown> };
let waiting: Call[] = [];

// Envio runs a batch's effects at once. This sends their calls in batches, side by side.
export function request<Result>(method: string, ...params: unknown[]): Promise<Result> {
  const done = Promise.withResolvers<unknown>();
  if (waiting.push({ method, params, done }) === 1) setImmediate(send);
  if (waiting.length === CALLS_PER_BATCH) send();
  return done.promise as Promise<Result>;
}

async function send() {
  const calls = waiting;
  waiting = [];
  if (calls.length === 0) return;
  const batch = calls.map(({ method, params }, id) => ({ jsonrpc: "2.0", id, method, params }));
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(nodeUrl, { method: "POST", headers, body: JSON.stringify(batch) });
  const replies = (await response.json()) as { id: number; result: unknown }[];
  for (const { id, result } of replies) calls[id].done.resolve(result);
}
