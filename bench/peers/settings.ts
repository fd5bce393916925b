// What the benchmark tells both peers.

function required(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set`);
  return value;
}

export const nodeUrl = required("BENCH_NODE_URL");
export const contract = required("BENCH_CONTRACT") as `0x${string}`;
export const lastBlock = Number(required("BENCH_LAST_BLOCK"));
