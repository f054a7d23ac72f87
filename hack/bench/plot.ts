import { scaleLog } from "d3-scale";
import type { Row } from "./benchmark.ts";
import type { Summary } from "./statistics.ts";

const SIZE = { width: 720, height: 380 };
const FRAME = { left: 70, right: 600, top: 40, bottom: 325 };

const LINES = [
  { label: "write", request: "write", column: "treeMs", colour: "#b45309", dashes: "8 4" },
  { label: "read", request: "read", column: "treeMs", colour: "#1d4ed8", dashes: "none" },
  { label: "bare tree, read", request: "read", column: "bareMs", colour: "#57606a", dashes: "2 4" },
];

/** Time against fleet size, as SVG, from the table of commands of the `scale` benchmark. */
export function plotOf(rows: readonly Row[]): string {
  const lines = LINES.map((line) => ({
    ...line,
    points: rows
      .filter(({ request }) => request === line.request)
      .map((row) => ({ clusters: Number(row.clusters), ...(row[line.column] as Summary) })),
  }));
  const points = lines.flatMap((line) => line.points);
  const extent = (values: number[]): number[] => [Math.min(...values), Math.max(...values)];
  const x = scaleLog()
    .domain(extent(points.map(({ clusters }) => clusters)))
    .rangeRound([FRAME.left, FRAME.right])
    .nice();
  const y = scaleLog()
    .domain(extent(points.flatMap(({ p10, p90 }) => [p10, p90])))
    .rangeRound([FRAME.bottom, FRAME.top])
    .nice();
  const decades = (ticks: number[]): number[] => ticks.filter((tick) => Number.isInteger(Math.log10(tick)));
  const text = (left: number, top: number, anchor: string, words: string, colour = "#24292f"): string =>
    `<text x="${left}" y="${top}" text-anchor="${anchor}" fill="${colour}">${words}</text>`;

  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${SIZE.width} ${SIZE.height}" font-family="sans-serif" font-size="13">`,
    "<title>Time from create to Complete, against the number of clusters</title>",
    `<rect width="100%" height="100%" fill="#fff"/>`,
    text(FRAME.left, 22, "start", "Create to Complete, in ms: the median, and the 10th to 90th percentile"),
    ...decades(y.ticks()).flatMap((tick) => [
      `<path d="M${FRAME.left} ${y(tick)}H${FRAME.right}" stroke="#d8dee4"/>`,
      text(FRAME.left - 12, y(tick) + 4, "end", tick.toLocaleString("en")),
    ]),
    ...decades(x.ticks()).map((tick) => text(x(tick), FRAME.bottom + 22, "middle", tick.toLocaleString("en"))),
    text((FRAME.left + FRAME.right) / 2, FRAME.bottom + 44, "middle", "clusters"),
    ...lines.flatMap(({ label, colour, dashes, points }) => [
      `<polyline points="${points.map((p) => `${x(p.clusters)},${y(p.median)}`).join(" ")}" fill="none" stroke="${colour}" stroke-width="2" stroke-dasharray="${dashes}"/>`,
      ...points.flatMap((p) => [
        `<path d="M${x(p.clusters)} ${y(p.p10)}V${y(p.p90)}" stroke="${colour}"/>`,
        `<circle cx="${x(p.clusters)}" cy="${y(p.median)}" r="3.5" fill="${colour}"/>`,
      ]),
      ...points.slice(-1).map((p) => text(x(p.clusters) + 10, y(p.median) - 4, "start", label, colour)),
    ]),
    "</svg>\n",
  ].join("\n");
}
