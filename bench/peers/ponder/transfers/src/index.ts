import { ponder } from "ponder:registry";
import { transfers } from "ponder:schema";
import { placeOf } from "../../shared";

// Ponder holds writes through `context.db` in memory and sends them with COPY. Raw SQL is slower.
ponder.on("Token:Transfer", async ({ event, context }) => {
  await context.db.insert(transfers).values({ ...placeOf(event), ...event.args });
});
