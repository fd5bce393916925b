import { indexer } from "envio";
import { fields, placeOf } from "../../../shared.ts";

indexer.onEvent({ contract: "Token", event: "Transfer", fields }, async ({ event, context }) => {
  context.Transfers.set({ ...placeOf(event), ...event.params });
});
