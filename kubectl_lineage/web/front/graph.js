// The graph around a run or a file, with the steps that were taken in its address.

import { useEffect, useLayoutEffect, useRef } from "preact-hooks";
import { changed, current, go, link, replace } from "ui/address";
import { Canvas } from "ui/canvas";
import { html } from "ui/dom";
import { count, split, whole } from "ui/format";
import { Panel } from "ui/panel";
import { Loaded, useTitle } from "ui/parts";
import { offline, useAnswer } from "ui/source";

const WARNINGS = "warnings";
const NOTHING = "none";
const MOST_BOXES = 300; // Laying out more takes seconds.

export function Graph({ values }) {
  const taken = values.steps?.split(",") ?? [];
  const steps = taken.map((step) => [step.startsWith("d"), step.slice(1)]);
  const asked = { name: values.id, uri: values.uri, version: values.version, steps };
  const answer = useAnswer("graph", offline ? { ...asked, showsAll: values.all } : asked, false);
  const anchor = useRef();
  const select = (id) => replace(changed({ show: id ?? NOTHING }));
  function step(node, { down, from }) {
    anchor.current = node;
    // A run's ID outlives a step, and that of a box of files may not.
    const show = answer.data.nodes.find((it) => it.id === values.show && it.kind !== "run") ? NOTHING : values.show;
    go(changed({ steps: [...taken, `${down ? "d" : "u"}${from}`].join(","), show }));
  }
  function close() {
    document.querySelector(".node.selected .body")?.focus({ preventScroll: true });
    select(null);
  }
  useEffect(() => {
    const pressed = (event) => event.key === "Escape" && !event.target.matches("input") && close();
    addEventListener("keydown", pressed);
    return () => removeEventListener("keydown", pressed);
  }, []);
  // The newest run is named in the address, or a bookmark would show another tomorrow.
  const newest = !offline && !values.id && !values.uri && answer.data?.nodes.find((node) => node.target);
  useLayoutEffect(() => {
    if (newest) replace(changed({ id: newest.id }));
  }, [newest]);
  useTitle("Graph");
  return html`<${Loaded} answer=${answer}>${(graph) => {
    const start = graph.nodes.find((node) => node.target);
    // An offline page has no other view of a run or a file.
    const show = values.show ?? (["run", "file"].includes(current().view) ? start?.id : null);
    const selected = graph.nodes.find((node) => node.id === show);
    const runs = graph.nodes.filter((node) => node.kind === "run").length;
    const isPart = offline && runs < graph.runCount;
    return html`
      <div class="graph-bar">
        <h1>${values.uri ? split(values.uri)[1] : offline && !values.id ? offline.whole.title : start?.name}</h1>
        <span class="muted" role="status">${isPart ? html`${whole(runs)} of <a href=${link("search")}>${count(graph.runCount, "run")}</a>` : count(runs, "run")}</span>
        <span class="muted hint">${graph.nodes.some((node) => node.steps.length) && "Press + beside a box to go further"}</span>
        <span class="actions">
          ${graph.warnings.length > 0 && html`<button class="warning" onClick=${() => select(WARNINGS)}>May be incomplete (${whole(graph.warnings.length)})</button>`}
          ${isPart && graph.whole.nodes.length <= MOST_BOXES && html`<a class="button" href=${changed({ all: 1 })}>Show all</a>`}
          ${(taken.length > 0 || values.all) && html`<a class="button" href=${changed({ steps: null, show: null, all: null })}>Start again</a>`}
        </span>
      </div>
      ${graph.putOff?.map((it) => html`
        <p class="notice" role="status">
          It ${it.down ? "wrote" : "read"} ${count(it.down ? start.outputs : start.inputs, "file")}, so following them takes a while.${" "}
          <button onClick=${() => step(start, it)}>${it.down ? "Draw them and their readers" : "Find what made them"}</button>
        </p>`)}
      <div class="graph" aria-busy=${answer.isLoading}>
        <${Canvas} graph=${graph} selected=${selected} anchor=${anchor} onSelect=${select} onStep=${step} />
        ${(selected || show === WARNINGS) && html`<${Panel} key=${show} graph=${graph.whole ?? graph} node=${selected} onClose=${close} />`}
      </div>`;
  }}<//>`;
}
