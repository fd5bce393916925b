// Draws /status and /history.

import { drawGraph } from "./graph.js";
import { byId, counted, duration, html, perSecond, remark, short, show, svg, whole } from "./parts.js";

/**
 * @import {Backfill, PipelineNode, Progress} from "./parts.js"
 * @typedef {{chain: string, endpoint: string, method: string, calls: number, errors: number,
 *   bytes: number}} Calls
 * @typedef {{name: string, job: boolean, state: string, cause: ?string, time: string,
 *   started_at: string, last_error: ?{time: string, message: string, has_passed: boolean},
 *   max_lag_seconds: ?number, memory_bytes: number, memory_budget_bytes: number,
 *   nodes: PipelineNode[], rpc: Calls[]}} Status
 * @typedef {{rows_per_second: number[], lag_seconds: (?number)[]}} Past
 */

const CHART = { height: 130, left: 58, top: 8, bottom: 20 };
const ENDED = ["completed", "stopped", "error"];
const PACE_MS = 1000;
const PATIENCE_MS = 5000;
const REMARKABLE_HEAD_AGE = 60;
const ZOOM = { step: 1.5, most: 1.5 };

/** @type {{status: Status, receivedAt: number} | undefined} */
let latest;
/** @type {Past} */
let past = { rows_per_second: [], lag_seconds: [] };
let isReachable = true;
/** @type {{chosen: ?number, fitted: number}} */
const scale = { chosen: null, fitted: 1 };

/** @type {(seconds: number) => string} */
function briefDuration(seconds) {
  if (seconds < 600) return `${whole(seconds)} s`;
  if (seconds < 36_000) return `${whole(seconds / 60)} min`;
  return seconds < 864_000 ? `${whole(seconds / 3600)} h` : `${short(seconds / 86_400)} d`;
}

/**
 * One value for each second, the newest last. One that is unknown leaves a gap.
 * @type {(id: string, values: (?number)[], label: string, format: (value: number) => string,
 *   end: string) => void}
 */
function showChart(id, values, label, format, end) {
  const { height, left, top, bottom } = CHART;
  const width = Math.max(byId(id).clientWidth, 2 * left);
  const most = Math.max(2, ...values.map((value) => value ?? 0));
  const step = 10 ** Math.floor(Math.log10(most / 2));
  const ceiling = Math.ceil(most / 2 / step) * step * 2;
  const seconds = Math.max(30, Math.ceil(values.length / 30) * 30);
  /** @type {(index: number) => number} */
  const x = (index) => width - ((values.length - 1 - index) / seconds) * (width - left);
  /** @type {(value: number) => number} */
  const y = (value) => top + (1 - value / ceiling) * (height - top - bottom);
  let [curve, area] = ["", ""];
  for (const [index, value] of values.entries()) {
    if (value == null) continue;
    const [begins, ends] = [values[index - 1] == null, values[index + 1] == null];
    const [point, foot] = [`${x(index)},${y(value)}`, `${x(index)},${y(0)}`];
    curve += `${begins ? "M" : "L"}${point}`;
    area += `${begins ? `M${foot}` : ""}L${point}${ends ? `L${foot}` : ""}`;
  }
  const picture = svg(
    "svg",
    { width, height, role: "img", "aria-label": label },
    ...[0, ceiling / 2, ceiling].flatMap((value) => [
      svg("line", { class: "rule", x1: left, x2: width, y1: y(value), y2: y(value) }),
      svg("text", { class: "quiet", x: left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)),
    ]),
    svg("path", { class: "area", d: area }),
    svg("path", { class: "curve", d: curve }),
    svg("text", { class: "quiet", x: left, y: height - 3 }, `${seconds} s earlier`),
    svg("text", { class: "quiet", x: width, y: height - 3, "text-anchor": "end" }, end),
  );
  show(id, picture);
}

/** @type {(progress: Progress) => string} */
function placeText({ unit, first, committed, newest, last, lag, lag_seconds, waiting_for }) {
  const end = last ?? newest;
  const reached = Math.min(end, newest) - lag;
  // What `emit` holds back is no lag, so near the head it needs words of its own.
  if (!waiting_for && reached - Math.max(committed, first - 1) > lag) {
    const place = committed < first ? "have none yet" : `are at ${whole(committed)}`;
    return `${unit} ${whole(reached)}; sinks that wait ${place}`;
  }
  if (committed < first && end >= first) return `0 of ${counted(end - first + 1, unit)}`;
  if (committed < 0 || newest < committed) return `starts at ${unit} ${whole(first)}`;
  const isEndKnown = last != null || lag_seconds != null;
  return `${unit} ${whole(committed)}${isEndKnown ? ` of ${whole(end)}` : ""}`;
}

