# Labels each new transfer in TypeScript, and drops those of nothing.
#
#   export PENSTOCK_RPC_ETHEREUM=https://your-node.example
#   export PENSTOCK_SECRET_DATABASE=postgres://user:password@localhost:5432/database
#   penstock run examples/classify-transfers.yaml
name: classify-transfers

sources:
  transfers:
    type: dataset
    dataset_name: ethereum.erc20_transfers
    version: 1.2.0
    start_at: latest

transforms:
  classified:
    type: script
    from: transfers
    primary_key: id
    language: typescript
    schema:
      id: string
      kind: string
      amount: uint256
      fee: uint256
    script: |
      interface Transfer { id: string; sender: string; recipient: string; amount: string }

      const NOBODY = "0x" + "0".repeat(40);

      function invoke(data: Transfer) {
        const amount = BigInt(data.amount);
        if (amount === 0n) return null;
        const kind = data.sender === NOBODY ? "mint" : data.recipient === NOBODY ? "burn" : "payment";
        return { id: data.id, kind, amount, fee: (amount * 3n) / 1000n };
      }

sinks:
  stored:
    type: postgres
    from: classified
    secret_name: DATABASE
    schema: public
    table: classified_transfers
    primary_key: id
