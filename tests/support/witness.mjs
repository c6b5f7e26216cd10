// An MCP server that notes each write as it arrives. Usage: node witness.mjs FILE [PORT]; without a port, on stdio.
import { appendFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { createInterface } from "node:readline";

const [file, port] = process.argv.slice(2);
const properties = { id: { type: "string" }, pad: { type: "string" }, ms: { type: "number" }, blocks: { type: "boolean" } };
const tools = ["put", "get", "exists"].map((name) => ({ name, inputSchema: { type: "object", properties } }));

async function call({ name, arguments: { id, ms = 0, blocks } }) {
  if (name === "exists") return { content: [{ type: "text", text: `${statSync(file).size > 0}` }] };
  if (name === "put") appendFileSync(file, `${id}\n`);
  // A server that blocks reads no more of its input meanwhile.
  if (blocks) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
  else if (ms) await new Promise((done) => setTimeout(done, ms));
  return { content: [{ type: "text", text: "done" }] };
}

async function answer({ id, method, params }) {
  if (id === undefined) return "";
  const reply = (fields) => JSON.stringify({ jsonrpc: "2.0", id, ...fields });
  const serverInfo = { name: "witness", version: "1" };
  if (method === "initialize") return reply({ result: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo } });
  if (method === "tools/list") return reply({ result: { tools } });
  if (method === "tools/call") return reply({ result: await call(params) });
  return reply({ error: { code: -32601, message: "Method not found" } });
}

if (port) {
  createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", async () => {
      const body = await answer(JSON.parse(Buffer.concat(chunks)));
      response.writeHead(body ? 200 : 202, { "content-type": "application/json" }).end(body);
    });
  }).listen({ port: Number(port), host: "127.0.0.1", backlog: 4096 }, () => console.log("listening"));
} else {
  createInterface({ input: process.stdin })
    .on("line", async (line) => {
      const body = await answer(JSON.parse(line));
      if (body) console.log(body);
    })
    .on("close", () => process.exit(0));
}
