import { createConfig } from "ponder";
import { parseAbi } from "viem";
import { contract, lastBlock } from "../../settings";
import { chains } from "../chains";

export default createConfig({
  chains,
  contracts: {
    Token: {
      chain: "devnet",
      abi: parseAbi(["event Transfer(address indexed from, address indexed to, uint256 value)"]),
      address: contract,
      startBlock: 0,
      endBlock: lastBlock,
    },
  },
});
