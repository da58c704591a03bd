// Two runs side by side, the cause first.

import { useState } from "preact-hooks";
import { changed, fileLink, go, link } from "ui/address";
import { withSettings } from "ui/columns";
import { classes, html } from "ui/dom";
import { capital, count, identity, number, size, split } from "ui/format";
import { Card, Grid, Loaded, Partial, RunName, Status, useTitle, Warnings } from "ui/parts";
import { useAnswer } from "ui/source";

const MOST_DIFF_LINES = 60;

export function Compare({ values }) {
  const { a, b } = values;
  const answer = useAnswer("compare", a && b ? { a, b } : null, false);
  const recent = useAnswer("runs", a && b ? null : {}).data;
  const others = recent ? withSettings(recent).filter((run) => `run/${run.id}` !== (a ?? b)) : [];
  function submit(event) {
    event.preventDefault();
    go(link("compare", Object.fromEntries([...new FormData(event.target)].map(([side, name]) => [side, name.trim()]))));
  }
  const field = (side) => html`
    <input key=${values[side]} name=${side} defaultValue=${values[side]} aria-label=${side.toUpperCase()} autocomplete="off"
      placeholder=${`${side.toUpperCase()}: a run, a URI or a hash`} />`;
  const offer = (run) => [
    html`<a data-row href=${changed({ [a ? "b" : "a"]: `run/${run.id}` })}>${run.name}</a> <span class="id">${run.id.slice(0, 8)}</span>`,
    run.settings.join(" "),
    html`<${Status} run=${run} />`,
  ];
  useTitle("Compare");
  return html`
    <div class="heading"><h1>Compare</h1></div>
    <form class="toolbar" onSubmit=${submit}>
      ${field("a")}
      <a class="button" aria-label="Swap A and B" href=${link("compare", { a: b, b: a })}>⇄</a>
      ${field("b")}
      <button class="primary">Compare</button>
    </form>
    ${a && b
      ? html`<${Loaded} answer=${answer.isLoading ? {} : answer}>${(found) => html`<${Comparison} found=${found} />`}<//>`
      : html`<${Card} title=${`Choose ${a ? "B" : "A"}`} aside="The newest runs">
          <${Grid} first=${50} rows=${others.map(offer)} empty="Name two runs or files above." />
        <//>`}`;
}

function Comparison({ found }) {
  return html`
    <div class="callout cause"><p>${found.headline}</p></div>
    <${Warnings} title="More may differ" lines=${found.warnings} />
    ${found.levels.map((level, place) => html`
      ${place > 0 && html`<h2 class="upstream">Upstream, these runs made <span class="uri">${level.explains.join(", ")}</span></h2>`}
      <${Level} level=${level} />`)}`;
}

function Level({ level }) {
  const run = (it, side) => html`
    <div><b>${"AB"[side]}</b> <${RunName} run=${it} /> <${Status} run=${it} /><small>${level.trials[side].length > 0 && `only ${level.trials[side].join(", ")}`}</small></div>`;
  const verdict = (it) => html`<span class=${`badge ${it.verdict}`}>${it.name}: ${it.verdict}</span>`;
  const metric = ([name, a, b]) => html`
    <div class="pair"><div>${name}</div>${[a, b].map((it) => html`<div class=${classes(a === b && "muted")}>${it == null ? "none" : number(it)}</div>`)}</div>`;
  return html`
    <section class="card comparison">
      ${level.runs && html`<div class="pair head"><div />${level.runs.map(run)}</div>`}
      <p class="verdicts">${level.sections.map(verdict)}</p>
      ${level.sections.filter((it) => it.total).map((it) => html`<${Section} section=${it} />`)}
      ${level.metrics.length > 0 && html`<h3>Metrics</h3>${level.metrics.map(metric)}`}
      ${level.masked.length > 0 && html`<h3>Masked, so not compared</h3><p class="note">${level.masked.join(", ")}</p>`}
    </section>`;
}

function Section({ section }) {
  const [limit, setLimit] = useState(["data", "outputs"].includes(section.name) ? 4 : 12);
  const rows = section.rows.slice(0, limit);
  return html`
    <h3>${capital(section.name)}</h3>
    ${rows.map((row) => html`<${Difference} row=${row} />`)}
    ${limit < section.rows.length
      ? html`<p class="note"><button onClick=${() => setLimit(Infinity)}>Show more</button> ${limit} of ${count(section.total, "difference")}</p>`
      : html`<${Partial} shown=${rows.length} total=${section.total} noun="difference">For all, use <code>kubectl lineage compare --all</code>.<//>`}`;
}

function Difference({ row }) {
  const isKnown = row.state !== "unknown";
  function side(value, mark) {
    if (value == null) return html`<div class="muted">${isKnown ? "none" : "unknown"}</div>`;
    if (typeof value === "string") return html`<div><pre class=${classes(isKnown && mark)}>${value || '""'}</pre></div>`;
    return html`<div><a href=${fileLink(value)}><code>${identity(value)}</code></a> <span class="muted">${size(value.size)}</span><small>${value.uri !== row.name && value.uri}</small></div>`;
  }
  const [folder, name] = row.name.includes("://") ? split(row.name) : [row.file && `in ${row.file}`, row.name];
  return html`
    <div class="pair"><div>${name}<small>${folder}</small><small>${row.note}</small></div>${side(row.a, "removed")}${side(row.b, "added")}</div>
    ${row.diff.length > 0 && html`<${Diff} lines=${row.diff} />`}`;
}

// A unified diff as rows of two sides, each a line's number, text and mark.
function sideBySide(lines) {
  const rows = [];
  let [a, b] = [0, 0];
  let unpaired = []; // Rows of removed lines that have nothing beside them yet.
  for (const line of lines) {
    const [mark, text] = [line[0], line.slice(1).replace(/\r$/, "")];
    if (mark === "-") {
      rows.push([[a++, text, "removed"], []]);
      unpaired.push(rows.at(-1));
    } else if (mark === "+") {
      const added = [b++, text, "added"];
      if (unpaired.length) unpaired.shift()[1] = added;
      else rows.push([[], added]);
    } else if (mark === "@") {
      [a, b] = line.match(/-(\d+)\S* \+(\d+)/).slice(1).map(Number);
      if (rows.length) rows.push([["⋯"], ["⋯"]]);
      unpaired = [];
    } else {
      rows.push([[a++, text], [b++, text]]);
      unpaired = [];
    }
  }
  return rows;
}

function Diff({ lines }) {
  const [limit, setLimit] = useState(MOST_DIFF_LINES);
  const rows = sideBySide(lines);
  const half = ([line, text, mark]) => html`<span class=${classes("line", mark)}>${line}${{ removed: " −", added: " +" }[mark]}</span><pre class=${mark}>${text}</pre>`;
  return html`
    <div class="diff">${rows.slice(0, limit).map((row) => row.map(half))}</div>
    ${rows.length > limit && html`<p class="note"><button onClick=${() => setLimit(Infinity)}>Show all ${count(rows.length, "line")}</button></p>`}`;
}
