// turntrace's extension for Pi and Oh My Pi. It passes events to a Python process, one JSON line each.
// `turntrace setup pi --remove` or `turntrace setup omp --remove` takes an installed copy away.
import { spawn } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { tmpdir } from "node:os";
import { join } from "node:path";

const INSTALLED = null; // `turntrace setup` puts its Python and this copy's place here.
const TOOL_WAIT_MS = 1000;
const EXIT_WAIT_MS = 1800;
const ABORT_WAIT_MS = 2000;
const COMMAND_WAIT_MS = 30000;
const MAX_UNSENT_BYTES = 32 << 20;

const EVENTS = `session_start session_switch session_branch session_shutdown session_compact session_compact_failed
  session_before_tree session_tree model_select input before_agent_start agent_start agent_end agent_settled turn_start
  context context_with_system before_provider_request after_provider_response message_start message_update message_end
  tool_execution_start tool_execution_end auto_compaction_start auto_compaction_end auto_retry_start auto_retry_end`;
const SUMMARY_ENDS = ["session_compact", "auto_compaction_end", "session_tree"];

const quietly = (work) => {
  try {
    return work();
  } catch {
    return undefined; // Nothing that goes wrong here is the host's concern.
  }
};
// A hash and a length, by which Python tells equal tool calls apart with content off.
const fingerprint = (value) =>
  quietly(() => {
    const text = JSON.stringify(value);
    return [createHash("sha256").update(text).digest().readUIntBE(0, 6), text.length];
  });
const scalars = (value) =>
  Object.fromEntries(Object.entries(value ?? {}).filter(([, each]) => typeof each !== "object"));
/** A request's numbers and single words, by their dotted path. Its messages and tools are lists. */
const parameters = (value, prefix = "", depth = 3) =>
  Object.entries(value).flatMap(([key, each]) => {
    if (typeof each === "number" || (typeof each === "string" && /^[\w.-]{1,40}$/.test(each)))
      return [[prefix + key, each]];
    return depth > 1 && each?.constructor === Object ? parameters(each, `${prefix}${key}.`, depth - 1) : [];
  });
// Oh My Pi gives extensions no abort signal.
const saysAborted = (result) =>
  /Command (aborted|cancelled)|(execution was|Operation) aborted|\[aborted\]$/.test(result?.content?.[0]?.text);
const encode = (value) => JSON.stringify(value);

/** The Python process, which all sessions and reloads of this host share. */
class Link {
  wanted = { content: true, raw: true }; // Until Python says what is captured.
  sessions = new Set();
  waiting = new Map();
  saved = new Map();
  count = 0;
  losses = 0;

  constructor(host) {
    const env = process.env;
    this.host = host;
    this.copy = INSTALLED?.place;
    this.driven = Boolean(env.TURNTRACE_PI_CLIENT) && process.argv.includes("rpc");
    delete env.TURNTRACE_PI_CLIENT;
    // `turntrace run` switched Oh My Pi's own export off. It has read that by now, and its tools must not.
    Object.assign(env, JSON.parse(env.TURNTRACE_OMP_REPLACED ?? "{}"));
    this.env = { ...env };
    delete env.TURNTRACE_OMP_REPLACED;
    if (!this.driven) this.folder = env.TURNTRACE_HANDOVER = join(tmpdir(), `turntrace-${randomUUID()}`);
  }

  start() {
    const python = INSTALLED?.python ?? this.env.TURNTRACE_PYTHON;
    const args = ["-P", "-m", "turntrace.agents.pi.bridge", this.host, this.folder];
    // Detached, so that Ctrl-C or a kill of the host's group leaves it to close the trace.
    const child = (this.child = spawn(python, args, { env: this.env, detached: true, windowsHide: true }));
    this.closed = new Promise((resolve) => {
      const stopped = (status) => {
        if (status !== 0 && !this.dead && !this.ending) {
          this.say(
            `turntrace: tracing has stopped, as ${python} did not run or has ended (${status?.code ?? status}). ` +
              `If it has moved, run "turntrace setup ${this.host}" again.`,
          );
        }
        this.dead = true;
        this.setEnvironment({});
        for (const answer of this.waiting.values()) answer();
        resolve();
      };
      child.on("error", stopped).on("close", (code, signal) => stopped(code ?? signal));
    });
    this.read(child.stdout, (line) => this.receive(JSON.parse(line)));
    this.read(child.stderr, (line) => this.say(line));
    for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.on("error", () => {}).unref?.();
    child.unref();
  }

