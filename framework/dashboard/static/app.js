// Shows the page that the address names, and keeps it up to date.

import { html, update } from "./dom.js";
import { sentence } from "./format.js";
import { hostsPage } from "./hosts.js";
import { jobPage } from "./job.js";
import { jobsPage, queuePage } from "./jobs.js";
import { overviewPage } from "./overview.js";
import { Refusal, address, get } from "./server.js";
import { usersPage } from "./users.js";
import { empty, jobAddress, muted, tabs } from "./widgets.js";

const SECTIONS = {
  overview: overviewPage,
  queue: queuePage,
  hosts: hostsPage,
  users: usersPage,
  jobs: jobsPage,
};
const PAGES = new Map(Object.entries({ ...SECTIONS, job: jobPage }));
const ACROSS_POOLS = new Set(["jobs", "job"]);
const [LEAST_PAUSE_MS, MOST_PAUSE_MS] = [1000, 15000];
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

/** The one named, or else the likeliest. None until a host or a job has been seen. */
function choosePool(pools, name) {
  if (name) return pools.find((pool) => pool.name === name);
  const withHosts = pools.filter((pool) => pool.hosts);
  return withHosts.find((pool) => pool.name === "default") ?? withHosts[0] ?? pools[0];
}

function navigation({ page, parameters }, pools, pool) {
  const sections = Object.keys(SECTIONS).map((name) =>
    html(
      "a",
      {
        href: address(`#/${name}`, { pool: parameters.pool }),
        "aria-current": name === page && "page",
      },
      sentence(name),
    ),
  );
  const byPool = !ACROSS_POOLS.has(page) && pools.some((other) => other !== pool);
  const names = pools.map(({ name }) => [name, name]);
  return [
    html("nav", { "aria-label": "pages" }, sections),
    byPool && muted("Pool"),
    byPool && tabs({ page }, "pool", names, pool?.name),
    muted(identity.user),
  ];
}

/** As much as can be had of the frame and the content, with the error that stopped the rest. */
async function load(place) {
  let frame;
  try {
    identity ??= await get("/v1/whoami");
    const pools = await get("/v1/pools");
    const pool = choosePool(pools, place.parameters.pool);
    frame = navigation(place, pools, pool);
    if (pool || ACROSS_POOLS.has(place.page)) {
      return { frame, content: await PAGES.get(place.page)({ ...place, pool }) };
    }
    const name = place.parameters.pool ?? "default";
    return { frame, content: [empty(`Pool ${name} has no hosts and no jobs yet.`)] };
  } catch (error) {
    return { frame, error };
  }
}

function show(place, { content, frame, error }) {
  if (shownAddress !== location.hash) main.replaceChildren();
  shownAddress = location.hash;
  document.title = `${sentence(place.page)} · offerpack`;
  if (frame) update(document.querySelector("#navigation"), frame);
  if (content) update(main, content);
  fault.hidden = !error;
  if (error instanceof Refusal) {
    fault.textContent = `${sentence(error.message)}.`;
  } else if (error) {
    fault.textContent = "The server cannot be reached. Trying again…";
    console.error(error);
  }
}

async function refresh() {
  clearTimeout(timer);
  const [turn, place, started] = [++latest, currentPlace(), performance.now()];
  const result = await load(place);
  if (turn !== latest) return;
  const earned = result.error ? 0 : PAUSE_PER_MS_TAKEN * (performance.now() - started);
  const pause = Math.min(Math.max(LEAST_PAUSE_MS, earned), MOST_PAUSE_MS);
  show(place, result);
  if (!document.hidden) timer = setTimeout(refresh, pause);
}

main.addEventListener("submit", (event) => {
  event.preventDefault();
  const {
    page,
    parameters: { pool },
  } = currentPlace();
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
