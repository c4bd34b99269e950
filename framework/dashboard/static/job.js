// One job: why it is where it is, its attempts and its logs.

import { jobActions } from "./actions.js";
import { html } from "./dom.js";
import { amounts, clock, counted, duration, moment, needs, number, size } from "./format.js";
import { stateBadges } from "./jobs.js";
import { logCard } from "./log.js";
import { estimateText } from "./queue.js";
import { Refusal, get, now } from "./server.js";
import {
  badge,
  bullets,
  card,
  facts,
  groupLink,
  hostLink,
  jobLink,
  jobName,
  link,
  muted,
  row,
  table,
  userLink,
} from "./widgets.js";

const ROWS = 200;
const GROUP = "group:";

const pathOf = (id) => `/v1/jobs/${encodeURIComponent(id)}`;

export async function jobPage(place) {
  const { job, identity } = place;
  const why = await whyOf(job.id);
  const mine = identity.operator || identity.user === job.user;
  return [
    html(
      "div",
      { class: "title" },
      html("h1", {}, jobName(job)),
      stateBadges(job),
      mine && jobActions(job),
    ),
    row(card("Why", null, explanation(why)), card("Request", null, details(job))),
    card("Attempts", null, attempts(job)),
    logCard(place),
  ];
}

/** By its id, by a prefix that only it has, or as NAMESPACE/POD. */
export async function findJob(prefix) {
  if (/^[a-z0-9][-a-z0-9]*\/[a-z0-9][-.a-z0-9]*$/.test(prefix)) return get(`/v1/pods/${prefix}`);
  const ids = await get("/v1/ids", { prefix });
  if (ids.length > 1 && !ids.includes(prefix)) {
    throw new Refusal(`several jobs' ids start with ${prefix}`);
  }
  return get(pathOf(ids.length === 1 ? ids[0] : prefix));
}

export const whyOf = (id) => get(`${pathOf(id)}/why`);

export const ruledOut = (why) =>
  why.ruled_out.map(({ hosts, reason }) => `${counted(hosts, "host")}: ${reason}`);

function explanation(why) {
  return [
    html("p", { class: "lead" }, why.summary),
    facts({ Starts: estimateText(why.estimate) }),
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
  const prerequisite = (id) =>
    id.startsWith(GROUP) ? ["Group ", groupLink(id.slice(GROUP.length), job.user)] : jobLink({ id });
  const sized = ({ name, resources }) => `${name}: ${amounts({ cpus: 0, mem: 0, ...resources })}`;
  return facts({
    Id: html("code", {}, job.id),
    Owner: userLink(job.user),
    Team: job.team && `${job.team}${job.borrow ? "" : ", only within its guarantee"}`,
    Command: job.command && html("pre", {}, job.command),
    Needs: needs(job),
    Pods: lines(job.pods.slice(0, ROWS).map(sized)),
    Gang: job.gang > 1 && gangRules(job),
    Disk: job.disk && size(job.disk),
    Ports: job.ports,
    Resources: pairs(job.resources),
    Pool: job.pool,
    Priority: String(job.priority),
    Limit: job.max_runtime && duration(job.max_runtime),
    Expected: job.expected_runtime && duration(job.expected_runtime),
    "Start by": moment(job.start_by),
    Constraints: lines([
      ...job.constraints.map(rule),
      ...(job.exclusive ? ["a host of its own"] : []),
    ]),
    Group: job.group && [groupLink(job.group.id, job.user), ` ${groupRules(job.group)}`],
    After: lines(job.after_as_given.map(prerequisite)),
    "After the end of": lines(job.after_any_as_given.map(prerequisite)),
    Image: job.image,
    Labels: pairs(job.labels),
    Submitted: moment(job.submitted_at),
    Ended: moment(job.ended_at),
  });
}

function gangRules({ gang, gang_unique, gang_same, gang_soft }) {
  const rules = [gang_unique && "one to a host", gang_same && `on one ${gang_same}`].filter(
    Boolean,
  );
  const preferred = gang_soft && rules.length ? " (preferred)" : "";
  return [counted(gang, "member"), ...rules].join(", ") + preferred;
}

export function groupRules({ name, rule, attribute, max_running }) {
  const placing = rule !== "any" && `${rule} ${attribute}`;
  const cap = max_running && `at most ${number(max_running)} at once`;
  return [name, placing, cap].filter(Boolean).join(", ");
}

function attempts(job) {
  const { id, gang, pool, failed_member } = job;
  const latest = job.attempts.at(-1)?.number;
  const failedFirst = ({ number, member }) => number === latest && member === failed_member;
  const listed = (attempt, index) =>
    job.attempts.length <= ROWS ||
    failedFirst(attempt) ||
    (gang > 1
      ? attempt.number === latest && attempt.member < ROWS
      : index >= job.attempts.length - ROWS);
  const shown = job.attempts.filter(listed);
  const backfill = ({ backfilled, upgraded_at }) =>
    backfilled && [badge("backfilled"), upgraded_at && muted(` upgraded at ${clock(upgraded_at)}`)];
  const ending = ({ reason, stop }) => [
    stop?.for_job && ["For job ", jobLink({ id: stop.for_job }), ": "],
    stop?.reason ?? (reason || null),
  ];
  const deviceNames = ({ devices }) => devices.map((index) => `gpu${index}`).join(", ");
  const columns = {
    Log: ({ number, member }) =>
      gang > 1
        ? link("job", { id, attempt: number, member: `${member}` }, `Attempt ${number}, #${member}`)
        : link("job", { id, attempt: number }, `Attempt ${number}`),
    Host: ({ host }) => hostLink(host, pool),
    ...(shown.some(({ devices }) => devices.length) && { Devices: deviceNames }),
    State: (attempt) => [
      badge(attempt.state),
      failedFirst(attempt) && [" ", badge("failed", "first to fail")],
    ],
    Launched: ({ launched_at }) => moment(launched_at),
    "Ran for": ({ started_at, ended_at }) =>
      started_at && duration((ended_at ?? now()) - started_at),
    ...(shown.some(({ backfilled }) => backfilled) && { Backfill: backfill }),
    Exit: ({ exit_code }) => exit_code,
    Reason: ending,
  };
  return [
    table(shown, ({ task_id }) => task_id, columns, "It has not started yet."),
    shown.length < job.attempts.length &&
      muted(
        `These are ${shown.length} of its ${counted(job.attempts.length, "task")}. For all, run `,
        html("code", {}, `offerpack show ${id}`),
      ),
  ];
}