  read(pipe, take) {
    let rest = "";
    pipe.setEncoding("utf8").on("data", (text) => {
      const lines = (rest + text).split("\n");
      rest = lines.pop();
      for (const line of lines) quietly(() => take(line));
    });
  }

  receive(message) {
    this.stalled = false;
    if (message.wanted) this.wanted = message.wanted;
    if (message.env) this.setEnvironment(message.env);
    if (message.status) this.status = message.status;
    if (message.status) this.showStatus();
    this.waiting.get(message.answers)?.(message.text);
  }

  showStatus() {
    if (this.ctx?.mode === "tui") quietly(() => this.ctx.ui.setStatus("turntrace", this.status));
  }

  say(text) {
    const shown = quietly(
      () => !this.ending && this.ctx?.mode === "tui" && (this.ctx.ui.notify(text, "warning"), true),
    );
    if (!shown) quietly(() => process.stderr.write(`${text}\n`));
  }

  /** Puts back what was there before, and then sets `variables`. */
  setEnvironment(variables) {
    for (const [name, value] of this.saved) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
    this.saved = new Map(Object.keys(variables).map((name) => [name, process.env[name]]));
    Object.assign(process.env, variables);
  }

  write(line) {
    if (this.dead || this.ending) return;
    if (!this.child) this.start();
    if (this.child.stdin.writableLength < MAX_UNSENT_BYTES) this.child.stdin.write(`${line}\n`);
    else if (this.losses++ === 0)
      this.say("turntrace: its Python process is not reading, so events are being lost");
  }

  /** Resolves with Python's answer, or with nothing after `limit` milliseconds. */
  ask(event, limit) {
    if (this.dead || this.ending) return undefined;
    const ask = ++this.count;
    return new Promise((resolve) => {
      const timer = setTimeout(() => ((this.stalled = true), answer()), limit);
      const answer = (text) => (clearTimeout(timer), this.waiting.delete(ask), resolve(text));
      this.waiting.set(ask, answer);
      this.write(encode({ ...event, ask }));
    });
  }

  /** Python goes on delivering after this wait is over. */
  async end() {
    this.ending = true;
    if (!this.child || this.dead) return;
    this.child.stdin.end();
    let timer;
    await Promise.race([this.closed, new Promise((resolve) => (timer = setTimeout(resolve, EXIT_WAIT_MS)))]);
    clearTimeout(timer);
    this.child.stdin.destroy(); // A write that is still waiting would keep the host alive.
  }
}

/** One session's events, cut down to what Python reads. */
class Session {
  sent = [];

  constructor(pi, link) {
    Object.assign(this, { pi, link, source: ++link.count, losses: 0 });
  }

  send(event) {
    if (this.updates) this.link.write(encode(this.updates));
    this.updates = undefined;
    if (!event) return;
    const line = encode({ ...event, source: this.source, at: Date.now() });
    if (this.held) this.held.push(line);
    else this.link.write(line);
  }

  /** Keeps events back, for a host that is about to send one that belongs before them. */
  hold(schedule) {
    const held = (this.held ??= []);
    schedule(() => this.held === held && quietly(() => this.release()));
  }

  release(first) {
    const lines = this.held ?? [];
    this.held = undefined;
    this.send(first);
    for (const line of lines) this.link.write(line);
  }

  reorder({ type, message }, ctx) {
    if (this.link.host === "omp") {
      // It queues a stream's updates, and the stream's end overtakes them.
      if (type === "message_end" && message.role === "assistant") this.hold(setImmediate);
      return;
    }
    // Pi aborts the prompt before it says that it is shutting down, which it does at once after settling.
    if (!this.held && ctx.signal?.aborted) {
      this.send({ type: "abort" });
      this.hold((release) => setTimeout(release, ABORT_WAIT_MS).unref());
    }
    if (this.held && type === "agent_settled") this.hold(setImmediate);
  }

