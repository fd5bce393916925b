// Elements and words. Whatever comes from the pipeline is set as text, never as markup.

/**
 * @typedef {{unit: string, first: number, committed: number, newest: number, last: ?number,
 *   head_age_seconds: ?number, lag: number, lag_seconds: ?number, waiting_for: ?string,
 *   percent: number, seconds_left: ?number}} Progress
 * @typedef {{keys_waiting: number, keys_failed: number, blocks_left: number,
 *   seconds_left: ?number}} Backfill
 * @typedef {{name: string, role: string, inputs: string[], checks: string[], rows: number,
 *   rows_per_second: number, progress?: Progress, keys?: ?number, age_ms?: ?number,
 *   backfill?: Backfill, trouble?: ?string, emit?: string, lag_seconds?: ?number,
 *   dead_letters?: ?number}} PipelineNode
 * @typedef {Record<string, string | number>} Attributes
 */

export const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
export const short = new Intl.NumberFormat("en", { notation: "compact" }).format;

/** @type {(element: Element, attributes: Attributes, children: (Node | string)[]) => Element} */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/** @type {(tag: string, attributes: Attributes, ...children: (Node | string)[]) => Element} */
export const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);

/** @type {typeof html} */
export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Leaves what has not changed alone, so that text in it can be selected.
 * @type {(id: string, ...children: (Node | string)[]) => HTMLElement}
 */
export function show(id, ...children) {
  const element = byId(id);
  const next = filled(/** @type {Element} */ (element.cloneNode()), {}, children);
  if (!next.isEqualNode(element)) element.replaceChildren(...next.childNodes);
  return element;
}

/** @type {(text: string) => Element} */
export const remark = (text) => html("p", { class: "quiet" }, text);

/** @type {(count: number, noun: string, format?: (count: number) => string) => string} */
export const counted = (count, noun, format = whole) =>
  `${format(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(seconds: number) => string} */
export function duration(seconds) {
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (minutes < 1) return `${Math.floor(seconds)} s`;
  /** @type {(count: number, unit: string) => string} */
  const and = (count, unit) => (count < 1 ? "" : ` ${Math.floor(count)} ${unit}`);
  if (hours < 1) return `${minutes} min${minutes < 10 ? and(seconds % 60, "s") : ""}`;
  return hours < 48 ? `${hours} h${and(minutes % 60, "min")}` : `${whole(Math.floor(hours / 24))} days`;
}

/** @type {(rate: number) => string} */
export const perSecond = (rate) => (rate > 0 && rate < 10 ? rate.toFixed(1) : whole(rate));
