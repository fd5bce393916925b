import { Hono } from "hono";

// Ponder requires this file. It serves nothing, so that no time goes into a GraphQL schema.
export default new Hono();
