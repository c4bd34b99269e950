
const LANE = 1000;
const HOSTS_A_PAGE = 12;
/** In a lane's units. Anything smaller would make a busy host look idle. */
const LEAST_HEIGHT = 30;
const LEAST_WIDTH = 0.8;
const TICK_STEPS = [0.1, 1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200, 86400];

function startTimeline(card, { timeline, words }, lookUp) {
  const { span, start, end, lanes } = timeline;
  const frame = card.querySelector(".lanes");
  const pages = card.querySelector(".pages");
  const hosts = [...new Set(lanes.map(({ host }) => host))];
  const selection = element("div", "cursor");
  const taskOf = new WeakMap();
  let [from, to] = [start, end];
  let draggedFrom = null;
  let [page, shown] = [0, []];

  function box(kind, since, until, low, high) {
    const [left, right] = [Math.max(since, from), Math.min(until, to)];
    if (left > right) return null;
    const rect = document.createElementNS("http://www.w3.org/2000/svg", "rect");
    const width = Math.max(LEAST_WIDTH, (LANE * (right - left)) / (to - from));
    const height = Math.max(high - low, low ? 0 : LEAST_HEIGHT);
    const x = (LANE * (left - from)) / (to - from);
    const thin = width < 3 || height < LEAST_HEIGHT;
    const attributes = { class: thin ? `${kind} thin` : kind, x, width, y: LANE - low - height, height };
    for (const [name, value] of Object.entries(attributes)) rect.setAttribute(name, value);
    return rect;
  }

  /** A lane's load, wherever its tasks are not drawn. */
  function* loadBoxes({ load, tasks }) {
    const gaps = tasks ? [[0, start], [end, span]] : [[0, span]];
    for (const [bin, percent] of load.entries()) {
      for (const [gapFrom, gapTo] of percent ? gaps : []) {
        const since = Math.max(gapFrom, (bin * span) / load.length);
        const until = Math.min(gapTo, ((bin + 1) * span) / load.length);
        if (since < until) yield box("load", since, until, 0, 10 * percent);
      }
    }
  }

  function* taskBoxes({ tasks }) {
    for (const task of tasks ?? []) {
      const [, , kind, since, until, ...edges] = task;
      for (let at = 0; at < edges.length; at += 2) {
        const rect = box(words[kind], since, until, edges[at], edges[at + 1]);
        if (rect) taskOf.set(rect, task);
        yield rect;
      }
    }
  }

  function* ticks() {
    const least = (to - from) / 6;
    const step = TICK_STEPS.find((one) => one >= least) ?? 86400 * Math.ceil(least / 86400);
    const offset = +(runBegan ?? 0);
    for (let time = Math.ceil((from + offset) / step) * step - offset; time <= to; time += step) {
      const label = element("span", "", moment(time).replace(/ 00:00:00$/, "").replace(/^\d+-.* /, ""));
      label.style.left = `${(100 * (time - from)) / (to - from)}%`;
      if (time < to - least / 3) yield label;
    }
  }

  function view(middle, length) {
    length = Math.min(span, Math.max(1, length));
    from = Math.min(span - length, Math.max(0, middle - length / 2));
    to = from + length;
    for (const [lane, picture] of shown) {
      picture.replaceChildren(...[...loadBoxes(lane), ...taskBoxes(lane)].filter(Boolean));
    }
    frame.querySelector(".x-axis").replaceChildren(...ticks());
  }

  function laneParts(lane) {
    const picture = document.createElementNS("http://www.w3.org/2000/svg", "svg");
    const shape = { viewBox: `0 0 ${LANE} ${LANE}`, preserveAspectRatio: "none" };
    const attributes = { ...shape, role: "img", "aria-label": `Tasks on ${lane.host}` };
    for (const [name, value] of Object.entries(attributes)) picture.setAttribute(name, value);
    let about = ` · ${lane.resource}${lane.isFurther ? ", of its other tasks" : ""}`;
    if (!lane.tasks) about += " · too many tasks to draw, so only its load";
    return [lane, picture, element("h3", "", lane.host, element("small", "", about))];
  }

  function turnTo(wanted) {
    const part = pages.querySelector("input").value.trim().toLowerCase();
    const matches = hosts.filter((host) => host.toLowerCase().includes(part));
    const first = (page = wanted) * HOSTS_A_PAGE;
    const names = matches.slice(first, first + HOSTS_A_PAGE);
    const [previous, next] = pages.querySelectorAll("button");
    [previous.disabled, next.disabled] = [!page, first + names.length === matches.length];
    pages.querySelector("small").textContent = names.length
      ? `Hosts ${first + 1} to ${first + names.length} of ${matches.length}, the most eventful first`
      : "No host matches";
    shown = lanes.filter(({ host }) => names.includes(host)).map(laneParts);
    const parts = shown.flatMap(([, picture, heading]) => [heading, picture]);
    frame.style.setProperty("--lanes", shown.length);
    frame.querySelector(".hosts").replaceChildren(...parts);
    view((from + to) / 2, to - from);
  }

  pages.hidden = hosts.length <= HOSTS_A_PAGE;
  pages.addEventListener("input", () => turnTo(0));
  pages.addEventListener("click", ({ target }) => {
    if (target.dataset.turn) turnTo(page + +target.dataset.turn);
  });
  card.querySelector(".controls").addEventListener("click", ({ target }) => {
    const { zoom = 1, move = 0 } = target.dataset;
    view((from + to) / 2 + move * (to - from), zoom * (to - from));
  });
  frame.addEventListener("pointerdown", (event) => (draggedFrom = across(frame, event)));
  frame.addEventListener("pointermove", (event) => {
    const task = taskOf.get(event.target);
    if (draggedFrom !== null) {
      const [left, right] = [draggedFrom, across(frame, event)].sort((a, b) => a - b);
      selection.style.cssText = `left:${100 * left}%;width:${100 * (right - left)}%`;
      frame.append(selection);
    }
    if (!task) return hideTip();
    const [job, user, kind, since, until] = task;
    showTip(
      event.clientX,
      event.clientY,
      element("b", "", words[job]),
      element("div", "", `${words[user]}, ${words[kind].replace("-", " ")}`),
      element("div", "", `${moment(since)} to ${moment(until)}`),
    );
  });
  frame.addEventListener("pointerup", (event) => {
    const [began, ended] = [draggedFrom ?? across(frame, event), across(frame, event)];
    const task = taskOf.get(event.target);
    letGo();
    if (Math.abs(ended - began) > 0.01) {
      view(from + ((began + ended) / 2) * (to - from), Math.abs(ended - began) * (to - from));
    } else if (task) {
      lookUp(words[task[0]]);
    }
  });
  frame.addEventListener("pointerleave", letGo);

  function letGo() {
    draggedFrom = null;
    selection.remove();
    hideTip();
  }

  turnTo(0);
}
