import { event, indexed } from "@subsquid/evm-abi";
import { address, int24, int256, uint24, uint128, uint160 } from "@subsquid/evm-codec";
import { TypeormDatabase } from "@subsquid/typeorm-store";
import { contract } from "../../settings";
import { Pool, Swap } from "./model";
import { processor } from "./processor";

const poolCreatedEvent = event(
  "0x783cca1c0412dd0d695e784568c96da2e9c22ff989357a2e8b1d9b2b4e6b7118",
  "PoolCreated(address,address,uint24,int24,address)",
  {
    token0: indexed(address),
    token1: indexed(address),
    fee: indexed(uint24),
    tickSpacing: int24,
    pool: address,
  },
);

const swapEvent = event(
  "0xc42079f94a6350d7e6235f29174924f928cc2ac818eb64fed8004e115fbcca67",
  "Swap(address,address,int256,int256,uint160,uint128,int24)",
  {
    sender: indexed(address),
    recipient: indexed(address),
    amount0: int256,
    amount1: int256,
    price: uint160,
    liquidity: uint128,
    tick: int24,
  },
);

// Subsquid's pattern for factories: ask for every Swap, and keep the pools in a set and a table.
let knownPools: Set<string> | undefined;

processor
  .addLog({ address: [contract], topic0: [poolCreatedEvent.topic] })
  .addLog({ topic0: [swapEvent.topic] })
  .run(new TypeormDatabase(), async ({ blocks, store }) => {
    knownPools ??= new Set((await store.find(Pool)).map((pool) => pool.id));
    const pools: Pool[] = [];
    const swaps: Swap[] = [];
    for (const { header, logs } of blocks) {
      for (const log of logs) {
        if (log.address === contract) {
          const { pool } = poolCreatedEvent.decode(log);
          knownPools.add(pool);
          pools.push(new Pool({ id: pool }));
        } else if (knownPools.has(log.address)) {
          swaps.push(
            new Swap({
              id: `log_${header.hash}_${log.logIndex}`,
              blockNumber: header.height,
              pool: log.address,
              ...swapEvent.decode(log),
            }),
          );
        }
      }
    }
    await store.insert(pools);
    await store.insert(swaps);
  });
