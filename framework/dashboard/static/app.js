// Shows the page that the address names, and keeps it up to date.

import { html, update } from "./dom.js";
import { sentence } from "./format.js";
import { hostsPage } from "./hosts.js";
import { jobPage } from "./job.js";
import { jobsPage, queuePage } from "./jobs.js";
import { overviewPage } from "./overview.js";
import { Refusal, address, get } from "./server.js";
import { usersPage } from "./users.js";
import { jobAddress, muted, tabs } from "./widgets.js";

const SECTIONS = {
  overview: overviewPage,
  queue: queuePage,
  hosts: hostsPage,
  users: usersPage,
  jobs: jobsPage,
};
const PAGES = new Map(Object.entries({ ...SECTIONS, job: jobPage }));
const LEAST_PAUSE_MS = 1000;
// The scheduler answers between its cycles, so a slow answer earns it a longer rest.
const PAUSE_PER_MS_TAKEN = 10;

const main = document.querySelector("main");
const fault = document.querySelector("#fault");
let identity;
let timer;
let latest = 0;
let shownAddress;

function currentPlace() {
  const [name, query] = location.hash.slice(2).split(/\?(.*)/);
  const parameters = Object.fromEntries(new URLSearchParams(query));
  return { page: PAGES.has(name) ? name : "overview", parameters };
}

function choosePool(pools, name) {
  if (name) return pools.find((pool) => pool.name === name) ?? noPool(name);
  return pools.find((pool) => pool.name === "default" && pool.hosts) ??
    pools.find((pool) => pool.hosts) ?? pools[0] ?? noPool("default");
}

function noPool(name) {
  throw new Refusal(`the pool ${name} has no hosts and no jobs yet`);
}

function navigation({ page, parameters }, pools, pool) {
  const sections = Object.keys(SECTIONS).map((name) =>
    html("a", {
      href: address(`#/${name}`, { pool: parameters.pool }),
      "aria-current": name === page && "page",
    }, sentence(name)));
  const byPool = pools.length > 1 && !page.startsWith("job");
  const names = pools.map(({ name }) => [name, name]);
  return [
    html("nav", { "aria-label": "pages" }, sections),
    byPool && muted("Pool"),
    byPool && tabs({ page }, "pool", names, pool.name),
    muted(identity.user),
  ];
}

async function load(place) {
  identity ??= await get("/v1/whoami");
  const pools = await get("/v1/pools");
  const pool = choosePool(pools, place.parameters.pool);
  const content = await PAGES.get(place.page)({ ...place, pool });
  return { content, frame: navigation(place, pools, pool) };
}

function show(place, { content, frame, error }) {
  if (shownAddress !== location.hash) main.replaceChildren();
  shownAddress = location.hash;
  document.title = `${sentence(place.page)} · offerpack`;
  fault.hidden = !error;
  if (error) {
    const cause = error instanceof Refusal ? error.message : "the server cannot be reached";
    fault.textContent = `${sentence(cause)}. Trying again…`;
    if (!(error instanceof Refusal)) console.error(error);
  } else {
    update(document.querySelector("#navigation"), frame);
    update(main, content);
  }
}

async function refresh() {
  clearTimeout(timer);
  const [turn, place, started] = [++latest, currentPlace(), performance.now()];
  const result = await load(place).catch((error) => ({ error }));
  if (turn !== latest) return;
  const pause = result.error ? 0 : PAUSE_PER_MS_TAKEN * (performance.now() - started);
  show(place, result);
  if (!document.hidden) timer = setTimeout(refresh, Math.min(Math.max(LEAST_PAUSE_MS, pause), 15000));
}

main.addEventListener("submit", (event) => {
  event.preventDefault();
  const { page, parameters: { pool } } = currentPlace();
  location.hash = address(`#/${page}`, { pool, ...Object.fromEntries(new FormData(event.target)) });
});
document.querySelector("#find-job").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = jobAddress(new FormData(event.target).get("id").trim());
  event.target.reset();
});
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
