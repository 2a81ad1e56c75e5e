// Two charts over one stretch of time: calls with their errors, and latency.

import { count, duration, h, svg } from "./dom.js";

const WIDTH = 520;
const HEIGHT = 156;
const [LEFT, RIGHT, TOP, BOTTOM] = [50, WIDTH - 2, 8, HEIGHT - 20];

export function callsChart({ steps, step_seconds }) {
  const plot = frame(steps, Math.max(...steps.map((step) => step.calls), 2), count);
  const bar = (kind, position, from, to) => {
    const size = { x: plot.x(position) - plot.step * 0.36, width: plot.step * 0.72, rx: 1 };
    const height = Math.max(plot.y(from) - plot.y(to), 1.5);
    return to > from && svg(`rect.${kind}`, { ...size, y: plot.y(from) - height, height });
  };
  const bars = steps.map(({ calls, errors }, at) => [bar("calls", at, errors, calls), bar("errors", at, 0, errors)]);
  return figure(`Calls per ${step_seconds} s`, { calls: "succeeded", errors: "failed" }, plot, bars);
}

export function latencyChart({ steps }) {
  const plot = frame(steps, Math.max(...steps.map((step) => step.p95_ms ?? 0), 1), duration);
  const line = (kind) => {
    const values = steps.map((step) => step[`${kind}_ms`]);
    const moves = values.map((value, at) => {
      // A step without calls breaks the line; "h0" makes a dot of a lone value.
      return value === null ? "" : `${values[at - 1] == null ? "M" : "L"}${plot.x(at)} ${plot.y(value)}h0`;
    });
    return svg(`path.${kind}`, { d: moves.join("") });
  };
  return figure("Latency", { p50: "median", p95: "95th percentile" }, plot, [line("p95"), line("p50")]);
}

function frame(steps, most, label) {
  const power = 10 ** Math.floor(Math.log10(most));
  const top = power * [1, 2, 4, 6, 8, 10].find((factor) => factor * power >= most);
  const step = (RIGHT - LEFT) / steps.length;
  const x = (position) => LEFT + step * (position + 0.5);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * value) / top;
  const levels = [0, top / 2, top].map((value) => [
    svg("line", { x1: LEFT, x2: RIGHT, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, value ? label(value) : "0"),
  ]);
  const minutes = steps.map(({ time }, position) => [new Date(time), position]).filter(([time]) => !time.getSeconds());
  const every = Math.ceil(minutes.length / 6);
  const times = minutes
    .filter(([time, position]) => time.getMinutes() % every === 0 && x(position) < RIGHT - 16)
    .map(([time, position]) => svg("text", { x: x(position), y: HEIGHT - 3, "text-anchor": "middle" }, clock(time)));
  const hints = steps.map((load, position) => {
    const area = { x: x(position) - step / 2, width: step, y: TOP, height: BOTTOM - TOP };
    return svg("rect.hint", area, svg("title", describe(load)));
  });
  return { x, y, step, axes: [levels, times], hints };
}

function figure(title, legend, plot, marks) {
  const keys = Object.entries(legend).map(([kind, text]) => h(`span.key.${kind}`, text));
  const drawing = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title };
  return h("figure", h("figcaption", h("strong", title), keys), svg("svg", drawing, plot.axes, marks, plot.hints));
}

const clock = (time) => time.toTimeString().slice(0, 5);

function describe({ time, calls, errors, p50_ms, p95_ms }) {
  const numbers = `${count(calls)} calls, ${count(errors)} failed; median ${duration(p50_ms)}, 95% ${duration(p95_ms)}`;
  return `${new Date(time).toLocaleTimeString()}: ${numbers}`;
}