  /** A run of like updates goes as one line, with the first one's time. */
  update({ assistantMessageEvent: { type, delta } }) {
    const held = this.updates?.assistantMessageEvent;
    if (held?.type === type && held.delta === Boolean(delta)) return void this.updates.count++;
    this.send();
    const assistantMessageEvent = { type, delta: Boolean(delta) };
    this.updates = {
      type: "message_update",
      assistantMessageEvent,
      count: 1,
      source: this.source,
      at: Date.now(),
    };
  }

  message(message, withContent = this.link.wanted.content) {
    const { content, usage, sections, toolsAdded, toolsRemoved } = message;
    if (withContent) return { ...scalars(message), content, usage, sections, toolsAdded, toolsRemoved };
    const calls = Array.isArray(content) ? content.filter((block) => block.type === "toolCall") : [];
    return { ...scalars(message), usage, content: calls.map(({ type, id, name }) => ({ type, id, name })) };
  }

  /** Sends only the messages after those that Python already has. */
  context(messages, ctx) {
    if (messages[0]?.role !== "system") {
      const active = new Set(this.pi.getActiveTools());
      const toolsAdded = this.pi
        .getAllTools()
        .filter((tool) => active.has(tool.name))
        .map(({ name, description, parameters }) => ({
          name,
          description,
          parameters: quietly(() => JSON.parse(encode(parameters.toJsonSchema?.() ?? parameters))),
        }));
      messages = [
        { role: "system", content: [ctx.getSystemPrompt()].flat().join("\n\n"), toolsAdded },
        ...messages,
      ];
    }
    if (this.losses !== this.link.losses) [this.losses, this.sent] = [this.link.losses, []];
    const slim = messages.map((message) => this.message(message));
    const texts = slim.map(encode);
    let keep = 0;
    while (keep < texts.length && texts[keep] === this.sent[keep]) keep++;
    this.sent = texts;
    this.send({ type: "context", keep, messages: slim.slice(keep) });
  }

  /** Usage that is billed to the session, as for cache warming, comes with no event. */
  takeNewUsage({ sessionManager }) {
    const entries = sessionManager.getEntries();
    const added = entries.slice(this.entries ?? entries.length);
    this.entries = entries.length;
    return added.filter((entry) => entry.type.endsWith("usage"));
  }

  sendNewEntries(ctx) {
    for (const entry of this.takeNewUsage(ctx)) this.send({ type: "entry_appended", entry });
  }

  enter(event, ctx) {
    const { sessionManager } = ctx;
    if (this.link.sessions.size === 0) this.link.ctx = ctx;
    if (this.link.status) this.link.showStatus();
    this.link.sessions.add(this);
    const all = sessionManager.getEntries();
    const entries = all
      .filter((entry) => entry.message)
      .map(({ timestamp, message: { role, steering, synthetic, timestamp: written } }) => ({
        timestamp,
        message: { role, steering, synthetic, timestamp: written },
      }));
    this.entries = all.length;
    this.send({
      ...scalars(event),
      entries,
      cwd: ctx.cwd,
      model: scalars(ctx.model),
      id: sessionManager.getSessionId(),
      file: sessionManager.getSessionFile(),
      parentSession: sessionManager.getHeader()?.parentSession,
    });
  }

