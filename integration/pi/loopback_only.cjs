// Preloaded into Node and Bun: refuses every connection but those to the test's own servers.
const net = require("node:net");

const ports = process.env.TEST_PORTS.split(",");

function check(host, port) {
  if (host === "127.0.0.1" && ports.includes(String(port))) return;
  require("node:fs").appendFileSync(process.env.TEST_REFUSALS, `${host}:${port}\n`);
  throw new Error(`the test refused a connection to ${host}:${port}`);
}

function checkUrl(target) {
  const url = new URL(target.url ?? target);
  if (/^(http|ws)s?:$/.test(url.protocol)) check(url.hostname, url.port);
}

function guard(owner, name, inspect) {
  const before = (args) => (inspect(...args), args);
  owner[name] = new Proxy(owner[name], {
    apply: (target, self, args) => Reflect.apply(target, self, before(args)),
    construct: (target, args) => Reflect.construct(target, before(args)),
  });
}

guard(net.Socket.prototype, "connect", (first, host) => {
  const options = Array.isArray(first) ? first[0] : typeof first === "object" ? first : { port: first, host };
  check(options.host ?? options.path, options.port);
});

// Bun's own clients do not go through `net`.
if (globalThis.Bun) {
  const fetch = globalThis.fetch;
  globalThis.fetch = Object.assign(async (target, options) => (checkUrl(target), fetch(target, options)), {
    preconnect() {},
  });
  guard(globalThis, "WebSocket", checkUrl);
  guard(Bun, "connect", (options) => check(options.hostname ?? options.unix, options.port));
}
