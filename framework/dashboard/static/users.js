// Each team's and each user's usage against their share.

import { html } from "./dom.js";
import { amount, amounts, counted, number, percent } from "./format.js";
import { get } from "./server.js";
import {
  card,
  colourOf,
  filters,
  legend,
  meter,
  muted,
  table,
  textField,
  userLink,
} from "./widgets.js";

const ROWS = 200;

export async function usersPage(place) {
  const search = place.parameters.search?.toLowerCase() ?? "";
  const inPool = { pool: place.pool.name };
  const [everyone, teams] = await Promise.all([get("/v1/usage", inPool), get("/v1/teams", inPool)]);
  const usage = everyone.filter(({ user, team }) =>
    [user, team].some((name) => name.toLowerCase().includes(search)),
  );
  const details = {
    ...(teams.length && { Team: ({ team }) => team }),
    Using: ({ used }) => amounts(used),
    Share: ({ share }) => limits(share),
    Quota: ({ quota }) => limits(quota) || muted("none"),
  };
  const range = usage.length > ROWS ? `the top ${ROWS} of ` : "";
  return [
    teams.length > 0 && card("Teams", null, teamTree(teams)),
    filters(textField(place, "search", "User"), range, counted(usage.length, "user")),
    card("Usage against share", null, usageTable(usage, ROWS, details)),
  ];
}

/** Each team comes after its parent. */
function teamTree(teams) {
  const depths = new Map([["", -1]]);
  for (const { team, parent } of teams) depths.set(team, depths.get(parent) + 1);
  const scaledDown = ({ guarantee, promised }) =>
    Object.keys(promised).some((name) => guarantee[name] < promised[name]);
  const columns = {
    Team: ({ team }) => html("span", { style: `margin-left: ${depths.get(team)}em` }, team),
    Weight: ({ weight }) => number(weight),
    Guarantee: (team) => [
      present(team.guarantee),
      scaledDown(team) && muted(", scaled down from ", present(team.promised)),
    ],
    Using: ({ used }) => present(used),
    Borrowed: ({ borrowed }) => present(borrowed),
    Remembered: ({ remembered }) => present(remembered),
    "Of share": ({ dru }) => percent(dru),
    Tasks: ({ tasks }) => number(tasks),
    Waiting: ({ waiting }) => number(waiting),
    Quota: ({ quota }) => limits(quota) || muted("none"),
  };
  return [
    table(teams, ({ team }) => team, columns),
    legend("A team counts the teams in it. Remembered use is a mean with a half-life of a day."),
  ];
}

const present = (resources) =>
  limits(Object.fromEntries(Object.entries(resources).filter(([, value]) => value))) ||
  muted("none");

/** Those furthest beyond their share come first. */
export function usageTable(usage, rows, details = {}) {
  const top = usage
    .toSorted((a, b) => b.dru - a.dru || a.user.localeCompare(b.user))
    .slice(0, rows);
  const scale = Math.max(1.25, top[0]?.dru ?? 0);
  const columns = {
    User: ({ user }) => userLink(user),
    Usage: ({ user, dru }) => meter(dru / scale, { style: colourOf(user), mark: 1 / scale }),
    "Of share": ({ dru }) => percent(dru),
    Tasks: ({ tasks }) => number(tasks),
    Waiting: ({ waiting }) => number(waiting),
    ...details,
  };
  return [
    table(top, ({ user, team }) => `${user} ${team}`, columns, "No user has jobs here."),
    top.length > 0 &&
      legend("A bar is the resource that the user takes most of. The mark is their share."),
  ];
}

const limits = (limit) =>
  Object.entries(limit)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => (name === "count" ? counted(value, "task") : amount(name, value)))
    .join(", ");
