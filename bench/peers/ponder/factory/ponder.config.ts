import { createConfig, factory } from "ponder";
import { parseAbi } from "viem";
import events from "../../safe-events.json";
import { newCreation, newFactories, oldCreation, oldFactories } from "../../settings";
import { chains, range } from "../shared";

const OldFactory = { ...range, abi: parseAbi([oldCreation]), address: oldFactories };
const NewFactory = { ...range, abi: parseAbi([newCreation]), address: newFactories };

const safesOf = ({ abi, address }: typeof OldFactory | typeof NewFactory, layout: number) => ({
  ...range,
  abi: parseAbi(Object.values(events).map((layouts) => `event ${layouts.at(layout)}`)),
  address: factory({ address, event: abi[0], parameter: "proxy" }),
});

export default createConfig({
  chains,
  contracts: {
    OldFactory,
    NewFactory,
    OldSafe: safesOf(OldFactory, 0),
    NewSafe: safesOf(NewFactory, -1),
  },
});
