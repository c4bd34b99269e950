
/** Shows the values of the step under the pointer, or of the one that the keys have moved to. */
function explainChart(area) {
  const { span, unit, series } = JSON.parse(area.dataset.values);
  const steps = series[0].mean.length;
  const cursor = element("div", "cursor");
  let current = 0;

  function stretch(step, whole) {
    const length = whole / steps;
    const edge = (at) => moment(length < 2 ? at * length : Math.round(at * length));
    return `${edge(step)} to ${edge(step + 1)}`;
  }

  function describe(one, time) {
    const bin = Math.floor((time / one.span) * steps);
    const amount = (value) => `${value.toLocaleString("en")}${unit}`;
    let text = "none";
    if (one.mean[bin] != null) {
      text = amount(one.mean[bin]);
      if (one.high) text = `mean ${text}, at most ${amount(one.high[bin])}`;
    }
    if (one.span !== span && one.mean[bin] != null) text += ` (${stretch(bin, one.span)})`;
    return element("div", "", element("i", `key c${one.colour}`), `${one.name}: ${text}`);
  }

  function show(step, y) {
    current = Math.min(steps - 1, Math.max(0, step));
    const { left, bottom, width } = area.getBoundingClientRect();
    cursor.style.cssText = `left:${(100 * current) / steps}%;width:${100 / steps}%`;
    area.append(cursor);
    showTip(
      left + (width * (current + 0.5)) / steps,
      y ?? bottom,
      element("b", "", stretch(current, span)),
      ...series.map((one) => describe(one, ((current + 0.5) * span) / steps)),
    );
  }

  function hide() {
    cursor.remove();
    hideTip();
  }

  const point = (event) => show(Math.floor(across(area, event) * steps), event.clientY);
  area.addEventListener("pointermove", point);
  area.addEventListener("click", point);
  area.addEventListener("pointerleave", hide);
  area.addEventListener("blur", hide);
  area.addEventListener("focus", () => show(Math.floor((series[0].peakAt / span) * steps)));
  area.addEventListener("keydown", (event) => {
    const stride = event.shiftKey ? 10 : 1;
    const moves = { ArrowLeft: current - stride, ArrowRight: current + stride, Home: 0, End: steps };
    if (event.key === "Escape") hide();
    if (!(event.key in moves)) return;
    event.preventDefault();
    show(moves[event.key]);
  });
}
