// The MCP server of data.py, on stdio. Each answer is made once, so that the server is never what is measured.
import { createInterface } from "node:readline";

const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const list = (items) => ({ type: "array", items });
const [string, integer, number, boolean] = ["string", "integer", "number", "boolean"].map((type) => ({ type }));
const some = (n, make) => Array.from({ length: n }, (_, i) => make(i));
const scattered = (i, below) => (Math.imul(i + 1, 2654435761) >>> 8) % below;
const time = (i) => new Date(1.7e12 + i * 300_000).toISOString();

const order = (i) => ({
  id: i,
  customer: `Customer ${scattered(i, 5000)}`,
  region: ["north", "south", "east", "west"][scattered(i, 4)],
  day: time(i).slice(0, 10),
  amount: scattered(i, 100_000) / 100,
});
const event = (i) => ({
  at: time(i),
  title: `Café "Zürich" – note ${i}`,
  user: { id: scattered(i, 900), active: i % 3 > 0, tags: ["a", "b", "c"].slice(i % 3) },
  score: scattered(i, 1000) / 7,
});
const LINES = {
  csv: (i) => Object.values(order(i)).join(),
  jsonl: (i) => JSON.stringify(order(i)),
  log: (i) => `${time(i)} ${i % 20 ? "INFO" : "ERROR"} ${i % 3 ? "GET" : "POST"} /orders/${i} ${scattered(i, 900)}ms`,
};

const ORDER = object({ id: integer, customer: string, region: string, day: string, amount: number });
const USER = object({ id: integer, active: boolean, tags: list(string) });
const EVENT = object({ at: string, title: string, user: USER, score: number });
const TOOLS = {
  orders: [{ n: integer }, { rows: list(ORDER) }, ({ n }) => ({ rows: some(n, order) })],
  events: [{ n: integer }, { rows: list(EVENT) }, ({ n }) => ({ rows: some(n, event) })],
  listing: [{ n: integer, kind: string }, { text: string }, ({ n, kind }) => ({ text: some(n, LINES[kind]).join("\n") })],
};

const METHODS = {
  initialize: () => ({ protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "data", version: "1" } }),
  ping: () => ({}),
  "tools/list": () => ({
    tools: Object.entries(TOOLS).map(([name, [input, output]]) => ({
      name,
      inputSchema: object(input),
      outputSchema: object(output),
      annotations: { readOnlyHint: true },
    })),
  }),
  "tools/call"({ name, arguments: args }) {
    const value = TOOLS[name][2](args);
    return { content: [{ type: "text", text: JSON.stringify(value) }], structuredContent: value };
  },
};

const made = {};
createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const key = JSON.stringify([method, params?.name, params?.arguments]);
  made[key] ??= Buffer.from(
    METHODS[method] ? `"result":${JSON.stringify(METHODS[method](params))}}\n` : '"error":{"code":-32601,"message":"Method not found"}}\n',
  );
  process.stdout.write(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},`);
  process.stdout.write(made[key]);
});
