import { createConfig } from "ponder";
import { parseAbi } from "viem";
import { approval, tokens, transfer } from "../../settings";
import { chains, range } from "../shared";

export default createConfig({
  chains,
  contracts: { Token: { ...range, abi: parseAbi([transfer, approval]), address: tokens[0] } },
});
