// The service's public API. Every address is relative to the page's, so any prefix works.

export const base = new URL(".", location.href).href.replace(/\/$/, "");
export const on = { unauthorized() {}, silence() {} };

const PATIENCE = 3000; // milliseconds of waiting before the service's health is checked, and for that check
let key = ""; // its UTF-8, with a character for each byte, as a header takes it

export const hasKey = () => key !== "";

export function setKey(text) {
  key = String.fromCharCode(...new TextEncoder().encode(text.trim().replace(/\p{Cc}/gu, "")));
}

function refusal({ error, code }, sentKey) {
  if (code === "unauthorized" && sentKey === key) on.unauthorized();
  return Object.assign(new Error(error), { code });
}

// A large job may take any time, so nothing is given up: the page only says when the service has gone silent.
async function watched(pending) {
  let [timer, over, silent] = [setTimeout(check, PATIENCE), false, false];
  async function check() {
    const options = { cache: "no-store", signal: AbortSignal.timeout(PATIENCE) };
    const alive = await fetch(`${base}/healthz`, options).then((response) => response.ok, () => false);
    if (over) return;
    on.silence((silent = !alive));
    timer = setTimeout(check, PATIENCE);
  }
  try {
    return await pending;
  } finally {
    over = true;
    clearTimeout(timer);
    if (silent) on.silence(false);
  }
}

// Once `signal` is aborted this throws, so that an overtaken answer is never shown.
export async function request(path, body, signal) {
  const sentKey = key;
  const exchange = async () => {
    const response = await fetch(base + path, {
      method: body ? "POST" : "GET",
      headers: key ? { Authorization: `Bearer ${key}` } : {},
      body: body && !(body instanceof FormData) ? JSON.stringify(body) : body,
      cache: "no-store",
      signal,
    });
    return [response, await response.text()];
  };
  const [response, text] = await watched(exchange()).catch(() => []);
  signal?.throwIfAborted();
  if (!response) throw new Error("The service did not answer. It may have stopped, or the network may be down.");
  const answer = parsed(text);
  if (response.ok && answer) return answer;
  if (answer?.code && answer.error) throw refusal(answer, sentKey);
  const error = `The answer came from something in front of the service, with status ${response.status}. The service may be down.`;
  throw refusal({ error, code: response.status === 401 ? "unauthorized" : "proxy" }, sentKey);
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

// A WebSocket session, with one message under way at a time.
export class Session {
  #socket;
  #signal;
  #key = key;
  #settle = () => {};

  constructor(path, options, signal) {
    const protocol = "bearer." + btoa(key).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
    const given = Object.entries(options).filter(([, value]) => value != null);
    this.#signal = signal;
    this.#socket = new WebSocket(`${base.replace(/^http/, "ws")}${path}?${new URLSearchParams(given)}`, key ? [protocol] : []);
    this.#socket.onmessage = ({ data }) => this.#settle(parsed(data));
    this.#socket.onclose = () => this.#settle(null);
    signal.addEventListener("abort", () => this.close());
    this.ready = this.#reply();
  }

  ask(message) {
    const open = this.#socket.readyState === WebSocket.OPEN;
    const reply = this.#reply();
    if (open) this.#socket.send(JSON.stringify(message));
    else this.#settle(null);
    return reply;
  }

  close() {
    // Firefox takes a socket that is closed while it connects for a failure, and delays the next.
    if (this.#socket.readyState === WebSocket.CONNECTING) this.#socket.onopen = () => this.#socket.close();
    else this.#socket.close();
    this.#settle(null);
  }

  async #reply() {
    const reply = await watched(new Promise((resolve) => (this.#settle = resolve)));
    this.#signal.throwIfAborted();
    if (!reply) throw new Error("The connection closed. The service may have stopped, or a proxy may not pass WebSockets.");
    if (reply.type === "error") throw refusal(reply, this.#key);
    return reply;
  }
}
