// The map and the plots. Positions are in centimetres. A path is its first point, and then steps from point to point.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = id => document.getElementById(id);
const lastStep = data.steps.length - 1;
const camera = { zoom: 1, x: 0, y: 0 };  // the user's own, on top of following the ego

// Children that are strings become text nodes, so nothing is ever parsed as markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("map").namespaceURI, tag), attributes, children);

const outline = paths => paths.map(path => `M0 0m${path.join(" ")}`).join("");
const trace = (id, paths) => byId(id).setAttribute("d", outline(paths));
const endOf = path => [0, 1].map(axis => path.reduce((sum, value, i) => sum + (i % 2 === axis ? value : 0), 0));
const kindOf = track => data.kinds[data.trackKinds[track]];
const nameOf = track => `${kindOf(track)?.noun ?? "object"} ${track}`;

// Points that are given in a unit square, placed in a box.
function inBox(shape, [x, y, heading, length, width]) {
  const cos = Math.cos(heading / 100), sin = Math.sin(heading / 100);
  return shape.map(([ahead, left]) =>
    [x + ahead * length * cos - left * width * sin, y + ahead * length * sin + left * width * cos]);
}
const corners = box => inBox([[.5, .5], [-.5, .5], [-.5, -.5], [.5, -.5]], box);
const boxOutline = box => `M${corners(box).join("L")}Z`;
const nose = box => `M${inBox([[.16, .3], [.38, 0], [.16, -.3]], box).join("L")}`;

// Above or below the box, whichever is further from the ego and its plans.
function labelPlace(box, ego, toScreen) {
  const { x, y } = toScreen(box), heights = corners(box).map(corner => toScreen(corner).y);
  return { x, y: y < toScreen(ego).y + 10 ? Math.min(...heights) - 5 : Math.max(...heights) + 14 };
}

function candidateColours({ costs, unsafe }) {
  const safe = costs.filter((_, k) => !unsafe[k]);
  return costs.map((cost, k) => {
    const share = 100 * safe.filter(other => other < cost).length / Math.max(safe.length - 1, 1);
    return unsafe[k] ? "var(--fault)" : `color-mix(in srgb, var(--costly) ${share}%, var(--cheap))`;
  });
}

function drawStreet() {
  for (const [id, paths] of Object.entries(data.street)) trace(id, paths);
  trace("kerbs", data.street.surface);
  trace("expert-path", [data.expertPath]);
}

// Returns the matrix from the map to the screen. On a narrow screen the drive runs up and to the right.
function aimCamera(index) {
  const { clientWidth: width, clientHeight: height } = byId("map"), [x, y, heading] = data.egos[index];
  const isNarrow = width < 1.5 * height, rightward = data.camera.rightward - (isNarrow ? Math.atan2(height, width) : 0);
  const scale = camera.zoom * (isNarrow ? Math.hypot(width, height) : width) / data.camera.width / 100;
  const turn = heading / 100 - rightward, degrees = rightward * 180 / Math.PI;
  const view = new DOMMatrix()
    .translate(width * (.5 - .3 * Math.cos(turn)) + camera.x, height * (.5 + .3 * Math.sin(turn)) + camera.y)
    .scale(scale, -scale).rotate(-degrees).translate(-x, -y);
  byId("world").setAttribute("transform", view);
  const metres = [200, 100, 50, 20, 10, 5, 2].find(length => 100 * length * scale < 130) ?? 1;
  byId("scale").textContent = `${metres} m`;
  byId("scale").style.width = `${100 * metres * scale}px`;
  byId("north").style.rotate = `${degrees}deg`;
  return view;
}

function drawBoxes(index, picked, toScreen) {
  const step = data.steps[index], labels = [];
  const culprits = Object.entries(step.candidates.culprits)
    .filter(([term]) => picked !== step.chosen && step.candidates.terms[term]?.[picked] >= .5).map(([, tracks]) => tracks[picked]);
  const boxes = step.boxes.map((box, i) => {
    const track = step.tracks[i], { look } = kindOf(track);
    const mark = step.blamed.includes(track) ? "blamed" : track === step.named || culprits.includes(track) ? "named" : "";
    if (mark) labels.push(svg("text", { ...labelPlace(box, data.egos[index], toScreen), class: mark }, nameOf(track)));
    const attributes = { d: boxOutline(box), class: mark, style: `fill: var(--${look})` };
    return svg("path", attributes, svg("title", {}, nameOf(track)));
  });
  byId("boxes").replaceChildren(...boxes, svg("path", { d: boxOutline(data.egos[index]), style: "fill: var(--ego)" }));
  const vehicles = step.boxes.filter((_, i) => kindOf(step.tracks[i]).look === "vehicle");
  byId("noses").setAttribute("d", [...vehicles, data.egos[index]].map(nose).join(""));
  return labels;
}

