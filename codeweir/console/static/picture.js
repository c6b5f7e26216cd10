// Places the nodes of a neighbourhood. The layout is run to its end first, so nothing moves.
import * as d3 from "./_vendor/d3-force.js";

const MARGIN = { x: 70, y: 36 };

export function layOut(svg) {
  const nodes = [...svg.querySelectorAll("a")].map((mark) => ({ mark }));
  const links = [...svg.querySelectorAll("line")].map((mark) => ({ mark, source: +mark.dataset.source, target: +mark.dataset.target }));
  const near = new Set(links.filter(({ mark }) => mark.matches(".own")).flatMap(({ source, target }) => [source, target]));
  Object.assign(nodes[0], { fx: 0, fy: 0 });
  d3.forceSimulation(nodes)
    .force("link", d3.forceLink(links).distance(({ mark }) => (mark.matches(".own") ? 95 : 60)))
    .force("apart", d3.forceManyBody().strength(-220))
    .force("labels", d3.forceCollide(30))
    .force("rings", d3.forceRadial(({ index }) => (near.has(index) ? 100 : 175)).strength(0.5))
    .stop()
    .tick(300);
  // Labels are wide, so the picture is too, where there is room.
  const stretch = svg.clientWidth > 600 ? { x: 2, y: 0.9 } : { x: 0.9, y: 1.3 };
  for (const node of nodes) {
    [node.x, node.y] = [node.x * stretch.x, node.y * stretch.y];
    node.mark.setAttribute("transform", `translate(${node.x} ${node.y})`);
  }
  for (const { mark, source, target } of links) {
    for (const [name, value] of Object.entries({ x1: source.x, y1: source.y, x2: target.x, y2: target.y })) mark.setAttribute(name, value);
  }
  const [[left, width], [top, height]] = ["x", "y"].map((axis) => {
    const values = nodes.map((node) => node[axis]);
    return [Math.min(...values) - MARGIN[axis], Math.max(...values) - Math.min(...values) + 2 * MARGIN[axis]];
  });
  svg.setAttribute("viewBox", `${left} ${top} ${width} ${height}`);
  svg.setAttribute("height", height * Math.min(1, svg.clientWidth / width));
}
