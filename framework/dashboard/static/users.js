// Each user's usage against their share.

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
  const everyone = await get("/v1/usage", { pool: place.pool.name });
  const usage = everyone.filter(({ user }) => user.toLowerCase().includes(search));
  const details = {
    Using: ({ used }) => amounts(used),
    Share: ({ share }) => limits(share),
    Quota: ({ quota }) => limits(quota) || muted("none"),
  };
  const range = usage.length > ROWS ? `the top ${ROWS} of ` : "";
  return [
    filters(textField(place, "search", "User"), range, counted(usage.length, "user")),
    card("Usage against share", null, usageTable(usage, ROWS, details)),
  ];
}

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
    table(top, ({ user }) => user, columns, "No user has jobs here."),
    top.length > 0 &&
      legend("A bar is the resource that the user takes most of. The mark is their share."),
  ];
}

const limits = (limit) =>
  Object.entries(limit)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => (name === "count" ? counted(value, "task") : amount(name, value)))
    .join(", ");