function drawCandidates(step, picked, toScreen) {
  const { paths, costs, unsafe } = step.candidates, colours = candidateColours(step.candidates);
  const height = k => (k === picked ? 3 : k === step.chosen ? 2 : 1 - unsafe[k]);
  const order = paths.map((_, k) => k).sort((a, b) => height(a) - height(b) || costs[b] - costs[a]);
  byId("candidates").replaceChildren(...order.map(k =>
    svg("path", { d: outline([paths[k]]), style: `stroke: ${colours[k]}`, "data-candidate": k })));
  byId("ends").replaceChildren(...order.map(k => {
    const { x, y } = toScreen(endOf(paths[k])), colour = k === step.chosen ? "var(--ego)" : colours[k];
    const mark = unsafe[k] ? svg("path", { d: "M-4-4L4 4M-4 4L4-4" }) : svg("circle", { r: 5, style: `fill: ${colour}` });
    const ring = svg("circle", { r: 8, style: `fill: transparent; stroke: ${k === picked ? "var(--ink)" : "none"}` });
    return svg("g", { transform: `translate(${x} ${y})`, "data-candidate": k }, svg("title", {}, `Candidate ${k}`), ring, mark);
  }));
  trace("plan", [step.plan]);
  trace("picked", picked === step.chosen ? [] : [paths[picked]]);
}

function drawMap(index, picked) {
  const step = data.steps[index], view = aimCamera(index);
  const toScreen = ([x, y]) => {
    const point = view.transformPoint({ x, y });
    return { x: point.x, y: point.y };
  };
  for (const id of ["stop", "lines", "forecasts", "predictions"]) trace(id, step[id]);
  trace("trail", [data.egoPath.slice(0, 2 * index + 2)]);
  byId("expert-box").setAttribute("d", boxOutline(data.experts[index]));
  byId("lights").replaceChildren(...step.lights.map(([lane, colour]) =>
    svg("path", { d: outline([data.signals[lane]]), style: `stroke: var(--${colour})` })));
  drawCandidates(step, picked, toScreen);
  byId("labels").replaceChildren(...drawBoxes(index, picked, toScreen));
}

const PLOT = { left: 26, right: 8, top: 22, bottom: 18 };  // margins in pixels

function ticks(low, high, most) {
  const gap = [1, 2, 5, 10, 20].find(size => (high - low) / size <= most) ?? 50, first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, i) => (first + i) * gap);
}

function drawPlot(node, plot, index, picked) {
  const { clientWidth: width, clientHeight: height } = node, { times } = data, end = times.at(-1);
  const x = time => PLOT.left + time / end * (width - PLOT.left - PLOT.right);
  const y = value => PLOT.top + (plot.high - Math.min(value, plot.high)) / (plot.high - plot.low) * (height - PLOT.top - PLOT.bottom);
  const curve = (values, timeOf, style, name = "") => {
    const moves = values.map((value, i) => timeOf(i) > end ? ""
      : `${i ? "L" : "M"}${x(timeOf(i))} ${y(value)}h.1`);
    return svg("path", { d: moves.join(""), style, class: name });
  };
  const level = (value, style) => svg("path", { d: `M${x(0)} ${y(value)}H${x(end)}`, style });
  const value = plot.values[index], parts = [
    svg("text", { y: 12, class: "title" }, plot.title),
    svg("text", { x: x(end), y: 12, "text-anchor": "end", class: "title" }, value.toFixed(1)),
    ...ticks(0, end, 5).map(time => svg("text", { x: x(time), y: height - 3, "text-anchor": "middle" }, `${time} s`)),
    ...ticks(plot.low, plot.high, 4.5).flatMap(tick => [
      level(tick, "stroke: var(--grid)"), svg("text", { x: x(0) - 5, y: y(tick) + 4, "text-anchor": "end" }, `${tick}`)]),
    ...plot.bounds.map(bound => level(bound, "stroke: var(--fault); stroke-dasharray: 4 3")),
    ...plot.faults.flatMap(([first, last, title]) => [
      svg("rect", { x: x(times[first]) - 2, width: x(times[last]) - x(times[first]) + 4, y: y(plot.high),
        height: y(plot.low) - y(plot.high), class: "fault", style: "fill: var(--fault); opacity: .18" }, svg("title", {}, title)),
      svg("path", { d: `M${x(times[first])} ${y(plot.high)}l-4-6h8z`, style: "fill: var(--fault)" }, svg("title", {}, title))]),
  ];
  if (plot.expert) {  // the plot of speeds
    const { candidates } = data.steps[index], colours = candidateColours(candidates);
    const ahead = i => times[index] + i * data.candidateSeconds;
    parts.push(...candidates.speeds.map((speeds, k) => curve(speeds, ahead, `stroke: ${colours[k]}; opacity: .55`)));
    parts.push(curve(plot.expert, i => times[i], "stroke: var(--expert); stroke-width: 1.4", "recorded"));
    parts.push(curve(candidates.speeds[picked], ahead, "stroke: var(--ink); stroke-width: 2"));
  }
  parts.push(curve(plot.values, i => times[i], "stroke: var(--ego); stroke-width: 2; stroke-linecap: round; stroke-linejoin: round"));
  node.replaceChildren(...parts, svg("path", { d: `M${x(times[index])} ${y(plot.high)}V${y(plot.low)}`, style: "stroke: var(--ink)" }));
}

// Under the slider: where the car was held back, and where it was at fault.
function drawStrip() {
  const band = (first, last, colour, title) =>
    svg("rect", { x: first, width: last - first + 1, height: 1, "shape-rendering": "crispEdges", style: `fill: ${colour}` }, svg("title", {}, title));
  byId("strip").append(
    ...data.steps.map((step, i) => band(i, i, step.held ? "#f2c98a" : "var(--grid)", data.texts[step.reason])),
    ...data.plots.flatMap(plot => plot.faults).map(([first, last, title]) => band(first, last, "var(--fault)", title)));
}
