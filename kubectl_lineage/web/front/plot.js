// One column of the runs against another.

import { useMemo, useState } from "preact-hooks";
import { changed, replace, runLink } from "ui/address";
import { byGroup, nameOf } from "ui/columns";
import { html } from "ui/dom";
import { count, date, number } from "ui/format";
import { Partial, useWidth } from "ui/parts";

const HEIGHT = 280;
const MARGIN = { left: 64, right: 28, top: 14, bottom: 32 };
const LETTER_WIDTH = 7;
const MOST_BY_KEYBOARD = 60; // More points would bury the table under Tab stops.

function linearTicks(least, most, wanted) {
  const rough = (most - least) / wanted;
  const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(rough))).find((it) => it >= rough);
  const first = Math.ceil(least / step);
  return Array.from({ length: Math.floor(most / step) - first + 1 }, (_, place) => (first + place) * step);
}

// `share` places a value between 0 and 1. Words are categories, and numbers that span decades get a log scale.
function axis(values, wanted, column) {
  const distinct = [...new Set(values)];
  if (!distinct.every((it) => it !== "" && isFinite(it))) {
    const places = new Map(distinct.map(String).sort().map((it, place) => [it, (place + 0.5) / distinct.length]));
    return { share: (it) => places.get(String(it)), ticks: [...places.keys()], label: String };
  }
  const numbers = [...new Set(distinct.map(Number))].sort((a, b) => a - b);
  const isLog = numbers[0] > 0 && numbers.at(-1) / numbers[0] >= 50;
  const scaled = isLog ? Math.log10 : Number;
  const padding = (scaled(numbers.at(-1)) - scaled(numbers[0])) * 0.06 || Math.abs(numbers[0]) * 0.1 || 1;
  const [least, most] = [scaled(numbers[0]) - padding, scaled(numbers.at(-1)) + padding];
  let ticks = linearTicks(least, most, wanted);
  if (isLog) ticks = ticks.filter(Number.isInteger).map((power) => 10 ** power);
  const label = column === "started" ? (it) => date(it * 1000) : (it) => number(Number(it));
  return { share: (it) => (scaled(it) - least) / (most - least), ticks, label, isLog };
}

const ColumnChoice = ({ label, name, value, columns }) => html`
  <select aria-label=${label} value=${value} onChange=${(event) => replace(changed({ [name]: event.target.value }))}>
    ${byGroup([...new Set([...columns, value])]).map(
      ([title, own]) => html`<optgroup label=${title}>${own.map((it) => html`<option value=${it}>${nameOf(it)}</option>`)}</optgroup>`,
    )}
  </select>`;

export function Plot({ plot, columns, runs }) {
  const [frame, width] = useWidth();
  const [pointed, setPointed] = useState(null);
  const { points } = plot;
  const across = axis(points.map((it) => it.x), 7, plot.x);
  const up = axis(points.map((it) => it.y), 5, plot.y);
  const left = (value) => MARGIN.left + across.share(value) * (width - MARGIN.left - MARGIN.right);
  const top = (value) => HEIGHT - MARGIN.bottom - up.share(value) * (HEIGHT - MARGIN.top - MARGIN.bottom);
  const about = (it) => `${it.name}: ${nameOf(plot.y)} ${up.label(it.y)} at ${nameOf(plot.x)} ${across.label(it.x)}`;
  const room = across.ticks.reduce((sum, tick) => sum + (across.label(tick).length + 2) * LETTER_WIDTH, 0);
  const fitting = across.ticks.filter((_, place) => place % Math.ceil(room / (width - MARGIN.left)) === 0);
  const logs = [across.isLog && nameOf(plot.x), up.isLog && nameOf(plot.y)].filter(Boolean);
  const dot = (point) => html`
    <a key=${point.id} href=${runLink(point)} aria-label=${about(point)} tabindex=${points.length > MOST_BY_KEYBOARD ? -1 : 0}
      onPointerEnter=${() => setPointed(point)} onFocus=${() => setPointed(point)}>
      <circle class=${point.status.toLowerCase()} cx=${left(point.x)} cy=${top(point.y)} r=${points.length > 300 ? 3 : 5.5} />
    </a>`;
  const dots = useMemo(() => points.map(dot), [plot, width]);
  return html`
    <section class="card plot" aria-label="Plot">
      <header>
        <${ColumnChoice} label="Vertical axis" name="y" value=${plot.y} columns=${columns} />
        <span class="muted">against</span>
        <${ColumnChoice} label="Horizontal axis" name="x" value=${plot.x} columns=${columns} />
        <span class="muted">${logs.length > 0 && `${logs.join(" and ")} on a log scale`}</span>
        <span class="pointed">${points.includes(pointed) && about(pointed)}</span>
      </header>
      <div ref=${frame}>
        ${!points.length && html`<p class="note">No run here has both, with a number for the first. Choose other columns. Metrics come from a tracker, or from a results file that a run writes.</p>`}
        ${points.length > 0 && width > 0 && html`
          <svg width=${width} height=${HEIGHT}>
            ${up.ticks.map((tick) => html`
              <line x1=${MARGIN.left} x2=${width - MARGIN.right} y1=${top(tick)} y2=${top(tick)} />
              <text x=${MARGIN.left - 8} y=${top(tick) + 4} text-anchor="end">${up.label(tick)}</text>`)}
            ${fitting.map((tick) => html`
              <line x1=${left(tick)} x2=${left(tick)} y1=${MARGIN.top} y2=${HEIGHT - MARGIN.bottom} />
              <text x=${left(tick)} y=${HEIGHT - 12} text-anchor="middle">${across.label(tick)}</text>`)}
            ${dots}
          </svg>`}
      </div>
      <${Partial} shown=${points.length} total=${plot.total} noun="run">These are the newest. Filter to see others.<//>
      ${plot.total > 0 && plot.total < runs && html`<p class="note">Not plotted, for lack of a value: ${count(runs - plot.total, "run")}.</p>`}
    </section>`;
}
