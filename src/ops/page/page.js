// Draws /status and /history. Whatever comes from the pipeline is set as text, never as markup.

/**
 * @typedef {{unit: string, first: number, committed: number, newest: number, last: ?number,
 *   lag: number, percent: number, seconds_left: ?number}} Progress
 * @typedef {{keys_waiting: number, keys_failed: number, blocks_left: number,
 *   seconds_left: ?number}} Backfill
 * @typedef {{name: string, role: string, inputs: string[], checks: string[], rows: number,
 *   rows_per_second: number, progress?: Progress, keys?: ?number, age_ms?: ?number,
 *   backfill?: Backfill, trouble?: ?string}} PipelineNode
 * @typedef {{name: string, job: boolean, state: string, cause: ?string, started_at: string,
 *   last_error: ?{time: string, message: string}, memory_bytes: number,
 *   memory_budget_bytes: number, nodes: PipelineNode[]}} Status
 * @typedef {{rows_per_second: number[], lag: number[]}} Past
 * @typedef {Record<string, string | number>} Attributes
 */

const BOX = { width: 188, height: 66, across: 52, down: 18, letters: 20 };
const CHART = { width: 520, height: 130, left: 46, top: 8, bottom: 20 };
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const short = new Intl.NumberFormat("en", { notation: "compact" }).format;

/** @type {(element: Element, attributes: Attributes, children: (Node | string)[]) => Element} */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/** @type {(tag: string, attributes: Attributes, ...children: (Node | string)[]) => Element} */
const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);

/** @type {typeof html} */
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Leaves what has not changed alone, so that text in it can be selected.
 * @type {(id: string, ...children: (Node | string)[]) => HTMLElement}
 */
function show(id, ...children) {
  const element = /** @type {HTMLElement} */ (document.getElementById(id));
  const next = filled(/** @type {Element} */ (element.cloneNode()), {}, children);
  if (!next.isEqualNode(element)) element.replaceChildren(...next.childNodes);
  return element;
}

/** @type {(text: string) => Element} */
const remark = (text) => html("p", { class: "quiet" }, text);

