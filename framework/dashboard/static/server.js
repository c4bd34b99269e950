// Reads the HTTP API, with the session's cookie.

let clockAhead = 0;

/** The server's time in seconds, however wrong this computer's clock is. */
export const now = () => Date.now() / 1000 + clockAhead;

export class Refusal extends Error {}

/** `path` with those parameters that have a value. */
export function address(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export async function request(path, parameters) {
  const response = await fetch(address(path, parameters), { signal: AbortSignal.timeout(30000) });
  const ahead = (Date.parse(response.headers.get("date")) - Date.now()) / 1000;
  clockAhead = Math.abs(ahead) > 5 ? ahead : 0;
  if (response.status === 401) location.replace(`/signin${location.hash}`);
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Refusal(problem.error ?? `the server answered ${response.status}`);
}

export const get = async (path, parameters) => (await request(path, parameters)).json();
