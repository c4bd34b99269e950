"use strict";

const tip = document.getElementById("tip");
const runBegan = document.body.dataset.origin;

/** Children that are strings go in as text, so no name in a trace can become markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** `2 d 03:04:05`, with a fraction of a second if there is one. */
function clock(seconds) {
  const millis = Math.round(seconds * 1000);
  const days = Math.floor(millis / 864e5);
  const time = new Date(millis % 864e5).toISOString().slice(11, 23).replace(/\.000$|0+$/, "");
  return days ? `${days} d ${time}` : time;
}

/** A time of the run: its date if the log has dates, or else how long after the start. */
function moment(seconds) {
  if (runBegan === undefined) return clock(seconds);
  return new Date(1000 * (+runBegan + seconds)).toISOString().slice(0, 19).replace("T", " ");
}

/** Beside a point of the window, and inside the page's width. */
function showTip(x, y, ...lines) {
  tip.replaceChildren(...lines);
  tip.hidden = false;
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const left = x + 14 > room ? x - 14 - tip.offsetWidth : x + 14;
  tip.style.left = `${Math.max(8, left) + scrollX}px`;
  tip.style.top = `${y + 14 + scrollY}px`;
}

function hideTip() {
  tip.hidden = true;
}

/** How far across a box the pointer is, from 0 to 1. */
function across(box, event) {
  const { left, width } = box.getBoundingClientRect();
  return Math.min(1, Math.max(0, (event.clientX - left) / width));
}