/** @type {(seconds: number) => string} */
function duration(seconds) {
  if (seconds < 60) return `${Math.round(seconds)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @type {(rate: number) => string} */
const perSecond = (rate) => (rate > 0 && rate < 10 ? rate.toFixed(1) : whole(rate));

/**
 * Puts each node to the right of all that it reads or checks.
 * @type {(nodes: PipelineNode[]) => Map<string, {x: number, y: number}>}
 */
function layOut(nodes) {
  const byName = new Map(nodes.map((node) => [node.name, node]));
  /** @type {Map<string, number>} */
  const columns = new Map();
  /** @type {(name: string) => number} */
  const columnOf = (name) => {
    const { inputs, checks } = /** @type {PipelineNode} */ (byName.get(name));
    const column = columns.get(name) ?? Math.max(-1, ...[...inputs, ...checks].map(columnOf)) + 1;
    columns.set(name, column);
    return column;
  };
  /** @type {number[]} */
  const used = [];
  const places = new Map();
  for (const { name, role } of nodes) {
    const column = columnOf(name);
    // A filled table stands aside, so that its source's other edges pass it by.
    const row = Math.max(used[column] ?? 0, role === "dynamic_table" ? 1 : 0);
    used[column] = row + 1;
    places.set(name, {
      x: 1 + column * (BOX.width + BOX.across),
      y: 1 + row * (BOX.height + BOX.down),
    });
  }
  return places;
}

/** @type {(from: {x: number, y: number}, to: {x: number, y: number}, kind: string) => Element[]} */
function edge(from, to, kind) {
  const [x1, y1] = [from.x + BOX.width, from.y + BOX.height / 2];
  const [x2, y2] = [to.x - 7, to.y + BOX.height * (kind === "check" ? 0.75 : 0.5)];
  const [turn, middle] = [to.x - BOX.across, to.x - BOX.across / 2];
  const curve = `M${x1},${y1} H${turn} C${middle},${y1} ${middle},${y2} ${x2},${y2}`;
  return [
    svg("path", { class: `edge ${kind}`, d: curve }),
    svg("path", { class: `tip ${kind}`, d: `M${x2},${y2 - 4} l7,4 l-7,4 z` }),
  ];
}

/** @type {(node: PipelineNode, place: {x: number, y: number}) => Element} */
function box(node, { x, y }) {
  const letters = [...node.name];
  const name = letters.length > BOX.letters ? `${letters.slice(0, BOX.letters - 1).join("")}…` : node.name;
  const keys = node.keys == null ? "" : `${whole(node.keys)} keys`;
  const figure = node.role === "dynamic_table" ? keys : `${perSecond(node.rows_per_second)} rows/s`;
  const total = node.role === "dynamic_table" ? "" : `${short(node.rows)} rows`;
  const look = `box ${node.role} ${node.trouble ? "failing" : ""}`;
  return svg(
    "g",
    { transform: `translate(${x},${y})` },
    svg("title", {}, node.trouble ? `${node.name}: ${node.trouble}` : node.name),
    svg("rect", { class: look, width: BOX.width, height: BOX.height, rx: 6 }),
    svg("text", { class: "quiet", x: 12, y: 18 }, node.role.replace("_", " ")),
    svg("text", { class: "quiet", x: BOX.width - 12, y: 18, "text-anchor": "end" }, total),
    svg("text", { class: "name", x: 12, y: 36 }, name),
    svg("text", { x: 12, y: 55 }, node.trouble ? "not writing" : figure),
  );
}

/** @type {(nodes: PipelineNode[]) => Element} */
function graph(nodes) {
  const places = layOut(nodes);
  /** @type {(name: string) => {x: number, y: number}} */
  const at = (name) => places.get(name) ?? { x: 0, y: 0 };
  const edges = nodes.flatMap(({ name, inputs, checks }) => [
    ...inputs.flatMap((input) => edge(at(input), at(name), "rows")),
    ...checks.flatMap((table) => edge(at(table), at(name), "check")),
  ]);
  const width = Math.max(...nodes.map(({ name }) => at(name).x)) + BOX.width + 1;
  const height = Math.max(...nodes.map(({ name }) => at(name).y)) + BOX.height + 1;
  return svg("svg", { width, height }, ...edges, ...nodes.map((node) => box(node, at(node.name))));
}

/**
 * One value for each second, the newest last.
 * @type {(values: number[], label: string) => Element}
 */
function chart(values, label) {
  const { width, height, left, top, bottom } = CHART;
  const most = Math.max(2, ...values);
  const step = 10 ** Math.floor(Math.log10(most / 2));
  const ceiling = Math.ceil(most / 2 / step) * step * 2;
  const seconds = Math.max(30, Math.ceil(values.length / 30) * 30);
  /** @type {(index: number) => number} */
  const x = (index) => width - ((values.length - 1 - index) / seconds) * (width - left);
  /** @type {(value: number) => number} */
  const y = (value) => top + (1 - value / ceiling) * (height - top - bottom);
  const points = values.map((value, index) => `${x(index)},${y(value)}`).join(" ");
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    ...[0, ceiling / 2, ceiling].flatMap((value) => [
      svg("line", { class: "rule", x1: left, x2: width, y1: y(value), y2: y(value) }),
      svg("text", { class: "quiet", x: left - 6, y: y(value) + 4, "text-anchor": "end" }, short(value)),
    ]),
    svg("polygon", { class: "area", points: `${x(0)},${y(0)} ${points} ${width},${y(0)}` }),
    svg("polyline", { class: "curve", points }),
    svg("text", { class: "quiet", x: left, y: height - 3 }, `${seconds} s ago`),
    svg("text", { class: "quiet", x: width, y: height - 3, "text-anchor": "end" }, "now"),
  );
}

/** @type {(name: string, progress: Progress) => Element} */
function progressBar(name, { unit, committed, newest, last, lag, percent, seconds_left }) {
  const place = `${unit} ${whole(Math.max(committed, 0))} of ${whole(last ?? newest)}`;
  const left = seconds_left == null ? `${whole(lag)} behind` : `${duration(seconds_left)} left`;
  return html(
    "div",
    { class: "source" },
    html("div", { class: "spread" }, html("b", {}, name), html("span", {}, `${percent}%`)),
    html("progress", { max: 100, value: percent, "aria-label": name }),
    html("div", { class: "spread quiet" }, html("span", {}, place), lag === 0 ? "caught up" : left),
  );
}

/** @type {(backfill?: Backfill) => string} */
function backfillText(backfill) {
  if (backfill == null) return "off";
  const { keys_waiting, keys_failed, blocks_left, seconds_left } = backfill;
  const parts = [];
  if (keys_waiting > 0) {
    parts.push(`${whole(keys_waiting)} waiting`, `${whole(blocks_left)} blocks left`);
    if (seconds_left != null) parts.push(`${duration(seconds_left)} left`);
  }
  if (keys_failed > 0) parts.push(`${whole(keys_failed)} failed`);
  return parts.join(", ") || "done";
}

/** @type {(tables: PipelineNode[]) => Element} */
function tableList(tables) {
  if (tables.length === 0) return remark("None");
  /** @type {(tag: string, texts: string[]) => Element} */
  const row = (tag, texts) => html("tr", {}, ...texts.map((text) => html(tag, {}, text)));
  const rows = tables.map(({ name, keys, age_ms, backfill }) =>
    row("td", [
      name,
      keys == null ? "unknown" : whole(keys),
      age_ms == null ? "not cached" : `${(age_ms / 1000).toFixed(1)} s`,
      backfillText(backfill),
    ]),
  );
  return html("table", {}, row("th", ["Table", "Keys", "Age", "Backfill"]), ...rows);
}

/** @type {(state: string, cause: ?string) => void} */
function showState(state, cause) {
  show("state", state).className = state;
  show("cause", cause ?? "").hidden = cause == null;
}

/** @type {(status: Status, past: Past) => void} */
function draw(status, past) {
  const { nodes, last_error: error } = status;
  document.title = `${status.name}: ${status.state}`;
  show("name", status.name);
  showState(status.state, status.cause);
  const age = duration(Math.max(0, Date.now() - Date.parse(status.started_at)) / 1000);
  const [used, budget] = [status.memory_bytes, status.memory_budget_bytes].map((n) => whole(n / 2 ** 20));
  show("about", status.state === "error" ? `failed ${age} ago` : `up ${age} · ${used} of ${budget} MiB`);
  show("graph", nodes.length > 0 ? graph(nodes) : remark("Not running"));

  const sinks = nodes.filter(({ role }) => role === "sink");
  const sources = nodes.flatMap(({ name, progress }) => (progress ? [{ name, progress }] : []));
  const [hindmost] = sources.map(({ progress }) => progress).sort((a, b) => b.lag - a.lag);
  show("rate-now", perSecond(sinks.reduce((sum, sink) => sum + sink.rows_per_second, 0)));
  show("lag-now", hindmost ? `${whole(hindmost.lag)} ${hindmost.unit}${hindmost.lag === 1 ? "" : "s"}` : "");
  show("rate-chart", chart(past.rows_per_second, "Rows written a second"));
  show("lag-chart", chart(past.lag, "Lag"));
  const bars = sources.map(({ name, progress }) => progressBar(name, progress));
  show("progress", ...(bars.length > 0 ? bars : [remark("Not started")]));
  show("tables", tableList(nodes.filter(({ role }) => role === "dynamic_table")));
  show(
    "last-error",
    ...(error ? [remark(error.time), html("p", { class: "message" }, error.message)] : [remark("None")]),
  );
}

async function refresh() {
  /** @type {(route: string) => Promise<any>} */
  const load = async (route) => (await fetch(route, { signal: AbortSignal.timeout(5000) })).json();
  const loaded = await Promise.all([load("status"), load("history")]).catch(() => null);
  setTimeout(refresh, 1000);
  if (loaded) draw(...loaded);
  else showState("unreachable", "The pipeline does not answer. These are its last figures.");
}

await refresh();
