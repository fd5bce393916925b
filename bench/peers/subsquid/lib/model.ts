// Subsquid looks for the entities in lib/model. Their tables are in schema.sql.

import { BigIntColumn, StringColumn } from "@subsquid/typeorm-store";
import { Column, Entity, PrimaryColumn } from "typeorm";

@Entity("transfers")
export class Transfer {
  @PrimaryColumn({ type: "text" }) id!: string;
  @Column("int8") blockNumber!: number;
  @Column("int8") blockTimestamp!: number;
  @StringColumn() transactionHash!: string;
  @StringColumn() sender!: string;
  @StringColumn() recipient!: string;
  @BigIntColumn() amount!: bigint;

  constructor(fields?: Transfer) {
    Object.assign(this, fields);
  }
}

@Entity("pools")
export class Pool {
  @PrimaryColumn({ type: "text" }) id!: string;

  constructor(fields?: Pool) {
    Object.assign(this, fields);
  }
}

@Entity("swaps")
export class Swap {
  @PrimaryColumn({ type: "text" }) id!: string;
  @Column("int8") blockNumber!: number;
  @StringColumn() pool!: string;
  @StringColumn() sender!: string;
  @StringColumn() recipient!: string;
  @BigIntColumn() amount0!: bigint;
  @BigIntColumn() amount1!: bigint;
  @BigIntColumn() price!: bigint;
  @BigIntColumn() liquidity!: bigint;
  @Column("int8") tick!: number;

  constructor(fields?: Swap) {
    Object.assign(this, fields);
  }
}
