// The columns of the table of runs: their names, their cells, and the menu that chooses them.

import { useEffect, useRef, useState } from "preact-hooks";
import { html } from "ui/dom";
import { capital, duration, number, size, whole } from "ui/format";
import { Time } from "ui/parts";

export const GROUPS = { "": "Run", metric: "Metrics", arg: "Arguments", tag: "Tags", label: "Labels", env: "Variables" };
const FORMATS = {
  started: (seconds) => html`<${Time} at=${seconds * 1000} />`,
  commit: (commit) => commit.slice(0, 12),
  duration,
  read: size,
  written: size,
  inputs: whole,
  outputs: whole,
};

export const groupOf = (column) => (column.includes(".") ? column.slice(0, column.indexOf(".")) : "");
export const nameOf = (column) => (groupOf(column) ? column.slice(column.indexOf(".") + 1) : capital(column));

export function cell(column, value) {
  if (value == null) return "";
  if (Object.hasOwn(FORMATS, column)) return FORMATS[column](value);
  return typeof value === "number" ? number(value) : value;
}

// The rows of a table of runs, each with the arguments that tell it from the others.
export function withSettings({ rows, columns }) {
  const setting = (value, place) => (groupOf(columns[place]) === "arg" && value != null ? [`${nameOf(columns[place])}=${value}`] : []);
  return rows.map((run) => ({ ...run, settings: run.cells.flatMap(setting) }));
}

export function byGroup(columns) {
  const groups = Object.entries(GROUPS).map(([group, title]) => [title, columns.filter((it) => groupOf(it) === group)]);
  return groups.filter(([, own]) => own.length);
}

export function ColumnMenu({ chosen, offered, sampled, onChoose }) {
  const menu = useRef();
  const [filter, setFilter] = useState("");
  useEffect(() => {
    function leave(event) {
      if (!menu.current.contains(event.target)) menu.current.open = false;
    }
    addEventListener("pointerdown", leave);
    return () => removeEventListener("pointerdown", leave);
  }, []);
  function pressed(event) {
    if (event.key !== "Escape") return;
    menu.current.open = false;
    menu.current.firstChild.focus();
  }
  const toggle = (column) => onChoose(chosen.includes(column) ? chosen.filter((it) => it !== column) : [...chosen, column]);
  const listed = [...new Set([...offered, ...chosen])].filter((it) => it.toLowerCase().includes(filter.toLowerCase()));
  const option = (column) => html`
    <label key=${column}><input type="checkbox" checked=${chosen.includes(column)} onChange=${() => toggle(column)} />${nameOf(column)}</label>`;
  return html`
    <details class="menu" ref=${menu} onKeyDown=${pressed}>
      <summary class="button">Columns</summary>
      <div>
        <input aria-label="Find a column" placeholder="Find a column" onInput=${(event) => setFilter(event.target.value)} />
        ${byGroup(listed).map(([title, own]) => html`<fieldset key=${title}><legend>${title}</legend>${own.map(option)}</fieldset>`)}
        ${sampled && html`<p class="muted">These are the columns of the newest ${sampled} runs that match.</p>`}
        <button onClick=${() => onChoose(null)}>Choose for me</button>
      </div>
    </details>`;
}
