import { event, indexed } from "@subsquid/evm-abi";
import { address, uint256 } from "@subsquid/evm-codec";
import { TypeormDatabase } from "@subsquid/typeorm-store";
import { contract } from "../../settings";
import { Transfer } from "./model";
import { processor } from "./processor";

const transferEvent = event(
  "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef",
  "Transfer(address,address,uint256)",
  { from: indexed(address), to: indexed(address), value: uint256 },
);

processor
  // The hash comes from the log: `transaction: true` would fetch whole blocks.
  .setFields({ log: { transactionHash: true } })
  .addLog({ address: [contract], topic0: [transferEvent.topic] })
  .run(new TypeormDatabase(), async ({ blocks, store }) => {
    const transfers: Transfer[] = [];
    for (const { header, logs } of blocks) {
      for (const log of logs) {
        const { from, to, value } = transferEvent.decode(log);
        transfers.push(
          new Transfer({
            id: `log_${header.hash}_${log.logIndex}`,
            blockNumber: header.height,
            blockTimestamp: header.timestamp / 1000,
            transactionHash: log.transactionHash,
            sender: from,
            recipient: to,
            amount: value,
          }),
        );
      }
    }
    // One call for the batch, and `insert`, which is faster than `upsert`.
    await store.insert(transfers);
  });
