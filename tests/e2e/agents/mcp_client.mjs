// CALLS COMMAND...: starts an MCP server, and prints its tools and each call's answer as JSON lines.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [calls, command, ...args] = process.argv.slice(1);
const client = new Client({ name: "postern-tests", version: "1" });

await client.connect(new StdioClientTransport({ command, args }));
console.log(JSON.stringify((await client.listTools()).tools.map((tool) => tool.name)));
for (const [name, values] of JSON.parse(calls))
  console.log(JSON.stringify(await client.callTool({ name, arguments: values })));
await client.close();
