import { createConfig } from "ponder";
import { parseAbi } from "viem";
import { pool, swap } from "../../settings";
import { chains, range } from "../shared";

export default createConfig({
  chains,
  contracts: { Pool: { ...range, abi: parseAbi([swap]), address: pool } },
  blocks: { Every: { ...range, interval: 1 } },
});
