// The first page: one pool at a glance.

import { html } from "./dom.js";
import {
  TITLES,
  amount,
  amounts,
  counted,
  duration,
  mainResources,
  number,
  percent,
} from "./format.js";
import { hostPictures } from "./hosts.js";
import { ruledOut, whyOf } from "./job.js";
import { estimateText, guardsCard, queueTable } from "./queue.js";
import { get } from "./server.js";
import { usageTable } from "./users.js";
import {
  badge,
  bullets,
  card,
  colourOf,
  empty,
  facts,
  jobLink,
  link,
  meter,
  muted,
  row,
  tabs,
  userLink,
} from "./widgets.js";
import { SPANS, windowChart } from "./window.js";

const ROWS = 8;
const HOSTS = 12;
const CYCLES = 1000;

export async function overviewPage(place) {
  const { pool } = place;
  const inPool = { pool: pool.name };
  const [cycles, queue, usage, hosts, guards, why] = await Promise.all([
    get("/v1/cycles", { ...inPool, limit: CYCLES }),
    get("/v1/queue", { ...inPool, limit: ROWS }),
    get("/v1/usage", inPool),
    get("/ui/hosts", { ...inPool, size: HOSTS }),
    guardsCard(pool),
    pool.head && whyOf(pool.head),
  ]);
  usage.slice(0, ROWS).forEach(({ user }) => colourOf(user));
  const span = SPANS.has(place.parameters.span) ? place.parameters.span : "10m";
  const spans = tabs(
    place,
    "span",
    [...SPANS.keys()].map((name) => [name, name]),
    span,
  );
  const meaning = muted(
    "How many queued jobs may compete with the head. For how full the pool was, see ",
    link("history", inPool, "its history"),
    ".",
  );
  return [
    tiles(pool, hosts.busy),
    row(
      card("Window", spans, meaning, windowChart(cycles, pool, SPANS.get(span))),
      card("Head of the queue", pool.paused && badge("paused"), head(pool, queue, why)),
    ),
    guards,
    row(
      card("Queue", link("queue", inPool, "More"), queueTable(queue, pool)),
      card(
        "Usage against share",
        link("users", inPool, `All ${counted(usage.length, "user")}`),
        usageTable(usage, ROWS),
      ),
    ),
    card(
      "Hosts",
      link("hosts", inPool, `All ${counted(pool.hosts, "host")}`),
      hostPictures(hosts.hosts),
    ),
  ];
}

function tiles(pool, busyHosts) {
  const tile = (title, figure, ...below) =>
    html(
      "div",
      { class: "card tile", "aria-label": title, "data-key": title },
      html("span", { class: "muted" }, title),
      html("strong", {}, figure),
      below,
    );
  const note = (text) => html("small", {}, text);
  const aside = pool.parked + pool.backing_off;
  const fill = (name) => {
    const fraction = pool.used[name] / (pool.size[name] || 1);
    return tile(
      TITLES[name],
      percent(fraction),
      meter(fraction),
      note(`of ${amount(name, pool.size[name])}`),
    );
  };
  return html(
    "div",
    { class: "tiles" },
    tile(
      "Running",
      number(pool.running + pool.backfilled),
      note(`on ${number(busyHosts)} of ${counted(pool.hosts, "host")}`),
    ),
    tile("Backfilled", number(pool.backfilled), note("of those, out of turn")),
    tile(
      "Queued",
      number(pool.queued),
      note(aside ? `and ${number(aside)} set aside` : "for a host"),
    ),
    pool.over_quota > 0 && tile("Over quota", number(pool.over_quota), note("not in the queue")),
    pool.capped > 0 && tile("Capped", number(pool.capped), note("by their own groups")),
    tile("Window size", number(pool.window), note(`of ${number(pool.window_max)}`)),
    mainResources(pool.size).map(fill),
  );
}

function head(pool, queue, why) {
  if (!pool.head) return empty("No job is waiting for a host.");
  const job = queue.find(({ id }) => id === pool.head);
  return [
    html("p", { class: "lead" }, `Waits for ${pool.head_waits_for}.`),
    bullets(ruledOut(why)),
    facts({
      Job: jobLink(job ?? { id: pool.head }),
      Owner: job && userLink(job.user),
      "Head for": duration(pool.head_wait),
      Starts: estimateText(why.estimate),
      "On offer": pool.offers_held ? amounts(pool.offered) : "nothing",
      Policy: pool.policy,
    }),
  ];
}
