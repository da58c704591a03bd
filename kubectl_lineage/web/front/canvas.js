// The drawing. Boxes are ordinary elements that are measured before they are placed, so any script fits in them.

import { useLayoutEffect, useRef, useState } from "preact-hooks";
import { classes, html } from "ui/dom";
import { count, identity, size, split, whole } from "ui/format";
import { place } from "ui/layout";
import { Status, Tags } from "ui/parts";

const READABLE = 0.85; // It never starts smaller.
const [SMALLEST, LARGEST] = [0.15, 2];

const within = (value, least, most) => Math.min(Math.max(value, least), most);
// What stays the same of a node when the graph is asked for again.
const isSame = (one, other) => (one.kind === "run" ? one.id === other.id : one.uri === other.uri && one.detail === other.detail);

export function Canvas({ graph, selected, anchor, onSelect, onStep }) {
  const frame = useRef();
  const scene = useRef();
  const held = useRef(); // The point that stays in place while zooming.
  const [placed, setPlaced] = useState(null);
  const [scale, setScale] = useState(1);
  const drawn = placed?.graph === graph ? placed : null;
  const elementOf = (node) => [...scene.current.querySelectorAll(".node")].find((it) => it.dataset.id === node.id);
  const fitting = ({ width, height }) => Math.min(frame.current.clientWidth / width, frame.current.clientHeight / height, 1);

  useLayoutEffect(() => {
    const elements = [...scene.current.querySelectorAll(".node")];
    const fresh = place(graph, new Map(elements.map((it) => [it.dataset.id, { width: it.offsetWidth + 1, height: it.offsetHeight }])));
    if (!placed) setScale(Math.max(fitting(fresh), READABLE));
    setPlaced({ ...fresh, graph });
  }, [graph]);

  // After a step, the box that it was taken from keeps the focus and stays in sight.
  useLayoutEffect(() => {
    if (!drawn) return;
    const from = anchor.current && graph.nodes.find((node) => isSame(node, anchor.current));
    const element = elementOf(from ?? selected ?? graph.nodes.find((node) => node.target) ?? graph.nodes[0] ?? {});
    element?.scrollIntoView({ block: "center", inline: "center" });
    if (from) element.firstChild.focus({ preventScroll: true });
  }, [drawn]);

  useLayoutEffect(() => {
    if (drawn && selected) elementOf(selected).scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [selected?.id]);

  useLayoutEffect(() => {
    if (held.current) frame.current.scrollTo(held.current.x * scale - held.current.left, held.current.y * scale - held.current.top);
  }, [scale]);

  function zoom(to, left = frame.current.clientWidth / 2, top = frame.current.clientHeight / 2) {
    held.current = { left, top, x: (frame.current.scrollLeft + left) / scale, y: (frame.current.scrollTop + top) / scale };
    setScale(within(to, SMALLEST, LARGEST));
  }
  function wheeled(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top } = frame.current.getBoundingClientRect();
    zoom(scale * Math.exp(-within(event.deltaY, -30, 30) / 150), event.clientX - left, event.clientY - top);
  }
  function grabbed(event) {
    if (event.pointerType === "mouse" && event.target !== frame.current && !event.target.closest(".node")) frame.current.setPointerCapture(event.pointerId);
  }
  const dragged = (event) => frame.current.hasPointerCapture(event.pointerId) && frame.current.scrollBy(-event.movementX, -event.movementY);

  // Only its own arrows are lit. A path through a folder's box need not be a path of any one file.
  const touches = (edge) => edge.from === selected?.id || edge.to === selected?.id;
  const lit = new Set([selected?.id, ...graph.edges.filter(touches).flatMap((edge) => [edge.from, edge.to])]);
  function box(node) {
    const at = drawn?.boxes.get(node.id);
    const style = at && { left: `${at.x - at.width / 2}px`, top: `${at.y - at.height / 2}px`, width: `${at.width}px`, minHeight: `${at.height}px` };
    const marks = [node.status === "Failed" && "failed", node.target && "target", node.count > 1 && "many", node.rolledUp && "rolled"];
    return html`
      <div key=${node.id} data-id=${node.id} style=${style ?? {}}
        class=${classes("node", ["model", "bookkeeping"].includes(node.role) ? node.role : node.kind, ...marks, node === selected && "selected", selected && !lit.has(node.id) && "dim")}>
        <button class="body" aria-pressed=${node === selected} onClick=${() => onSelect(node === selected ? null : node.id)}><${Label} node=${node} /></button>
        ${node.steps.map((step) => html`
          <button class=${classes("step", step.down ? "down" : "up")} aria-label=${stepLabel(node, step)} title=${stepLabel(node, step)}
            onClick=${() => onStep(node, step)}>+${step.runs && whole(step.runs)}</button>`)}
      </div>`;
  }
  // In the order in which they are read, for the Tab key.
  const position = (node) => drawn?.boxes.get(node.id) ?? { x: 0, y: 0 };
  const nodes = [...graph.nodes].sort((a, b) => position(a).x - position(b).x || position(a).y - position(b).y);
  const { width = 0, height = 0 } = placed ?? {};
  return html`
    <div class="canvas">
      <div ref=${frame} class="frame" onWheel=${wheeled} onPointerDown=${grabbed} onPointerMove=${dragged}>
        <div class="ground">
          <div style=${{ width: `${width * scale}px`, height: `${height * scale}px` }}>
            <div ref=${scene} class="scene" style=${{ transform: `scale(${scale})`, width: `${width}px`, height: `${height}px` }}>
              <svg width=${width} height=${height} aria-hidden="true">
                <marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerUnits="userSpaceOnUse" markerWidth="8" markerHeight="8" orient="auto"><path d="M0 0L8 4L0 8z" /></marker>
                ${drawn && graph.edges.map((edge, index) => html`
                  <path class=${classes("edge", edge.inferred && "inferred", selected && (touches(edge) ? "lit" : "dim"))} d=${drawn.paths[index]} />`)}
              </svg>
              ${nodes.map(box)}
            </div>
          </div>
        </div>
      </div>
      <div class="zoom">
        <button aria-label="Zoom out" onClick=${() => zoom(scale / 1.25)}>−</button>
        <button aria-label="Zoom in" onClick=${() => zoom(scale * 1.25)}>+</button>
        <button onClick=${() => zoom(fitting(placed))}>Fit</button>
      </div>
    </div>`;
}

function stepLabel(node, { down, runs }) {
  const name = node.name ?? node.label;
  return runs ? `${count(runs, "more run")} ${down ? "downstream" : "upstream"} of ${name}` : `Show what ${name} ${down ? "wrote" : "read"}`;
}

function Label({ node }) {
  const tags = node.tags.length > 0 && html`<span class="tags"><${Tags} tags=${node.tags} /></span>`;
  if (node.kind === "run") {
    return html`
      <b>${node.name}</b>
      ${node.settings.length > 0 && html`<span class="settings">${node.settings.join("  ")}</span>`}
      <small><${Status} run=${node} /> ${[node.id.slice(0, 8), node.taskCount > 1 && count(node.taskCount, "task")].filter(Boolean).join(" · ")}</small>
      ${node.reasons.map((reason) => html`<small class="bad">${reason.split(" in ")[0]}</small>`)}
      ${tags}`;
  }
  const [folder, name] = split(node.label);
  const file = node.uri && node.count === 1 && !node.rolledUp && node.files[0];
  return html`<b>${name}</b><small>${folder}</small><small>${file ? [identity(file), size(file.size)].filter(Boolean).join(" · ") : node.detail}</small>${tags}`;
}
