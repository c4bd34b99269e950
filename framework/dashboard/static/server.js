// Calls the HTTP API, with the session's cookie.

const PATIENCE_MS = 30000;

let clockAhead = 0;

/** The server's time in seconds, however wrong this computer's clock is. */
export const now = () => Date.now() / 1000 + clockAhead;

export class Refusal extends Error {
  constructor(message, status = 400) {
    super(message);
    this.status = status;
  }
}

/** `path` with those parameters that have a value. */
export function address(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

async function answerTo(url, options, signInPath) {
  const signals = [AbortSignal.timeout(PATIENCE_MS), options.signal].filter(Boolean);
  const response = await fetch(url, { ...options, signal: AbortSignal.any(signals) });
  const ahead = (Date.parse(response.headers.get("date")) - Date.now()) / 1000;
  clockAhead = Math.abs(ahead) > 5 ? ahead : 0;
  if (response.status === 401) location.replace(`${signInPath}${location.hash}`);
  if (response.ok) return response;
  const { error, reason } = await response.json().catch(() => ({}));
  throw new Refusal(error ?? reason ?? `the server answered ${response.status}`, response.status);
}

export const request = (path, parameters, signal) =>
  answerTo(address(path, parameters), { signal }, "/signin");

export const get = async (path, parameters) => (await request(path, parameters)).json();

/** The cookie alone can only read. A change needs the key that signing in left with us. */
export function send(method, path, body) {
  const headers = {
    "Content-Type": "application/json",
    "X-Session-Key": localStorage.getItem("session-key"),
  };
  return answerTo(path, { method, headers, body: body && JSON.stringify(body) }, "/signin?again");
}
