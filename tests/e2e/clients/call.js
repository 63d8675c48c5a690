// Calls the tool with the official TypeScript SDK: node call.js URL MODE COMMAND...
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [url, mode, ...commands] = process.argv.slice(2);
const client = new Client({ name: `ts-${mode}`, version: "1.0" }, { versionNegotiation: { mode } });
const transport = new StreamableHTTPClientTransport(new URL(url));
await client.connect(transport);
const { tools } = await client.listTools();
const texts = [];
for (const command of commands) {
  const result = await client.callTool({ name: tools[0].name, arguments: { command } });
  texts.push(result.content[0].text);
}
console.log(JSON.stringify({ texts, session: transport.sessionId ?? null }));
await transport.terminateSession();
await client.close();
