import { createConfig, factory } from "ponder";
import { parseAbi, parseAbiItem } from "viem";
import { contract, lastBlock } from "../../settings";
import { chains } from "../chains";

export default createConfig({
  chains,
  contracts: {
    Pool: {
      chain: "devnet",
      abi: parseAbi([
        "event Swap(address indexed sender, address indexed recipient, int256 amount0, int256 amount1, uint160 sqrtPriceX96, uint128 liquidity, int24 tick)",
      ]),
      // Ponder stores the pools itself, so PoolCreated needs no handler.
      address: factory({
        address: contract,
        event: parseAbiItem(
          "event PoolCreated(address indexed token0, address indexed token1, uint24 indexed fee, int24 tickSpacing, address pool)",
        ),
        parameter: "pool",
      }),
      startBlock: 0,
      endBlock: lastBlock,
    },
  },
});
