// Draws the pipeline's nodes and edges where dagre puts them.

import { Graph, layout } from "./dagre.js";
import { counted, duration, perSecond, short, svg } from "./parts.js";

/**
 * @import {Point} from "./dagre.js"
 * @import {PipelineNode} from "./parts.js"
 * @typedef {{kind: string, from: string, to: string, curve: string, tip: string}} Edge
 * @typedef {{width: number, height: number, boxHeight: number, corners: Point[],
 *   edges: Edge[]}} Drawing
 */

const BOX = { width: 200, padding: 10, line: 16, rest: 48 };
const GAP = { ranks: 44, boxes: 16, edges: 12, margin: 3 };
const TIP = 7;
// Below this, a graph that runs downwards is shown instead, if that is larger.
const LEAST_READABLE_SCALE = 0.8;

const ruler = /** @type {CanvasRenderingContext2D} */ (
  document.createElement("canvas").getContext("2d")
);
ruler.font = "600 13px system-ui, sans-serif";

/**
 * The whole name, broken after an underscore or the like where that is possible.
 * @type {(name: string) => string[]}
 */
function linesOf(name) {
  /** @type {(text: string) => boolean} */
  const fits = (text) => ruler.measureText(text).width <= BOX.width - 2 * BOX.padding;
  const lines = [""];
  for (const word of name.split(/(?<=[_\-.\s])/)) {
    for (const piece of fits(word) ? [word] : word) {
      if (!fits(lines.at(-1) + piece)) lines.push("");
      lines[lines.length - 1] += piece;
    }
  }
  return lines;
}

/**
 * Boxes are of one size, so ranks are bands. An edge runs straight through each band, in the lane
 * that dagre keeps free for it, and bends only between them. So it never touches another box.
 * @type {(nodes: PipelineNode[], lines: string[][], isDownwards: boolean) => Drawing}
 */
function arrange(nodes, lines, isDownwards) {
  const boxHeight = BOX.rest + BOX.line * Math.max(...lines.map(({ length }) => length));
  // It is laid out from left to right, and mirrored at the end if it is to run downwards.
  const [length, breadth] = isDownwards ? [boxHeight, BOX.width] : [BOX.width, boxHeight];
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir: "LR", ranksep: GAP.ranks, nodesep: GAP.boxes, edgesep: GAP.edges });
  // By number, since a node may have any name, such as "constructor".
  const ids = new Map(nodes.map(({ name }, index) => [name, `n${index}`]));
  /** @type {(name: string) => string} */
  const id = (name) => ids.get(name) ?? "";
  for (const { name } of nodes) graph.setNode(id(name), { width: length, height: breadth });
  const links = nodes.flatMap(({ name, inputs, checks }) => [
    ...inputs.map((from) => ({ kind: "rows", from, to: name })),
    ...checks.map((from) => ({ kind: "check", from, to: name })),
  ]);
  for (const { kind, from, to } of links) {
    graph.setEdge(id(from), id(to), { weight: kind === "rows" ? 2 : 1 }, kind);
  }
  layout(graph);

  const centres = nodes.map(({ name }) => graph.node(id(name)));
  const bands = new Set(centres.map(({ x }) => Math.round(x)));
  const routes = links.map(({ kind, from, to }) => {
    const [start, end] = [graph.node(id(from)), graph.node(id(to))];
    const { points } = graph.edge(id(from), id(to), kind);
    const lanes = points.slice(1, -1).filter(({ x }) => bands.has(Math.round(x)));
    const aside = kind === "check" ? breadth / 4 : 0;
    return [start, ...lanes, { x: end.x, y: end.y + aside }];
  });
  const across = [
    ...centres.flatMap(({ y }) => [y - breadth / 2, y + breadth / 2]),
    ...routes.flat().map(({ y }) => y),
  ];
  const [least, most] = [Math.min, Math.max].map((pick) => across.reduce((a, b) => pick(a, b)));
  /** @type {(along: number, aside: number) => Point} */
  const place = (along, aside) => {
    const [x, y] = [along + GAP.margin, aside - least + GAP.margin];
    return isDownwards ? { x: y, y: x } : { x, y };
  };
  /** @type {(along: number, aside: number) => string} */
  const at = (along, aside) => Object.values(place(along, aside)).join(",");

  const edges = routes.map((route, index) => {
    const end = route[route.length - 1];
    const front = end.x - length / 2;
    let curve = `M${at(route[0].x + length / 2, route[0].y)}`;
    for (const [step, to] of route.slice(1).entries()) {
      const from = route[step];
      const [left, right] = [from.x + length / 2, to === end ? front - TIP : to.x - length / 2];
      const middle = (left + right) / 2;
      curve += ` L${at(left, from.y)} C${at(middle, from.y)} ${at(middle, to.y)} ${at(right, to.y)}`;
    }
    const tip = `M${at(front - TIP, end.y - 4)} L${at(front, end.y)} L${at(front - TIP, end.y + 4)} z`;
    return { ...links[index], curve, tip };
  });
  const far = place(Math.max(...centres.map(({ x }) => x)) + length / 2, most);
  const corners = centres.map(({ x, y }) => place(x - length / 2, y - breadth / 2));
  return { width: far.x + GAP.margin, height: far.y + GAP.margin, boxHeight, corners, edges };
}

