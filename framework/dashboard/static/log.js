// The end of a task's log. A host may be slow to give it, so no page waits for it.

import { html } from "./dom.js";
import { sentence } from "./format.js";
import { Refusal, request } from "./server.js";
import { card, empty, muted, tabs } from "./widgets.js";

const TAIL_BYTES = 65536;
const SLACK_PIXELS = 4;
const STREAMS = ["stdout", "stderr"];
// Colours and cursor moves, which mean nothing outside a terminal.
const ESCAPES = /\x1b\[[0-9;?]*[A-Za-z]/g;

/** The one log that is followed: which it is, how to stop reading it, and what it has answered. */
let followed = {};

/** Shows what has come so far, and asks for it anew. */
export function logCard(place) {
  const { job, parameters } = place;
  const member = Number(parameters.member ?? (parameters.attempt ? 0 : job.failed_member));
  const number = Number(parameters.attempt ?? job.attempts.at(-1)?.number);
  const task = job.attempts.find((each) => each.number === number && each.member === member);
  const parts = [parameters.attempt && `attempt ${number}`, job.gang > 1 && `member ${member}`];
  const which = parts.filter(Boolean).join(", ");
  const title = which && task ? `Log of ${which}` : "Log";
  if (!task) {
    const why = job.attempts.length
      ? "It has no such attempt."
      : "There is no log before it starts.";
    return card(title, null, empty(why));
  }
  const likeliest = task.state === "failed" ? ["stderr", "stdout"] : ["stdout"];
  const answer = follow(job, task, parameters.stream ? [parameters.stream] : likeliest);
  const choices = STREAMS.map((name) => [name, name]);
  const streams = tabs(place, "stream", choices, answer?.stream ?? parameters.stream);
  return card(title, streams, answer ? content(job, task, answer) : empty("Reading the log…"));
}

function content(job, task, { stream, text, cut, fault }) {
  if (fault) return empty(fault);
  const member = job.gang > 1 ? ` --member ${task.member}` : "";
  return [
    text
      ? html("pre", { class: "log", tabindex: 0, "data-key": followed.key }, html("span", {}, text))
      : empty(`Nothing on ${stream}.`),
    text && isScrolledBack() && muted("Held while you read. Scroll to the end to follow it again."),
    cut &&
      muted(
        "This is the end of it. For the rest, run ",
        html("code", {}, `offerpack logs ${job.id}${member}`),
      ),
  ];
}

function follow(job, task, streams) {
  const key = `${task.task_id} ${streams}`;
  if (followed.key !== key) {
    followed.reading?.abort();
    followed = { key };
  }
  const log = followed;
  if (!log.reading) {
    log.reading = new AbortController();
    firstWithText(job, task, streams, log.reading.signal).then((answer) => {
      const first = !log.answer;
      Object.assign(log, { answer, reading: null });
      if (first && log === followed) dispatchEvent(new Event("outdated"));
    });
  }
  // New text would push the reader's lines along, or out of the part that is kept.
  if (!isScrolledBack()) log.shown = log.answer;
  return log.shown;
}

/** The log's box is laid out from its end, where `scrollTop` is 0. */
function isScrolledBack() {
  const box = document.querySelector("pre.log");
  return box?.dataset.key === followed.key && box.scrollTop < -SLACK_PIXELS;
}

/** A progress bar draws its line again after each `\r`, and only the last drawing stays. */
const asOnATerminal = (text) =>
  text
    .replace(ESCAPES, "")
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "")
    .join("\n");

/** The first of the streams that has anything on it, or else the last. */
async function firstWithText(job, { number, member }, [stream, ...others], signal) {
  try {
    const path = `/v1/jobs/${encodeURIComponent(job.id)}/files/${encodeURIComponent(stream)}`;
    const query = { attempt: number, member, offset: -TAIL_BYTES };
    const response = await request(path, query, signal);
    const text = asOnATerminal(await response.text());
    if (!text && others.length) return firstWithText(job, { number, member }, others, signal);
    return { stream, text, cut: response.headers.get("x-file-size") > TAIL_BYTES };
  } catch (error) {
    const cause = error instanceof Refusal ? error.message : "the log did not come; trying again";
    return { stream, fault: `${sentence(cause)}.` };
  }
}