  /** Returns only what the host is to wait for. Any other result could change what it does. */
  handle(event, ctx) {
    const { link } = this;
    if (link.dead) return undefined;
    if (event.type !== "message_update") this.reorder(event, ctx);
    switch (event.type) {
      case "message_update":
        return this.update(event);
      case "session_start":
      case "session_switch":
      case "session_branch":
        return this.enter(event, ctx);
      case "context_with_system":
        this.hasSystem = true;
        return link.wanted.content ? this.context(event.messages, ctx) : undefined;
      case "context":
        return link.wanted.content && !this.hasSystem ? this.context(event.messages, ctx) : undefined;
      case "session_shutdown": {
        const quitting = (event.reason ?? "quit") === "quit";
        this.release(quitting && { type: "session_closing", reason: event.reason });
        quietly(() => this.sendNewEntries(ctx));
        this.send(scalars(event));
        link.sessions.delete(this);
        return link.sessions.size === 0 && quitting ? link.end() : undefined;
      }
      case "before_agent_start":
      case "agent_start":
      case "agent_settled":
      case "session_before_tree":
      case "session.compacting":
      case "model_select":
        if (link.sessions.has(this)) quietly(() => this.sendNewEntries(ctx));
        else this.enter({ type: "session_start" }, ctx);
        this.send({ type: "model_select", model: scalars(event.model ?? ctx.model) });
        return this.send({ type: event.type, aborted: event.aborted });
    }
    const slim = scalars(event);
    if (event.message)
      slim.message = this.message(
        event.message,
        event.type === "message_end" && (link.wanted.content || event.message.role === "user"),
      );
    if (event.messages) slim.messages = event.messages.slice(-1).map(scalars);
    if (event.payload) slim.payload = Object.fromEntries(parameters(event.payload));
    if (event.payload && link.wanted.raw) slim.body = quietly(() => encode(event.payload));
    if (link.wanted.content) slim.args = event.args;
    else if (event.type === "tool_execution_start") slim.fingerprint = fingerprint(event.args);
    else if (event.type === "tool_execution_end") slim.fingerprint = fingerprint(event.result?.content);
    for (const key of ["result", "compactionEntry", "summaryEntry"]) {
      if (event[key]) slim[key] = this.message(event[key]);
    }
    if (link.host === "omp" && SUMMARY_ENDS.includes(event.type))
      slim.billed = quietly(() => this.takeNewUsage(ctx));
    if (event.type === "tool_execution_end")
      slim.aborted = link.host === "omp" && event.isError && saysAborted(event.result);
    this.send(slim);
    // Pi starts the tool when this returns, and by then its children's variables must be set.
    if (event.type !== "tool_execution_start" || link.host !== "pi" || link.stalled || this.held)
      return undefined;
    return link.ask({ type: "sync" }, TOOL_WAIT_MS)?.then(() => {});
  }
}

/** A traced RPC client records the session. It lacks only these events, and hides them from its app. */
function relayToClient(pi) {
  for (const type of ["session_before_tree", "session_tree"]) {
    pi.on(
      type,
      ({ summaryEntry, fromExtension }, ctx) =>
        void quietly(() =>
          ctx.ui.setStatus("turntrace:event", encode({ type, summaryEntry, fromExtension })),
        ),
    );
  }
}

/** Asks for Langfuse's keys and address. Gives nothing if the user cancels. */
async function askForKeys(ui) {
  const answers = [];
  for (const title of ["Langfuse public key", "Langfuse secret key", "Langfuse URL, or eu, us, jp or hipaa"]) {
    const answer = await ui.input(title);
    if (answer === undefined) return undefined;
    answers.push(answer);
  }
  return answers;
}

export default function turntrace(pi) {
  const host = "zod" in pi ? "omp" : "pi";
  const link = (globalThis[Symbol.for("turntrace.link")] ??= new Link(host));
  if (link.copy !== INSTALLED?.place) return; // Another copy of this file was loaded first.
  if (link.driven) return relayToClient(pi);

  const session = new Session(pi, link);
  // Oh My Pi stops compacting in the background once anyone listens for `session_before_compact`.
  for (const type of [
    ...EVENTS.split(/\s+/),
    host === "omp" ? "session.compacting" : "session_before_compact",
  ]) {
    pi.on(type, (event, ctx) => quietly(() => session.handle(event, ctx))?.catch(() => {}));
  }
  pi.registerCommand("telemetry", {
    description: "Show turntrace's state, or run flush, test or setup",
    getArgumentCompletions: (prefix) =>
      ["status", "flush", "test", "setup"]
        .filter((name) => name.startsWith(prefix))
        .map((value) => ({ value, label: value })),
    handler: async (args, ctx) => {
      await new Promise((resolve) => setTimeout(resolve)); // Events that are on their way go first.
      quietly(() => session.release());
      const asks = ctx.hasUI && !link.dead && args.trim().toLowerCase() === "setup";
      const keys = asks ? await askForKeys(ctx.ui) : undefined;
      if (asks && !keys) return;
      const answer = await link.ask({ type: "command", args, keys, source: session.source }, COMMAND_WAIT_MS);
      const text = answer ?? (link.dead ? "turntrace is off" : "turntrace did not answer");
      if (ctx.hasUI) ctx.ui.notify(text, "info");
      else process.stderr.write(`${text}\n`);
    },
  });
}
