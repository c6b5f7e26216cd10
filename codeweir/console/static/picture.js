// Places the nodes of a neighbourhood. The layout is run to its end first, so nothing moves.
import * as d3 from "./_vendor/d3-force.js";

const ROW = 42;
const GAP = 10;
const MARGIN = 34;
const WIDEST_LABEL = 170;
const NARROW = 600;
let drawnWidth;

/** One unit of the picture is one pixel, so labels keep their size on any screen. */
export function layOut(svg) {
  const width = (drawnWidth = svg.clientWidth);
  const room = Math.min(WIDEST_LABEL, width / 2 - 2 * GAP);
  const nodes = [...svg.querySelectorAll("a")].map((mark) => ({ mark, width: writeLabel(mark.querySelector("text"), room) }));
  const links = [...svg.querySelectorAll("line")].map((mark) => ({ mark, source: +mark.dataset.source, target: +mark.dataset.target }));
  simulate(nodes, links);
  if (width < NARROW) toColumns(nodes, width);
  else spread(nodes, width - room - 2 * GAP);
  separate(nodes);

  for (const { mark, x, y } of nodes) mark.setAttribute("transform", `translate(${x} ${y})`);
  for (const { mark, source, target } of links) {
    for (const [name, value] of Object.entries({ x1: source.x, y1: source.y, x2: target.x, y2: target.y })) mark.setAttribute(name, value);
  }
  const heights = nodes.map(({ y }) => y);
  const [top, bottom] = [Math.min(...heights) - MARGIN, Math.max(...heights) + MARGIN + GAP];
  svg.setAttribute("viewBox", `${-width / 2} ${top} ${width} ${bottom - top}`);
  svg.setAttribute("height", bottom - top);
}

/** Writes as much of the label as fits, and gives its width. */
function writeLabel(text, room) {
  const letters = [...new Intl.Segmenter().segment(text.dataset.label)].map(({ segment }) => segment);
  text.textContent = text.dataset.label;
  while (text.getComputedTextLength() > room && letters.pop()) text.textContent = `${letters.join("")}…`;
  return text.getComputedTextLength();
}

function simulate(nodes, links) {
  const near = new Set(links.filter(({ mark }) => mark.matches(".own")).flatMap(({ source, target }) => [source, target]));
  Object.assign(nodes[0], { fx: 0, fy: 0 });
  d3.forceSimulation(nodes)
    .force("link", d3.forceLink(links).distance(({ mark }) => (mark.matches(".own") ? 95 : 60)))
    .force("apart", d3.forceManyBody().strength(-220))
    .force("labels", d3.forceCollide(30))
    .force("rings", d3.forceRadial(({ index }) => (near.has(index) ? 100 : 175)).strength(0.5))
    .stop()
    .tick(300);
}

/** A phone has room for one column on each side of the first node. */
function toColumns([, ...others], width) {
  others.sort((one, other) => one.x - other.x);
  others.forEach((node, rank) => ([node.x, node.y] = [(rank < others.length / 2 ? -width : width) / 4, node.y / 2]));
}

/** Labels are wide, so the picture is too. */
function spread(nodes, width) {
  const across = nodes.map(({ x }) => x);
  const [left, right] = [Math.min(...across), Math.max(...across)];
  const stretch = Math.min(2.4, width / (right - left));
  for (const node of nodes) [node.x, node.y] = [(node.x - (left + right) / 2) * stretch, node.y * 0.9];
}

/** From the middle outwards, moves each node up or down until it covers none that has its place. */
function separate(nodes) {
  const placed = [];
  for (const node of nodes.toSorted((one, other) => Math.abs(one.y) - Math.abs(other.y))) {
    const covers = (other) => Math.abs(other.y - node.y) < ROW && Math.abs(other.x - node.x) < (other.width + node.width) / 2 + 2 * GAP;
    while (placed.some(covers)) node.y += node.y < 0 ? -1 : 1;
    placed.push(node);
  }
}

addEventListener("resize", () => {
  const svg = document.getElementById("picture");
  if (svg && svg.clientWidth !== drawnWidth) layOut(svg);
});
