// Calls every operation with the JavaScript client, and prints what it saw.
const { randomUUID } = require("node:crypto");
const { TaskState, Role } = require("@a2a-js/sdk");
const { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory, RestTransportFactory } = require("@a2a-js/sdk/client");
const { GrpcTransportFactory } = require("@a2a-js/sdk/client/grpc");

const [url, webhookUrl] = process.argv.slice(2);

const part = ($case, value, rest) => ({ content: { $case, value }, filename: "", mediaType: "", ...rest });
const textOf = (holders) => holders.flatMap((holder) => holder.parts.map((each) => each.content.value)).join("");

function requestOf(text, { more = [], configuration, ...ids } = {}) {
  const parts = [part("text", text), ...more];
  const empty = { taskId: "", contextId: "", extensions: [], referenceTaskIds: [] };
  return { tenant: "", configuration, message: { messageId: randomUUID(), role: Role.ROLE_USER, parts, ...empty, ...ids } };
}

async function streamedText(frames) {
  const artifacts = [];
  for await (const { payload } of frames) if (payload.$case === "artifactUpdate") artifacts.push(payload.value.artifact);
  return textOf(artifacts);
}

async function observe(card, chosen) {
  const options = { legacyCompat: { enabled: true } };
  const transports = [JsonRpcTransportFactory, RestTransportFactory, GrpcTransportFactory].map((Kind) => new Kind(options));
  const client = await new ClientFactory({ transports }).createFromAgentCard({ ...card, supportedInterfaces: [chosen] });
  const seen = { scheme: { httpAuthSecurityScheme: "http", apiKeySecurityScheme: "apiKey" }[Object.values(card.securitySchemes)[0].scheme.$case] };

  const more = [part("raw", Buffer.from([0, 255]), { filename: "a.bin", mediaType: "image/png" }), part("data", { share: 0.5 })];
  const [text, file, data] = (await client.sendMessage(requestOf("echo é", { more }))).artifacts[0].parts;
  seen.echo = [text.content.value, Buffer.from(file.content.value).toString("base64"), file.filename, data.content.value];
  seen.stream = await streamedText(client.sendMessageStream(requestOf("stream 2")));
  seen.bare = textOf([await client.sendMessage(requestOf("bare"))]);

  const paused = await client.sendMessage(requestOf("ask"));
  const address = { tenant: "", taskId: paused.id, id: "mine" };
  await client.createTaskPushNotificationConfig({ ...address, url: webhookUrl, token: "" });
  seen.webhook = (await client.getTaskPushNotificationConfig(address)).url;
  await client.deleteTaskPushNotificationConfig(address);
  const left = await client.listTaskPushNotificationConfig({ tenant: "", taskId: paused.id, pageSize: 0, pageToken: "" });
  if (left.configs.length) seen.webhook = "not deleted";

  const watched = client.resubscribeTask({ tenant: "", id: paused.id });
  await watched.next();
  await client.sendMessage(requestOf("42", { taskId: paused.id, contextId: paused.contextId }));
  seen.subscribe = await streamedText(watched);
  seen.history = textOf((await client.getTask({ tenant: "", id: paused.id, historyLength: 1 })).history);
  if (chosen.protocolVersion === "1.0") {
    const page = await client.listTasks({ tenant: "", contextId: paused.contextId, status: 0, pageToken: "" });
    seen.listed = page.tasks.length;
  }

  const configuration = { returnImmediately: true, acceptedOutputModes: [] };
  const sleeping = await client.sendMessage(requestOf("sleep 60", { configuration }));
  seen.cancelled = (await client.cancelTask({ tenant: "", id: sleeping.id })).status.state === TaskState.TASK_STATE_CANCELED;
  seen.not_found = await client.getTask({ tenant: "", id: "no-such-task" }).catch((error) => /TaskNotFound/.test(error.name));
  seen.extended = (await client.getAgentCard()).skills.map((skill) => skill.id);
  return seen;
}

async function main() {
  const card = await new DefaultAgentCardResolver().resolve(url + "/");
  const seen = {};
  for (const chosen of card.supportedInterfaces) {
    seen[`${chosen.protocolVersion} ${chosen.protocolBinding}`] = await observe(card, chosen).catch((error) => error.stack);
  }
  process.stdout.write(JSON.stringify(seen), () => process.exit());
}

main();
