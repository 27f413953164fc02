// Plays Pi's events to the bridge, for pi_bridge.py.
import { readFileSync } from "node:fs";

const [bridge, prompts, history] = process.argv.slice(2);
const handlers = {};
const { default: load } = await import(
  "data:text/javascript," + encodeURIComponent(readFileSync(bridge, "utf8"))
);
load({
  on: (type, handler) => (handlers[type] = handler),
  registerCommand: (_, each) => (handlers.command = each.handler),
});
const sessionManager = { getEntries: () => [], getSessionId: () => "s", getSessionFile() {}, getHeader() {} };
const ctx = { sessionManager, model: { id: "m1", provider: "acme" }, hasUI: true, ui: { notify() {} } };
let events = 0;
const emit = (type, fields) => (events++, handlers[type]({ type, ...fields }, ctx));
const text = (role, words) => ({ role, content: [{ type: "text", text: words }], timestamp: Date.now() });
const messages = [text("system", "Be of help. ".repeat(500))];
for (let i = 0; i < history; i++)
  messages.push(text(i % 2 ? "assistant" : "user", `Message ${i}. `.repeat(150)));
await emit("session_start");
await handlers.command("", ctx);
const before = process.cpuUsage();
for (let prompt = 0; prompt < prompts; prompt++) {
  await emit("before_agent_start");
  await emit("agent_start");
  await emit("message_end", { message: text("user", "Go") });
  for (let turn = 0; turn < 4; turn++) {
    const id = `${prompt}-${turn}`,
      call = { toolCallId: id, toolName: "bash", args: { command: "ls" } };
    const message = {
      ...text("assistant", "word ".repeat(200)),
      model: "m1",
      responseId: id,
      stopReason: "stop",
    };
    message.usage = { input: 100, output: 200 };
    await emit("turn_start");
    await emit("context_with_system", { messages });
    await emit("message_start", { message });
    const assistantMessageEvent = { type: "text_delta", delta: "word " };
    for (let i = 0; i < 200; i++) await emit("message_update", { message, assistantMessageEvent });
    await emit("message_end", { message });
    if (turn < 3) await emit("tool_execution_start", call);
    if (turn < 3)
      await emit("tool_execution_end", { ...call, result: text("toolResult", "file\n".repeat(100)) });
  }
  await emit("agent_settled");
}
const { user, system } = process.cpuUsage(before);
await handlers.command("flush", ctx);
const { child } = globalThis[Symbol.for("turntrace.link")];
child.ref();
await emit("session_shutdown");
console.log(JSON.stringify({ events, seconds: (user + system) / 1e6, whole: process.cpuUsage() }));
