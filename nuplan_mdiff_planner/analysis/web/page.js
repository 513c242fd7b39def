// The tables and the controls.
const state = { index: data.moment, picked: null, timer: null };  // with nothing picked, the chosen candidate is shown
const plotNodes = data.plots.map(() => byId("plots").appendChild(svg("svg", { role: "img" })));
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const decimal = (value, digits = 1) => value?.toFixed(digits) ?? "–";
const signed = (value, digits = 1) => (value > 0 ? "+" : "") + decimal(value, digits);

function shownCandidate() {
  const { chosen, candidates: { costs } } = data.steps[state.index];
  if (state.picked !== null && state.picked < costs.length) return state.picked;
  return chosen ?? Math.max(costs.indexOf(Math.min(...costs.map(cost => cost ?? Infinity))), 0);
}

function listCandidates({ candidates, chosen }, picked) {
  const colours = candidateColours(candidates);
  byId("ranking").tBodies[0].replaceChildren(...candidates.costs.map((cost, k) => {
    const status = k === chosen ? "chosen" : candidates.unsafe[k] ? "unsafe" : "";
    return html("tr", { "data-candidate": k, "aria-selected": k === picked },
      html("td", {}, html("i", { style: `background: ${k === chosen ? "var(--ego)" : colours[k]}` }), `${k}`),
      html("td", {}, data.texts[candidates.manoeuvres[k]]),
      html("td", {}, `${decimal(candidates.metres[k])} m`),
      html("td", {}, `${signed(candidates.offsets[k])} m`),
      html("td", {}, decimal(cost, 2)),
      html("td", { class: status }, status));
  }));
}

function listTerms({ candidates, chosen }, picked) {
  const isCompared = chosen !== null && chosen !== picked;
  const row = (name, values) => {
    const excess = isCompared ? values[picked] - values[chosen] : 0, track = candidates.culprits[name]?.[picked] ?? -1;
    return html("tr", {},
      html("td", {}, name.replaceAll("_", " "), html("small", {}, track < 0 ? "" : ` ${nameOf(track)}`)),
      html("td", {}, decimal(values[picked], 2)),
      html("td", { class: excess > 0 ? "worse" : excess < 0 ? "better" : "" }, isCompared ? signed(excess, 2) : ""));
  };
  const terms = Object.entries(candidates.terms).filter(([, values]) => values[picked] || (isCompared && values[chosen]));
  byId("picked-title").textContent = `Candidate ${picked}`;
  byId("verdict").textContent = data.texts[candidates.verdicts[picked]];
  byId("terms").hidden = candidates.costs[picked] === null;
  byId("terms").tHead.rows[0].cells[2].style.visibility = isCompared ? "" : "hidden";
  byId("terms").tBodies[0].replaceChildren(...terms.map(term => row(...term)), row("total", candidates.costs));
}

function render() {
  const { index } = state, step = data.steps[index], picked = shownCandidate();
  byId("time").value = index;
  byId("clock").textContent = `${decimal(data.times[index])} s`;
  byId("time").setAttribute("aria-valuetext", byId("clock").textContent);
  byId("speed").textContent = `${decimal(data.plots[0].values[index])} m/s`;
  byId("reason").textContent = data.texts[step.reason];
  drawMap(index, picked);
  data.plots.forEach((plot, i) => drawPlot(plotNodes[i], plot, index, picked));
  listCandidates(step, picked);
  listTerms(step, picked);
}

function setPlaying(isPlaying) {
  clearInterval(state.timer);
  if (isPlaying && state.index === lastStep) state.index = 0;
  state.timer = isPlaying ? setInterval(() => {
    if (++state.index >= lastStep) seek(lastStep);
    else render();
  }, 1000 * data.times.at(-1) / (lastStep + 1)) : null;
  byId("play").textContent = isPlaying ? "❚❚" : "▶";
  byId("play").setAttribute("aria-label", isPlaying ? "Pause" : "Play");
}

function seek(index) {
  setPlaying(false);
  state.index = clamp(Math.round(index), 0, lastStep);
  render();
}

function pick(candidate) {
  state.picked = candidate;
  seek(state.index);
  const list = byId("ranking").parentNode, row = byId("ranking").tBodies[0].rows[shownCandidate()];
  list.scrollTop = clamp(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight, row.offsetTop - row.offsetHeight);
}

function moveCamera(changes) {
  Object.assign(camera, changes);
  render();
}

const zoomBy = factor => moveCamera({ zoom: clamp(camera.zoom * factor, .3, 12) });
const pickNext = change => pick(clamp(shownCandidate() + change, 0, data.steps[state.index].candidates.costs.length - 1));
const KEYS = {
  " ": () => setPlaying(!state.timer),
  ArrowLeft: event => seek(state.index - (event.shiftKey ? 10 : 1)),
  ArrowRight: event => seek(state.index + (event.shiftKey ? 10 : 1)),
  Home: () => seek(0),
  End: () => seek(lastStep),
  ArrowUp: () => pickNext(-1),
  ArrowDown: () => pickNext(1),
  Escape: () => pick(null),
};

addEventListener("keydown", event => {
  const pressesControl = event.key === " " && event.target.matches("button:not([data-step]), [type=checkbox]");
  if (!KEYS[event.key] || pressesControl || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key](event);
});
// Not on a click, since playing replaces the rows between the press and the release.
addEventListener("pointerdown", ({ target }) => {
  const candidate = target.closest("[data-candidate]")?.dataset.candidate;
  if (candidate) pick(Number(candidate));
});
addEventListener("resize", render);
byId("time").oninput = event => seek(event.target.valueAsNumber);
byId("play").onclick = () => setPlaying(!state.timer);
byId("zoom-in").onclick = () => zoomBy(1.4);
byId("zoom-out").onclick = () => zoomBy(1 / 1.4);
byId("recentre").onclick = () => moveCamera({ zoom: 1, x: 0, y: 0 });
byId("map").onpointermove = event => event.buttons && moveCamera({ x: camera.x + event.movementX, y: camera.y + event.movementY });
for (const node of plotNodes) {
  node.onpointerdown = node.onpointermove = event => {
    const { left, width } = node.getBoundingClientRect();
    if (event.buttons) seek((event.clientX - left - PLOT.left) / (width - PLOT.left - PLOT.right) * (lastStep + 1));
  };
}
for (const button of document.querySelectorAll("[data-step]")) {
  button.onclick = () => {
    seek(Number(button.dataset.step));
    byId("map").scrollIntoView({ block: "nearest" });
  };
}
for (const box of document.querySelectorAll("[data-layers]")) {
  box.onchange = () => box.dataset.layers.split(" ").forEach(id => { byId(id).style.display = box.checked ? "" : "none"; });
  box.onchange();
}

drawStreet();
drawStrip();
render();
