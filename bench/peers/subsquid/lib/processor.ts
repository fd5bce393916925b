import { EvmBatchProcessor } from "@subsquid/evm-processor";
import { lastBlock, nodeUrl } from "../../settings";

// No gateway: every program reads the same node. Over RPC, Subsquid reads 10 blocks at a time and
// at most 5 such ranges at once, each with 2 requests in turn. So the default `capacity` (10) and
// `maxBatchCallSize` (100) never hold it back, and there is no `rateLimit`.
export const processor = new EvmBatchProcessor()
  .setRpcEndpoint(nodeUrl)
  // The node's own depth. The whole range is final, so no undo log is written.
  .setFinalityConfirmation(64)
  .setBlockRange({ from: 0, to: lastBlock });