/** @type {(node: PipelineNode) => [string, string]} */
function figuresOf({ role, trouble, keys, rows_per_second, lag_seconds, dead_letters }) {
  if (role === "dynamic_table") return [keys == null ? "" : counted(keys, "key"), ""];
  if (trouble) return [role === "source" ? "no news" : "not writing", ""];
  const lag = lag_seconds != null && lag_seconds >= 1 ? `lag ${duration(lag_seconds)}` : "";
  if (dead_letters) return [counted(dead_letters, "dead letter", short), lag];
  return [`${rows_per_second < 1000 ? perSecond(rows_per_second) : short(rows_per_second)} rows/s`, lag];
}

/** @type {(node: PipelineNode) => string} */
function kindOf({ role, emit = "latest" }) {
  if (emit === "latest") return role.replace("_", " ");
  return `${role}, ${emit === "finalized" ? emit : `${emit} deep`}`;
}

/** @type {(node: PipelineNode, lines: string[], corner: Point, height: number) => Element} */
function box(node, lines, { x, y }, height) {
  const [figure, lag] = figuresOf(node);
  const total = node.role === "dynamic_table" ? "" : counted(node.rows, "row", short);
  const look = `box ${node.role} ${node.trouble ? "failing" : ""}`;
  const isMarked = node.trouble || node.dead_letters;
  const left = { x: BOX.padding };
  const right = { class: "quiet", x: BOX.width - BOX.padding, "text-anchor": "end" };
  return svg(
    "g",
    { transform: `translate(${x},${y})`, "data-node": node.name },
    svg("title", {}, node.trouble ? `${node.name}: ${node.trouble}` : node.name),
    svg("rect", { class: look, width: BOX.width, height, rx: 6 }),
    svg("text", { ...left, class: "quiet", y: 17 }, kindOf(node)),
    svg("text", { ...right, y: 17 }, total),
    ...lines.map((line, index) => svg("text", { ...left, class: "name", y: 35 + index * BOX.line }, line)),
    svg("text", { ...left, class: isMarked ? "failing" : "", y: height - 10 }, figure),
    svg("text", { ...right, y: height - 10 }, lag),
  );
}

/** @type {{shape: string, lines: string[][], rightwards: Drawing, downwards?: Drawing} | undefined} */
let arranged;

/**
 * With no `scale`, it fits the width of `room`.
 * @type {(nodes: PipelineNode[], room: number, scale: ?number) => {picture: Element, fitted: number}}
 */
export function drawGraph(nodes, room, scale) {
  const shape = JSON.stringify(nodes.map(({ name, inputs, checks }) => [name, inputs, checks]));
  if (arranged?.shape !== shape) {
    const lines = nodes.map(({ name }) => linesOf(name));
    arranged = { shape, lines, rightwards: arrange(nodes, lines, false) };
  }
  const { lines } = arranged;
  let drawing = arranged.rightwards;
  if (room < LEAST_READABLE_SCALE * drawing.width) {
    arranged.downwards ??= arrange(nodes, lines, true);
    if (arranged.downwards.width < drawing.width) drawing = arranged.downwards;
  }
  const { width, height, boxHeight, corners, edges } = drawing;
  const fitted = Math.min(1, room / width);
  const factor = scale ?? fitted;
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, width: Math.floor(width * factor), height: height * factor },
    ...edges.flatMap(({ kind, from, to, curve, tip }) => [
      svg("path", { class: `edge ${kind}`, d: curve }, svg("title", {}, `${from} to ${to}`)),
      svg("path", { class: `tip ${kind}`, d: tip }),
    ]),
    ...nodes.map((node, index) => box(node, lines[index], corners[index], boxHeight)),
  );
  return { picture, fitted };
}
