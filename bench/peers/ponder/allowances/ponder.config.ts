import { createConfig } from "ponder";
import { parseAbi } from "viem";
import { approval, tokens } from "../../settings";
import { chains, range } from "../shared";

export default createConfig({
  chains,
  contracts: { Token: { ...range, abi: parseAbi([approval]), address: tokens } },
});
