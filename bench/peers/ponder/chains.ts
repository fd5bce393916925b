import { nodeUrl } from "../settings";

// Ponder starts each endpoint at 20 requests a second and needs minutes to raise that to its
// ceiling of 500. It balances over a list, so naming the node 25 times starts it at the ceiling.
const ENDPOINTS = 25;

export const chains = {
  devnet: {
    id: 31337,
    rpc: Array<string>(ENDPOINTS).fill(nodeUrl),
    // The cache stays on, as in production, and starts empty. `disableCache` would not spare its
    // writes: Ponder reads the events back from those tables. `ethGetLogsBlockRange` stays unset,
    // so that Ponder finds the range itself, as Penstock does.
  },
} as const;
