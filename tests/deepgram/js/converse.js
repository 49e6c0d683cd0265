// Holds a typed turn and a spoken turn, and prints what the server sent.
// Usage: node converse.js URL KEY key|token AUDIO_FILE
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { DeepgramClient } from "@deepgram/sdk";

const [baseUrl, apiKey, credential, audioFile] = process.argv.slice(2);
assert.equal(new URL(baseUrl).hostname, "127.0.0.1");

let client = new DeepgramClient({ apiKey, baseUrl });
if (credential === "token") {
  const { access_token: accessToken } = await client.auth.v1.tokens.grant();
  client = new DeepgramClient({ accessToken, baseUrl });
}
const { models } = await client.agent.v1.settings.think.models.list(); // Sent with no credential.
assert.equal(models[0].id, "local");

const socket = await client.agent.v1.connect(); // Not yet open.
assert.equal(new URL(socket.socket._url).host, new URL(baseUrl).host);

const messages = [];
let audioBytes = 0;
let turns = 0;

const finished = new Promise((resolve, reject) => {
  socket.on("error", reject);
  socket.on("message", (message) => {
    if (message instanceof Blob) {
      audioBytes += message.size;
      return;
    }
    messages.push(message);
    if (message.type === "Error") {
      reject(new Error(message.description));
    } else if (message.type === "FunctionCallRequest") {
      for (const { id, name } of message.functions) {
        const content = `Answer ${turns + 1}.`;
        socket.sendFunctionCallResponse({ type: "FunctionCallResponse", id, name, content });
      }
    } else if (message.type === "LatencyReport") {
      turns += 1;
      if (turns === 1) socket.sendMedia(readFileSync(audioFile));
      else resolve();
    }
  });
});

socket.connect();
await socket.waitForOpen();
socket.sendSettings({
  type: "Settings",
  audio: { input: { encoding: "linear16", sample_rate: 16000 } },
  agent: {
    think: {
      provider: { type: "open_ai", model: "local" },
      functions: [{ name: "lookup_ticket", description: "Finds a ticket." }],
    },
  },
});
socket.sendInjectUserMessage({ type: "InjectUserMessage", content: "Open my ticket." });
await finished;
socket.close();
console.log(JSON.stringify({ messages, audioBytes }));
