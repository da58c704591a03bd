// What several views are made of.

import { useEffect, useLayoutEffect, useRef, useState } from "preact-hooks";
import { changed, fileLink, runLink } from "ui/address";
import { classes, html, printable } from "ui/dom";
import { ago, capital, count, date, split, whole } from "ui/format";
import { offline } from "ui/source";

const TYPING_PAUSE = 150;
const MARKS = { Succeeded: "✓", Failed: "✕", Running: "●" };

export function useTitle(title) {
  useEffect(() => {
    if (title && !offline) document.title = `${printable(title)} · lineage`;
  }, [title]);
}

export function useWidth() {
  const element = useRef();
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry.contentRect.width));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return [element, width];
}

// `children` is a function of the answer's data.
export function Loaded({ answer, children }) {
  if (answer.failure) return html`<${Failure} failure=${answer.failure} />`;
  return answer.data ? children(answer.data) : html`<p class="loading" role="status">Loading…</p>`;
}

export const Failure = ({ failure }) => html`
  <div class="empty failure" role="alert">
    <pre>${capital(failure.error ?? String(failure))}</pre>
    <pre class="muted">${failure.hint}</pre>
  </div>`;

export const Empty = ({ title, children }) => html`<div class="empty"><h2>${title}</h2><p class="muted">${children}</p></div>`;

export const Card = ({ title, aside, wide, children }) => html`
  <section class=${classes("card", wide && "wide")} aria-label=${title}>
    <header><h2>${title}</h2><span class="muted">${aside}</span></header>
    ${children}
  </section>`;

export const Status = ({ run }) => html`
  <span class=${`status ${run.status.toLowerCase()}`}><i aria-hidden="true">${MARKS[run.status] ?? "○"}</i>${run.status}</span>
  ${!run.complete && run.status !== "Running" && html`<span class="badge warning">incomplete</span>`}`;

export const Time = ({ at }) => at && html`<time title=${date(at)}>${ago(at)}</time>`;
export const Role = ({ role }) => role && html`<span class=${`badge role ${role}`}>${role}</span>`;
export const RunName = ({ run }) =>
  html`<a data-row href=${runLink(run)}>${run.name}</a> <span class="id">${run.id.slice(0, 8)}</span>`;

export function FileName({ file }) {
  const [folder, name] = split(file.uri);
  return html`<a data-row class="uri" href=${fileLink(file)}><span class="muted">${folder}</span>${name}</a>`;
}

// A tag that comes from several sources is shown once.
export function Tags({ tags }) {
  const text = (tag) => (tag.value ? `${tag.key}=${tag.value}` : tag.key);
  const distinct = new Map(tags.map((tag) => [`${tag.inherited} ${text(tag)}`, tag]));
  return [...distinct.values()].map((tag) => html`
    <span class=${classes("badge tag", tag.inherited && "inherited")} title=${tag.inherited ? printable(`inherited from ${tag.source}`) : null}>${text(tag)}</span>`);
}

export function Copy({ text, what }) {
  const [said, setSaid] = useState("Copy");
  async function copy() {
    setSaid(await navigator.clipboard.writeText(text).then(() => "Copied", () => "Not allowed"));
    setTimeout(() => setSaid("Copy"), 1500);
  }
  return html`<button class="small" aria-label=${`Copy ${what}`} onClick=${copy}>${said}</button>`;
}

export const Copyable = ({ text, what }) =>
  text && html`<span class="copyable"><pre>${text}</pre><${Copy} text=${text} what=${what} /></span>`;

// Rows without a value are left out.
export const Facts = ({ rows }) => html`
  <dl>${rows.filter(([, value]) => value || value === 0).map(([name, value]) => html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>`;

export const Warnings = ({ title, lines, kind = "warning" }) =>
  lines.length > 0 &&
  html`<div class=${`callout ${kind}`}><strong>${title}</strong><ul>${lines.map((line) => html`<li>${line}</li>`)}</ul></div>`;

export const Partial = ({ shown, total, noun, children }) =>
  shown < total && html`<p class="note">Showing ${whole(shown)} of ${count(total, noun)}. ${children}</p>`;

// A long one opens on request. Columns that are empty throughout are left out.
export function Grid({ head, rows, first = 25, empty }) {
  const [limit, setLimit] = useState(first);
  if (!rows.length) return html`<p class="note">${empty}</p>`;
  const isFilled = (_, column) => rows.some((row) => row[column] || row[column] === 0);
  const filled = rows[0].map(isFilled);
  const only = (cells) => cells.filter((_, column) => filled[column]);
  return html`
    <div class="scrolls">
      <table>
        ${head && html`<thead><tr>${only(head).map((name) => html`<th>${name}</th>`)}</tr></thead>`}
        <tbody>${rows.slice(0, limit).map((row) => html`<tr>${only(row).map((cell) => html`<td>${cell}</td>`)}</tr>`)}</tbody>
      </table>
    </div>
    ${rows.length > limit && html`<p class="note"><button onClick=${() => setLimit(limit * 8)}>Show more</button> ${whole(limit)} of ${whole(rows.length)}</p>`}`;
}

export const pageIn = (values) => Math.max(parseInt(values.page) || 1, 1) - 1;

export function Pager({ page, hasMore, children }) {
  const step = (name, to, isPossible) =>
    isPossible ? html`<a key=${name} class="button" href=${changed({ page: to + 1 })}>${name}</a>` : html`<button disabled>${name}</button>`;
  return (page > 0 || hasMore) &&
    html`<nav class="pager" aria-label="Pages"><span class="muted">${children}</span>${step("Previous", page - 1, page > 0)}${step("Next", page + 1, hasMore)}</nav>`;
}

// It reports after a pause in typing, and follows `value` only while nobody types in it.
export function SearchBox({ value = "", onSearch, onEnter = onSearch, label, ...rest }) {
  const input = useRef();
  const timer = useRef();
  useLayoutEffect(() => {
    if (document.activeElement !== input.current) input.current.value = value;
  }, [value]);
  useEffect(() => {
    function cancel() {
      if (document.activeElement !== input.current) clearTimeout(timer.current);
    }
    addEventListener("hashchange", cancel);
    return () => {
      removeEventListener("hashchange", cancel);
      clearTimeout(timer.current);
    };
  }, []);
  function typed() {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => onSearch(input.current.value), TYPING_PAUSE);
  }
  function pressed(event) {
    if (event.key !== "Enter" || event.isComposing) return;
    clearTimeout(timer.current);
    onEnter(input.current.value);
  }
  return html`<input ref=${input} type="search" aria-label=${label} placeholder=${label} autocomplete="off" autocapitalize="off"
    spellcheck=${false} onInput=${typed} onKeyDown=${pressed} ...${rest} />`;
}

// `options` are pairs of a value and its name.
export const Choice = ({ label, value = "", options, onChoose }) => html`
  <select aria-label=${label} value=${value} onChange=${(event) => onChoose(event.target.value)}>
    ${options.map(([each, name]) => html`<option value=${each}>${name}</option>`)}
  </select>`;
