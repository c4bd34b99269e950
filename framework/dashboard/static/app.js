// Shows the page that the address names, and keeps it up to date.

import { confirmAndPerform } from "./actions.js";
import { html, update } from "./dom.js";
import { clock, sentence } from "./format.js";
import { groupPage } from "./group.js";
import { historyPage } from "./history.js";
import { hostsPage } from "./hosts.js";
import { findJob, jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { overviewPage } from "./overview.js";
import { preemptionsPage } from "./preemptions.js";
import { queuePage } from "./queue.js";
import { Refusal, address, get, now } from "./server.js";
import { usersPage } from "./users.js";
import { empty, jobAddress, muted, tabs } from "./widgets.js";

const SECTIONS = {
  overview: overviewPage,
  queue: queuePage,
  hosts: hostsPage,
  users: usersPage,
  jobs: jobsPage,
  history: historyPage,
  preemptions: preemptionsPage,
};
const PAGES = new Map(Object.entries({ ...SECTIONS, job: jobPage, group: groupPage }));
const ACROSS_POOLS = new Set(["jobs", "job", "group"]);
const [LEAST_PAUSE_MS, MOST_PAUSE_MS] = [1000, 15000];
// The scheduler answers between its cycles, so a slow answer earns it a longer rest.
const PAUSE_PER_MS_TAKEN = 10;
const SILENCE_MS = 5000;

const main = document.querySelector("main");
const fault = document.querySelector("#fault");
let timer;
let latest = 0;
let shown = {};

function currentPlace() {
  const [name, query] = location.hash.slice(2).split(/\?(.*)/);
  const given = [...new URLSearchParams(query)].map(([key, value]) => [key, value.trim()]);
  const page = PAGES.has(name) ? name : "overview";
  return { page, parameters: Object.fromEntries(given), hash: location.hash };
}

/** The one named, or else the likeliest. None until a host or a job has been seen. */
function choosePool(pools, name) {
  if (name) return pools.find((pool) => pool.name === name);
  const withHosts = pools.filter((pool) => pool.hosts);
  return withHosts.find((pool) => pool.name === "default") ?? withHosts[0] ?? pools[0];
}

function navigation({ page, parameters, identity, pool, job }, pools) {
  const sections = Object.keys(SECTIONS).map((name) =>
    html(
      "a",
      {
        href: address(`#/${name}`, { pool: job?.pool ?? parameters.pool }),
        "data-key": name,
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
    // Another tab may have signed in as someone else.
    const [identity, pools] = await Promise.all([get("/v1/whoami"), get("/v1/pools")]);
    const pool = choosePool(pools, place.parameters.pool);
    const known = { ...place, identity, pool };
    frame = navigation(known, pools);
    if (place.page === "job") {
      known.job = await findJob(place.parameters.id ?? "");
      frame = navigation(known, pools);
    }
    if (pool || ACROSS_POOLS.has(place.page)) {
      return { frame, content: await PAGES.get(place.page)(known) };
    }
    const name = place.parameters.pool ?? "default";
    return { frame, content: [empty(`Pool ${name} has no hosts and no jobs yet.`)] };
  } catch (error) {
    return { frame, error };
  }
}

/** Why nothing can be scheduled, if that is so. */
const whyNotReady = () =>
  get("/health").then(
    () => null,
    (error) => (error instanceof Refusal ? error.message : null),
  );

function warn(text, { stale }) {
  fault.hidden = !text;
  fault.classList.toggle("stale", stale);
  // A screen reader would read it out again.
  if (fault.textContent !== text) fault.textContent = text;
}

const asOf = () => (shown.at ? ` This is how things stood at ${clock(shown.at)}.` : "");

function show(place, { content, frame, error }, notReady) {
  const moved = shown.hash !== place.hash;
  const subject = `${place.page} ${place.parameters.id}`;
  if (shown.subject !== subject || (moved && error)) main.replaceChildren();
  shown = { hash: place.hash, subject, at: content ? now() : !moved && shown.at };
  document.title = `${sentence(place.page)} · offerpack`;
  if (frame) update(document.querySelector("#navigation"), frame);
  if (content) update(main, content);
  if (moved) main.querySelector("form")?.reset();
  if (error instanceof Refusal) {
    warn(`${sentence(error.message)}.${asOf()}`, { stale: true });
  } else if (error) {
    warn(`The server cannot be reached.${asOf()} Trying again…`, { stale: true });
    console.error(error);
  } else {
    warn(notReady ? `Scheduling is held up: ${notReady}.` : "", { stale: false });
  }
}

async function refresh() {
  clearTimeout(timer);
  const [turn, place, started] = [++latest, currentPlace(), performance.now()];
  timer = setTimeout(
    () => warn(`The server is not answering.${asOf()}`, { stale: true }),
    SILENCE_MS,
  );
  const [result, notReady] = await Promise.all([load(place), whyNotReady()]);
  if (turn !== latest) return;
  clearTimeout(timer);
  const earned = result.error ? 0 : PAUSE_PER_MS_TAKEN * (performance.now() - started);
  const pause = Math.min(Math.max(LEAST_PAUSE_MS, earned), MOST_PAUSE_MS);
  show(place, result, notReady);
  if (!document.hidden) timer = setTimeout(refresh, pause);
}

main.addEventListener("click", ({ target }) => {
  if (target.dataset.action) confirmAndPerform(target.dataset);
});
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
addEventListener("outdated", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
