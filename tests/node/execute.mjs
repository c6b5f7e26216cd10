// Sends the script on standard input to a gateway with the TypeScript SDK's client, and prints each answer until it ends.
// Usage: node execute.mjs URL, or node execute.mjs COMMAND ARGUMENT...
import { text } from "node:stream/consumers";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [target, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
await client.connect(
  args.length
    ? new StdioClientTransport({ command: target, args, env: process.env })
    : new StreamableHTTPClientTransport(new URL(target)),
);
await client.listTools();
let request = { code: await text(process.stdin) };
while (request) {
  const answer = (await client.callTool({ name: "execute", arguments: request })).content[0].text;
  console.log(answer);
  request = answer.startsWith('{"running":') && { resume: JSON.parse(answer).running };
}
await client.close();
