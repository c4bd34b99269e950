// A pool's queue in rank order, and the room that is guarded for the jobs at its front.

import { counted, duration, expectedIn, moment, number } from "./format.js";
import { BASICS, stateBadges } from "./jobs.js";
import { get, now } from "./server.js";
import { badge, card, hostLink, jobLink, link, muted, table, userLink } from "./widgets.js";

const ROWS = 200;

export async function queuePage({ pool }) {
  const [queue, guards] = await Promise.all([
    get("/v1/queue", { pool: pool.name, limit: ROWS }),
    guardsCard(pool),
  ]);
  const aside = pool.parked + pool.backing_off;
  const all = pool.queued + pool.backfilled;
  const cut = queue.length === ROWS && all > ROWS;
  const summary = muted(
    cut ? `The first ${ROWS} of ${counted(all, "job")}` : counted(queue.length, "job"),
    aside > 0 && [", and ", link("jobs", { state: "waiting" }, `${number(aside)} set aside`)],
  );
  const submitted = { Submitted: ({ submitted_at }) => `${duration(now() - submitted_at)} ago` };
  return [guards, card("Queue", summary, queueTable(queue, pool, submitted))];
}

export function queueTable(queue, pool, details = {}) {
  const starts = ({ estimate }) =>
    estimate &&
    (estimate.start === null
      ? muted("not known")
      : [expectedIn(estimate.start - now()), estimate.guess && muted(" (a guess)")]);
  const status = (job) =>
    job.backfilled
      ? [stateBadges(job), " ", hostLink(job.host, job.pool)]
      : job.id === pool.head && badge("head");
  const columns = {
    "#": (_, index) => muted(index + 1),
    ...BASICS,
    ...details,
    Starts: starts,
    Status: status,
  };
  return [
    table(queue, ({ id }) => id, columns, "The queue is empty."),
    pool.over_quota > 0 &&
      muted(
        "Quotas keep ",
        link("users", { pool: pool.name }, counted(pool.over_quota, "job")),
        " out of the queue.",
      ),
    pool.capped > 0 && muted(`Groups' own caps hold back ${counted(pool.capped, "job")}.`),
  ];
}

export function estimateText(estimate) {
  if (!estimate) return null;
  const { start, reason, guess } = estimate;
  if (start === null) return `not known: ${reason}`;
  return `${expectedIn(start - now())}, at ${toTheMinute(start)}${guess ? " (a guess)" : ""}`;
}

export const guardEnd = ({ start }) =>
  start === null ? "until it fits" : `until about ${toTheMinute(start)}`;

/** With the date, unless it is today's. */
function toTheMinute(time) {
  const [day, timeOfDay] = moment(time).split(" ");
  return `${moment(now()).startsWith(day) ? "" : `${day} `}${timeOfDay.slice(0, 5)}`;
}

/** Nothing, if nothing is guarded. */
export async function guardsCard(pool) {
  const guards = pool.guards.length ? await get("/ui/guards", { pool: pool.name }) : [];
  const where = ({ hosts, host_count }) => [
    hosts.map((name, index) => [index > 0 && ", ", hostLink(name, pool.name)]),
    host_count > hosts.length && [
      " and ",
      link("hosts", { pool: pool.name, search: "guarded" }, `${host_count - hosts.length} more`),
    ],
  ];
  const columns = {
    Job: ({ job }) => jobLink(job),
    User: ({ job }) => userLink(job.user),
    Guards: where,
    When: guardEnd,
  };
  const keyOf = ({ job }) => job.id;
  return guards.length > 0 && card("Guarded room", null, table(guards, keyOf, columns));
}
