// What the peers share.

function required(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set`);
  return value;
}

export const nodeUrl = required("BENCH_NODE_URL");
export const lastBlock = Number(required("BENCH_LAST_BLOCK"));

// The contracts of the devnet's extra traffic.
const at = (digit: string) => `0x${digit.repeat(40)}` as const;
export const tokens = [..."12345678"].map(at);
export const pool = at("9");
export const oldFactories = [..."ab"].map(at);
export const newFactories = [..."cd"].map(at);

export const transfer =
  "event Transfer(address indexed sender, address indexed recipient, uint256 amount)";
export const approval =
  "event Approval(address indexed owner, address indexed spender, uint256 amount)";
export const swap =
  "event Swap(address indexed sender, address indexed recipient, int256 amount0, int256 amount1, uint160 price, uint128 liquidity, int24 tick)";
export const oldCreation = "event ProxyCreation(address proxy, address singleton)";
export const newCreation = "event ProxyCreation(address indexed proxy, address singleton)";

export const hourOf = (seconds: number) => String(seconds - (seconds % 3600));

// The data of a call of allowance(owner, spender).
export const allowanceCall = (owner: string, spender: string) =>
  `0xdd62ed3e${owner.slice(2).padStart(64, "0")}${spender.slice(2).padStart(64, "0")}` as const;

// The arguments of a Safe's event as columns, in which the list of owners is one text.
export const columnsOf = (values: Record<string, unknown>) =>
  Array.isArray(values.owners) ? { ...values, owners: values.owners.join() } : values;
