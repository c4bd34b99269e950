
document.querySelectorAll(".area").forEach(explainChart);

document.querySelectorAll('.run > script[type="text/plain"]').forEach(async (source) => {
  const packed = Uint8Array.from(atob(source.textContent), (letter) => letter.charCodeAt(0));
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const [run, data] = [source.parentElement, await new Response(unpacked).json()];
  const lookUp = startLookup(run.querySelector(".lookup"), data);
  startTimeline(run.querySelector(".timeline"), data, lookUp);
});

// One run is open at a time, and closing a long one above would carry the reader past the next.
const runs = [...document.querySelectorAll("details")];
for (const run of runs) {
  run.querySelector("summary").addEventListener("click", (event) => {
    if (run.open) return;
    event.preventDefault();
    for (const other of runs) other.open = other === run;
    run.scrollIntoView();
  });
}

let closedOnScreen = [];
addEventListener("beforeprint", () => {
  closedOnScreen = runs.filter((run) => !run.open);
  for (const run of closedOnScreen) run.open = true;
});
addEventListener("afterprint", () => {
  for (const run of closedOnScreen) run.open = false;
});
