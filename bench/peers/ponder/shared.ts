import { lastBlock, nodeUrl } from "../settings";

// Ponder starts each endpoint at 20 requests a second and needs minutes to raise that. It balances
// over a list, so naming the node many times lifts the limit from the start.
const ENDPOINTS = 100;

export const chains = {
  devnet: {
    id: 31337,
    rpc: Array<string>(ENDPOINTS).fill(nodeUrl),
    // The cache stays on, as in production, and starts empty. `disableCache` would not spare its
    // writes: Ponder reads the events back from those tables. `ethGetLogsBlockRange` stays unset,
    // so that Ponder finds the range itself, as Penstock does.
  },
} as const;

export const range = { chain: "devnet", startBlock: 0, endBlock: lastBlock } as const;

type Event = { block: { hash: string; timestamp: bigint }; log: { logIndex: number } };

export const placeOf = ({ block, log }: Event) => ({
  id: `log_${block.hash}_${log.logIndex}`,
  block_timestamp: Number(block.timestamp),
});
