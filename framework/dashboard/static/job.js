// One job: why it is where it is, its attempts and its logs.

import { html } from "./dom.js";
import { amounts, clock, counted, duration, moment, sentence, size } from "./format.js";
import { stateBadges } from "./jobs.js";
import { Refusal, get, now, request } from "./server.js";
import {
  badge,
  bullets,
  card,
  empty,
  facts,
  hostLink,
  jobLink,
  link,
  muted,
  row,
  table,
  tabs,
  userLink,
} from "./widgets.js";

const TAIL_BYTES = 65536;
const STREAMS = ["stdout", "stderr"];
// Colours and cursor moves, which mean nothing outside a terminal.
const ESCAPES = /\x1b\[[0-9;?]*[A-Za-z]/g;

const pathOf = (id) => `/v1/jobs/${encodeURIComponent(id)}`;

export async function jobPage(place) {
  const { id = "", stream = STREAMS[0], attempt } = place.parameters;
  const job = await find(id);
  const [why, log] = await Promise.all([whyOf(job.id), tail(job, stream, attempt)]);
  const streams = tabs(
    place,
    "stream",
    STREAMS.map((name) => [name, name]),
    stream,
  );
  return [
    html("div", { class: "title" }, html("h1", {}, job.name || job.id), stateBadges(job)),
    row(card("Why", null, explanation(why)), card("Request", null, details(job))),
    card("Attempts", null, attempts(job)),
    card(attempt ? `Log of attempt ${attempt}` : "Log", streams, log),
  ];
}

/** By its id, or by a prefix that only it has. */
async function find(prefix) {
  const ids = await get("/v1/ids", { prefix });
  if (ids.length > 1 && !ids.includes(prefix)) {
    throw new Refusal(`several jobs' ids start with ${prefix}`);
  }
  return get(pathOf(ids.length === 1 ? ids[0] : prefix));
}

async function tail(job, stream, attempt) {
  if (!job.attempts.length) return empty("There is no log before the job starts.");
  try {
    const path = `${pathOf(job.id)}/files/${encodeURIComponent(stream)}`;
    const response = await request(path, { attempt, offset: -TAIL_BYTES });
    const text = (await response.text()).replace(ESCAPES, "");
    const cut = response.headers.get("x-file-size") > TAIL_BYTES;
    return [
      text ? html("pre", { class: "log" }, html("span", {}, text)) : empty(`Nothing on ${stream}.`),
      cut &&
        muted(
          "This is the end of it. For the rest, run ",
          html("code", {}, `offerpack logs ${job.id}`),
        ),
    ];
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return empty(sentence(error.message));
  }
}

export const whyOf = (id) => get(`${pathOf(id)}/why`);

export const ruledOut = (why) =>
  why.ruled_out.map(({ hosts, reason }) => `${counted(hosts, "host")}: ${reason}`);

function explanation(why) {
  return [
    html("p", { class: "lead" }, why.summary),
    bullets([...why.details, ...ruledOut(why)]),
    html(
      "dl",
      {},
      why.story.map(({ time, text }) => [html("dt", {}, clock(time)), html("dd", {}, text)]),
    ),
  ];
}

function details(job) {
  const lines = (items) => items.map((item) => html("div", {}, item));
  const pairs = (values) => lines(Object.entries(values ?? {}).map((pair) => pair.join("=")));
  const rule = ({ attribute, operator, values, soft }) =>
    `${attribute} ${operator} ${values.join(",")}${soft ? " (preferred)" : ""}`;
  return facts({
    Id: html("code", {}, job.id),
    Owner: userLink(job.user),
    Command: job.command && html("pre", {}, job.command),
    Needs: amounts(job),
    Disk: job.disk && size(job.disk),
    Ports: job.ports,
    Resources: pairs(job.resources),
    Pool: job.pool,
    Priority: String(job.priority),
    Limit: job.max_runtime && duration(job.max_runtime),
    Constraints: lines([
      ...job.constraints.map(rule),
      ...(job.exclusive ? ["a host of its own"] : []),
    ]),
    Group: job.group && `${job.group.name || job.group.id} (${job.group.rule})`,
    After: lines(job.after.map((id) => jobLink({ id }))),
    Image: job.image,
    Labels: pairs(job.labels),
    Submitted: moment(job.submitted_at),
    Ended: moment(job.ended_at),
  });
}

function attempts(job) {
  const backfill = ({ backfilled, upgraded_at }) =>
    backfilled && [badge("backfilled"), upgraded_at && muted(` upgraded at ${clock(upgraded_at)}`)];
  const ending = ({ reason, stop }) =>
    html(
      "div",
      { class: "prose" },
      stop?.for_job && ["For job ", jobLink({ id: stop.for_job }), ": "],
      stop?.reason ?? reason,
    );
  return table(
    job.attempts,
    {
      Log: (_, index) => link("job", { id: job.id, attempt: index + 1 }, `Attempt ${index + 1}`),
      Host: ({ host }) => hostLink(host, job.pool),
      State: ({ state }) => badge(state),
      Launched: ({ launched_at }) => moment(launched_at),
      "Ran for": ({ started_at, ended_at }) =>
        started_at && duration((ended_at ?? now()) - started_at),
      Backfill: backfill,
      Exit: ({ exit_code }) => exit_code,
      Reason: ending,
    },
    "It has not started yet.",
  );
}
