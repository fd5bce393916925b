import { createConfig } from "ponder";
import { parseAbi } from "viem";
import { tokens, transfer } from "../../settings";
import { chains, range } from "../shared";

export default createConfig({
  chains,
  contracts: { Token: { ...range, abi: parseAbi([transfer]), address: tokens[0] } },
});
