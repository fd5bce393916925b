import { event, indexed, keccak256 } from "@subsquid/evm-abi";
import {
  address,
  array,
  bytes32,
  int24,
  int256,
  uint128,
  uint160,
  uint256,
} from "@subsquid/evm-codec";
import { EvmBatchProcessor } from "@subsquid/evm-processor";
import { lastBlock, nodeUrl } from "../settings";

// No gateway: every program reads the same node. Over RPC, Subsquid reads 10 blocks at a time and
// at most 5 such ranges at once. So `capacity` matters only to eth_call. There is no `rateLimit`.
export const processor = new EvmBatchProcessor()
  .setRpcEndpoint({ url: nodeUrl, capacity: 100 })
  // The node's own depth. The whole range is final, so no undo log is written.
  .setFinalityConfirmation(64)
  .setBlockRange({ from: 0, to: lastBlock });

const codecs = {
  address,
  "address[]": array(address),
  bytes32,
  int24,
  int256,
  uint128,
  uint160,
  uint256,
};

type Log = { topics: string[]; data: string };

// The decoder that Subsquid's typegen would write.
export function eventOf<Fields>(declaration: string) {
  const [name, list] = declaration.slice("event ".length, -1).split("(");
  const inputs = list.split(", ").map((input) => input.split(" "));
  const signature = `${name}(${inputs.map(([type]) => type).join()})`;
  const fields = inputs.map(([type, ...rest]) => {
    const codec = codecs[type as "address"];
    return [rest.at(-1), rest[0] === "indexed" ? indexed(codec) : codec];
  });
  const topic = `0x${keccak256(signature).toString("hex")}`;
  const decoder = event(topic, signature, Object.fromEntries(fields));
  return decoder as unknown as { topic: string; is(log: Log): boolean; decode(log: Log): Fields };
}

export type Transfer = { sender: string; recipient: string; amount: bigint };
export type Approval = { owner: string; spender: string; amount: bigint };

export const placeOf = (log: { logIndex: number; block: { hash: string; timestamp: number } }) => ({
  id: `log_${log.block.hash}_${log.logIndex}`,
  block_timestamp: log.block.timestamp / 1000,
});
