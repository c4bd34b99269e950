// Lists of jobs: the queue in rank order, and all jobs, newest first.

import { html } from "./dom.js";
import { amounts, counted, duration, moment, number } from "./format.js";
import { get, now } from "./server.js";
import {
  badge,
  card,
  filters,
  hostLink,
  jobLink,
  link,
  muted,
  table,
  textField,
  userLink,
} from "./widgets.js";

const QUEUE_ROWS = 200;
const STATES = ["waiting", "running", "succeeded", "failed", "killed"];
const BASICS = { Job: jobLink, User: ({ user }) => userLink(user), Needs: amounts };

const onHost = ({ host, pool }) => host && [" ", hostLink(host, pool)];

export const stateBadges = (job) => [
  badge(job.state),
  job.backfilled && [" ", badge("backfilled")],
];

export async function queuePage({ pool }) {
  const queue = await get("/v1/queue", { pool: pool.name, limit: QUEUE_ROWS });
  const aside = pool.parked + pool.backing_off;
  const all = pool.queued + pool.backfilled;
  const cut = queue.length === QUEUE_ROWS && all > QUEUE_ROWS;
  const summary = muted(
    cut ? `The first ${QUEUE_ROWS} of ${counted(all, "job")}` : counted(queue.length, "job"),
    aside > 0 && [", and ", link("jobs", { state: "waiting" }, `${number(aside)} set aside`)],
  );
  return [card("Queue", summary, queueTable(queue, pool))];
}

export const queueTable = (queue, pool) =>
  table(
    queue,
    {
      "#": (_, index) => muted(index + 1),
      ...BASICS,
      Submitted: ({ submitted_at }) => `${duration(now() - submitted_at)} ago`,
      Status: (job) =>
        job.backfilled ? [badge("backfilled"), onHost(job)] : job.id === pool.head && badge("head"),
    },
    "The queue is empty.",
  );

export async function jobsPage(place) {
  const { user, name, state, cursor } = place.parameters;
  const { jobs, next } = await get("/v1/jobs", { user, name, state, cursor });
  const states = html(
    "select",
    { name: "state", "aria-label": "State" },
    html("option", { value: "" }, "Any state"),
    STATES.map((choice) => html("option", { selected: choice === state && "" }, choice)),
  );
  const paging = html(
    "nav",
    { "aria-label": "paging" },
    cursor && link("jobs", { user, name, state }, "Newest"),
    next && link("jobs", { user, name, state, cursor: next }, "Older"),
  );
  return [
    filters([
      textField(place, "user", "User"),
      textField(place, "name", "Name, as in train-*"),
      states,
    ]),
    card(
      "Jobs",
      paging,
      table(
        jobs,
        {
          ...BASICS,
          Pool: ({ pool }) => pool,
          Submitted: ({ submitted_at }) => moment(submitted_at),
          State: stateBadges,
          Host: onHost,
        },
        "No jobs match.",
      ),
    ),
  ];
}