/** @type {(progress: Progress, state: string) => string} */
function outlookText({ lag, lag_seconds, waiting_for, seconds_left, head_age_seconds }, state) {
  if (ENDED.includes(state)) return state === "completed" ? "done" : "not running";
  if (lag_seconds == null) return "head and lag unknown";
  if (lag > 0) {
    return `${whole(lag)} behind${seconds_left == null ? "" : `, about ${duration(seconds_left)} left`}`;
  }
  const age = head_age_seconds ?? 0;
  const head = age < REMARKABLE_HEAD_AGE ? "" : `, but the head is ${duration(age)} old`;
  return (waiting_for ? `waiting for ${waiting_for}` : "caught up") + head;
}

/** @type {(name: string, progress: Progress, state: string) => Element} */
function progressBar(name, progress, state) {
  const { percent, last, lag_seconds } = progress;
  const isKnown = last != null || (lag_seconds != null && state !== "stopped" && state !== "error");
  /** @type {(text: string) => Element} */
  const span = (text) => html("span", {}, text);
  return html(
    "div",
    { class: "source" },
    html("div", { class: "spread" }, html("b", {}, name), span(isKnown ? `${percent}%` : "")),
    html("progress", { max: 100, value: isKnown ? percent : 0, "aria-label": name }),
    html("div", { class: "spread quiet" }, span(placeText(progress)), span(outlookText(progress, state))),
  );
}

/** @type {(sources: Progress[], maxLag: ?number) => string} */
function lagText(sources, maxLag) {
  if (sources.length === 0 || sources.some(({ lag_seconds }) => lag_seconds == null)) return "unknown";
  const [{ lag, lag_seconds, unit }] = [...sources].sort(
    (a, b) => (b.lag_seconds ?? 0) - (a.lag_seconds ?? 0) || b.lag - a.lag,
  );
  const limit = maxLag == null ? "" : ` (max_lag ${duration(maxLag)})`;
  return `${duration(lag_seconds ?? 0)}, ${counted(lag, unit)}${limit}`;
}

/** @type {(backfill?: Backfill) => string} */
function backfillText(backfill) {
  if (backfill == null) return "off";
  const { keys_waiting, keys_failed, blocks_left, seconds_left } = backfill;
  const parts = [];
  if (keys_waiting > 0) {
    parts.push(`${whole(keys_waiting)} waiting`, `${counted(blocks_left, "block")} left`);
    if (seconds_left != null) parts.push(`${duration(seconds_left)} left`);
  }
  if (keys_failed > 0) parts.push(`${whole(keys_failed)} failed`);
  return parts.join(", ") || "done";
}

/** @type {(tag: string, looks: string[], texts: string[]) => Element} */
const row = (tag, looks, texts) =>
  html("tr", {}, ...texts.map((text, index) => html(tag, { class: looks[index] }, text)));

/** @type {(tables: PipelineNode[]) => Element} */
function tableList(tables) {
  if (tables.length === 0) return remark("None");
  const looks = ["name", "figure", "figure", "words"];
  const rows = tables.map(({ name, keys, age_ms, backfill }) =>
    row("td", looks, [
      name,
      keys == null ? "unknown" : whole(keys),
      age_ms == null ? "not cached" : `${(age_ms / 1000).toFixed(1)} s`,
      backfillText(backfill),
    ]),
  );
  return html("table", {}, row("th", looks, ["Table", "Keys", "Age", "Backfill"]), ...rows);
}

/** @type {(bytes: number) => string} */
function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @type {(all: Calls[]) => Element} */
function callList(all) {
  if (all.length === 0) return remark("None");
  const looks = ["name", "figure", "figure", "figure"];
  const rows = all.flatMap(({ chain, endpoint, method, calls, errors, bytes }, index) => {
    const isFirst = all[index - 1]?.endpoint !== endpoint || all[index - 1].chain !== chain;
    const title = html("td", { class: "name", colspan: 4 }, html("b", {}, `${chain}: ${endpoint}`));
    const figures = row("td", looks, [method, whole(calls), whole(errors), size(bytes)]);
    return isFirst ? [html("tr", {}, title), figures] : [figures];
  });
  return html("table", {}, row("th", looks, ["Method", "Calls", "Errors", "Received"]), ...rows);
}

/** @type {(state: string, cause: ?string) => void} */
function showState(state, cause) {
  document.title = `${latest?.status.name ?? "Penstock"}: ${state}`;
  show("state", state).className = state;
  const banner = show("cause", cause ?? "");
  banner.hidden = cause == null;
  banner.className = state;
}

