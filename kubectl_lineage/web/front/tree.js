// One side of a run's files. Only the rows in sight are in the document, so a million scroll as well as ten.

import { useContext, useEffect, useId, useLayoutEffect, useMemo, useRef, useState } from "preact-hooks";
import { fileLink, go } from "ui/address";
import { classes, html, printable } from "ui/dom";
import { Folder } from "ui/folders";
import { count, identity, totalSize } from "ui/format";
import { Card, Failure, Role } from "ui/parts";
import { ask, Revision } from "ui/source";

const ROW = 30;
const TALLEST = 8_000_000; // Browsers refuse much taller elements, so beyond this a pixel of scrolling covers more.
const MARGIN = 40; // Rows beyond those in sight that are fetched.
const FETCH_PAUSE = 40; // Dragging the scroll bar passes pages that nobody reads.
const MOST_KEPT = 6;

// The last few trees as they were left, by name, so that Back from a file returns to its row if the store is unchanged.
const kept = new Map();

function keptTree(name, source) {
  const tree = kept.get(name) ?? { scrolled: 0, active: 0 };
  const fetchPage = (folder, offset) => ask("folder", { ...source, folder, offset });
  tree.root ??= new Folder(fetchPage, (failure) => tree.redraw({ failure }));
  kept.set(name, tree);
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
  return tree;
}

export function Tree({ name, title, source }) {
  const revision = useContext(Revision);
  const tree = useMemo(() => keptTree(`${revision} ${name}`, source), []);
  const [{ failure }, redraw] = useState({});
  const [scrolled, setScrolled] = useState(tree.scrolled);
  const [active, setActive] = useState(tree.active);
  const frame = useRef();
  const id = useId();
  const { root } = tree;
  Object.assign(tree, { redraw, scrolled, active });
  useLayoutEffect(() => {
    frame.current?.scrollTo(0, scrolled);
  }, []);

  const rows = root.rows;
  const inSight = Math.min(rows, Math.max(Math.floor((innerHeight - 300) / ROW), 10));
  const height = Math.min(rows * ROW, TALLEST);
  const speed = rows > inSight ? ((rows - inSight) * ROW) / (height - inSight * ROW) : 1;
  const top = Math.min(scrolled * speed, (rows - inSight) * ROW);
  const first = Math.floor(top / ROW);
  const between = (from, to) => Array.from({ length: Math.min(to, rows) - Math.max(from, 0) }, (_, it) => Math.max(from, 0) + it);

  useEffect(() => {
    const fetchNear = () => between(first - MARGIN, first + inSight + MARGIN).map((it) => root.at(it)).forEach((it) => it.folder.load(it.page));
    const timer = setTimeout(fetchNear, FETCH_PAUSE);
    return () => clearTimeout(timer);
  }, [Math.floor(first / MARGIN), rows]);

  function moveTo(wanted) {
    const row = Math.min(Math.max(wanted, 0), rows - 1);
    const nearest = Math.min(Math.max(top, (row + 1 - inSight) * ROW), row * ROW);
    frame.current.scrollTop = nearest / speed;
    setActive(row);
  }
  function activate(row) {
    const { folder, place, entry } = root.at(row);
    setActive(row);
    if (entry?.kind === "folder") folder.toggle(place, entry);
    else if (entry) go(fileLink(entry));
    redraw({});
  }
  function pressed(event) {
    const { folder, place, entry, parentRow } = root.at(active);
    const isOpen = folder.opened.has(place);
    const action = {
      ArrowDown: () => moveTo(active + 1),
      ArrowUp: () => moveTo(active - 1),
      PageDown: () => moveTo(active + inSight),
      PageUp: () => moveTo(active - inSight),
      Home: () => moveTo(0),
      End: () => moveTo(rows),
      ArrowRight: () => (entry?.kind === "folder" && !isOpen ? activate(active) : moveTo(active + 1)),
      ArrowLeft: () => (isOpen ? activate(active) : moveTo(parentRow < 0 ? active : parentRow)),
      Enter: () => activate(active),
    }[event.key];
    if (!action || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  }
  function drawRow(row) {
    const { folder, place, entry } = root.at(row);
    const [isFolder, isOpen] = [entry?.kind === "folder", folder.opened.has(place)];
    const style = { top: `${top / speed + row * ROW - top}px`, paddingLeft: `${10 + folder.depth * 16}px` };
    return html`
      <a key=${row} id=${`${id}-${row}`} role="treeitem" tabindex="-1" class=${classes("row", row === active && "active")} style=${style}
        aria-level=${folder.depth + 1} aria-posinset=${place + 1} aria-setsize=${folder.total} aria-expanded=${isFolder ? isOpen : null}
        title=${entry && printable(entry.uri)} href=${entry && !isFolder ? fileLink(entry) : null} onClick=${() => (isFolder ? activate(row) : setActive(row))}>
        <i aria-hidden="true">${isFolder && (isOpen ? "▾" : "▸")}</i>
        ${entry ? html`<${Entry} entry=${entry} name=${entry.uri.slice(folder.uri.length)} />` : html`<span class="muted">Loading…</span>`}
      </a>`;
  }
  return html`
    <${Card} title=${title} aside=${root.isLoaded && `${count(root.files, "file")}, ${totalSize(root)}`}>
      ${failure && html`<${Failure} failure=${failure} />`}
      ${!rows && html`<p class="note">${source.search ? "No name holds that." : "None."}</p>`}
      ${rows > 0 && html`
        <div ref=${frame} class="tree" role="tree" tabindex="0" aria-label=${title} aria-activedescendant=${`${id}-${active}`}
          style=${{ height: `${inSight * ROW}px` }} onScroll=${(event) => setScrolled(event.target.scrollTop)} onKeyDown=${pressed}>
          <div style=${{ height: `${height}px` }}>${between(first - 10, first + inSight + 10).map(drawRow)}</div>
        </div>`}
    <//>`;
}

// A name that is too long loses its middle, since files mostly differ at the end.
function Name({ name }) {
  const letters = [...name];
  return html`<span class="name"><span>${letters.slice(0, -14).join("")}</span><span>${letters.slice(-14).join("")}</span></span>`;
}

function Entry({ entry, name }) {
  const bytes = html`<span class="size">${totalSize(entry)}</span>`;
  if (entry.kind === "rollup") {
    const what = `${count(entry.files, "file")} rolled up: ${entry.named ? "names only" : "not listed"}`;
    return html`<span class="name"><span class="badge warning">${what}</span></span>${bytes}`;
  }
  if (entry.kind === "folder") return html`<${Name} name=${name} /><span class="muted">${count(entry.files, "file")}</span>${bytes}`;
  return html`<${Name} name=${name} /><${Role} role=${entry.role !== "data" && entry.role} /><span class="id">${identity(entry)}</span>${bytes}`;
}
