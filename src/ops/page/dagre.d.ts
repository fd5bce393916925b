// The part of dagre that graph.js uses. The build fetches the library itself.

export interface Point {
  x: number;
  y: number;
}

export class Graph {
  constructor(options: { multigraph: boolean });
  setGraph(options: { rankdir: string; ranksep: number; nodesep: number; edgesep: number }): void;
  setNode(id: string, size: { width: number; height: number }): void;
  setEdge(from: string, to: string, options: { weight: number }, name: string): void;
  node(id: string): Point;
  edge(from: string, to: string, name: string): { points: Point[] };
}

export function layout(graph: Graph): void;