/** @type {(nodes: PipelineNode[]) => void} */
function showGraph(nodes) {
  const view = byId("graph");
  byId("zoom").hidden = nodes.length === 0;
  if (nodes.length === 0) {
    show("graph", remark("Not running"));
    return;
  }
  const { picture, fitted } = drawGraph(nodes, view.clientWidth, scale.chosen);
  scale.fitted = fitted;
  show("graph", picture);
}

function draw() {
  const silence = "The pipeline does not answer.";
  if (!latest) return showState("unreachable", silence);
  const { status, receivedAt } = latest;
  const { state, nodes, last_error: error } = status;
  // Times are the server's, whatever this machine's clock says.
  const figuresAge = Math.max(0, Date.now() - receivedAt) / 1000;
  /** @type {(time: string) => number} */
  const ageThen = (time) => Math.max(0, Date.parse(status.time) - Date.parse(time)) / 1000;
  const hasEnded = ENDED.includes(state);
  const isCurrent = isReachable && !hasEnded;
  const clock = new Date(receivedAt).toLocaleTimeString();

  show("name", status.name);
  if (isReachable || hasEnded) showState(state, status.cause);
  else showState("unreachable", `${silence} These are its last figures.`);
  document.body.classList.toggle("old", !isCurrent && state !== "completed");
  const [used, budget] = [status.memory_bytes, status.memory_budget_bytes].map((n) => whole(n / 2 ** 20));
  if (isCurrent) show("about", `up ${duration(ageThen(status.started_at))} · ${used} of ${budget} MiB`);
  else if (state === "error" && error) show("about", `failed ${duration(ageThen(error.time) + figuresAge)} ago`);
  else show("about", `as of ${clock}, ${duration(figuresAge)} ago`);
  showGraph(nodes);

  const sinks = nodes.filter(({ role }) => role === "sink");
  const sources = nodes.flatMap(({ name, progress }) => (progress ? [{ name, progress }] : []));
  const lag = lagText(sources.map(({ progress }) => progress), status.max_lag_seconds);
  show("rate-now", isCurrent ? perSecond(sinks.reduce((sum, sink) => sum + sink.rows_per_second, 0)) : "");
  show("lag-now", isCurrent ? lag : "");
  const end = isCurrent ? "now" : clock;
  showChart("rate-chart", past.rows_per_second, "Rows written a second", short, end);
  showChart("lag-chart", past.lag_seconds, "Lag", briefDuration, end);
  const bars = sources.map(({ name, progress }) => progressBar(name, progress, state));
  show("progress", ...(bars.length > 0 ? bars : [remark(hasEnded ? "Not running" : "Not started")]));
  show("tables", tableList(nodes.filter(({ role }) => role === "dynamic_table")));
  show("calls", callList(status.rpc));

  const ago = error && `${duration(ageThen(error.time) + figuresAge)} ago`;
  const verdict = error?.has_passed ? "Passed" : isCurrent ? "Still failing" : "Not resolved";
  show("error-time", error ? `${state === "error" ? "It ended the run" : verdict}, ${ago}` : "");
  show("last-error", error ? html("p", { class: "message" }, error.message) : remark("None"));
  byId("last-error").className = error?.has_passed ? "quiet" : "";
}

/** @type {(factor: ?number) => void} */
function zoom(factor) {
  const view = byId("graph");
  const middle = (view.scrollLeft + view.clientWidth / 2) / view.scrollWidth;
  const wanted = Math.min((scale.chosen ?? scale.fitted) * (factor ?? 0), ZOOM.most);
  scale.chosen = wanted > scale.fitted ? wanted : null;
  draw();
  view.scrollLeft = middle * view.scrollWidth - view.clientWidth / 2;
}

/** @type {(route: string) => Promise<any>} */
const load = (route) =>
  fetch(route, { signal: AbortSignal.timeout(PATIENCE_MS) })
    .then((reply) => (reply.ok ? reply.json() : null))
    .catch(() => null);

byId("zoom-in").onclick = () => zoom(ZOOM.step);
byId("zoom-out").onclick = () => zoom(1 / ZOOM.step);
byId("zoom-fit").onclick = () => zoom(null);
window.onresize = () => latest && draw();

// The server holds each later request for a second, and answers at once when the run ends.
for (let turn = "first"; ; turn = "next") {
  const began = performance.now();
  const status = await load(`status?page=${turn}`);
  isReachable = status != null;
  if (status) {
    latest = { status, receivedAt: Date.now() };
    past = (await load("history")) ?? past;
  }
  draw();
  const early = began + PACE_MS - performance.now();
  if (early > 0 && !(status && turn === "first")) await new Promise((wake) => setTimeout(wake, early));
}
