// What the graph knows of one box, beside the drawing.

import { useState } from "preact-hooks";
import { fileLink, fileValues, link, runLink } from "ui/address";
import { html } from "ui/dom";
import { fileFacts, someOf } from "ui/file";
import { count, date, duration, identity, split, whole } from "ui/format";
import { Copyable, Facts, Grid, Partial, RunName, SearchBox, Status, Warnings } from "ui/parts";
import { offline } from "ui/source";
import { tagSource } from "ui/tags";

const HERE = offline ? "in this page" : "in this graph";

export function Panel({ graph, node, onClose }) {
  const Body = node?.kind === "run" ? RunDetails : FileDetails;
  return html`
    <aside class="panel" aria-label="Details">
      <header>
        <h2>${node ? (node.name ?? split(node.label)[1]) : "What this graph may miss"}</h2>
        <button aria-label="Close" onClick=${onClose}>✕</button>
      </header>
      ${node ? html`<${Body} graph=${graph} node=${node} />` : html`<${Grid} rows=${graph.warnings.map((it) => [it])} />`}
    </aside>`;
}

// The nodes at the other end of its arrows.
function neighbours(graph, node, own, other) {
  const byId = new Map(graph.nodes.map((it) => [it.id, it]));
  return graph.edges.filter((edge) => edge[own] === node.id).map((edge) => ({ edge, node: byId.get(edge[other]) }));
}

const Actions = ({ page, graph, isStart }) => html`
  <p class="padded actions">
    ${!offline && html`<a class="button primary" href=${page}>Open</a>`}
    ${!isStart && html`<a class="button" href=${offline ? page : graph}>Start the graph here</a>`}
  </p>`;

const TagList = ({ title, tags }) => tags.length > 0 && html`<h3>${title}</h3><${Grid} first=${5} rows=${tags.map((tag) => [tagSource(tag)])} />`;

function RunDetails({ graph, node }) {
  const command = html`<${Copyable} text=${node.command} what="command" />${node.commandCut > 0 && html`<span class="badge warning">cut: ${count(node.commandCut, "more character")}</span>`}`;
  const facts = [
    ["Status", html`<${Status} run=${node} />`],
    ["ID", html`<${Copyable} text=${node.id} what="ID" />`],
    ["Namespace", node.namespace],
    ["Started", date(node.started)],
    ["Duration", duration(node.duration)],
    ["Read", `${count(node.inputs, "file")} in all`],
    ["Wrote", `${count(node.outputs, "file")} in all`],
    ["Metrics", node.metrics],
    ["Command", node.command && command],
    ["Image", node.images.join(", ")],
    ["Commit", node.commit],
  ];
  const boxRow = ({ edge, node: box }) => [html`<span class="uri">${box.label}</span><small>${[box.detail, edge.label].filter(Boolean).join(" · ")}</small>`];
  const taskRow = (task) => [task.name, task.rank, task.exitCode];
  return html`
    <${Actions} page=${runLink(node)} graph=${link("graph", { id: node.id })} isStart=${node.target} />
    <${Warnings} kind="error" title="It failed" lines=${node.reasons} />
    <${Warnings} title="Gaps" lines=${node.gapMessages} />
    <${Facts} rows=${facts} />
    <${TagList} title="Tags" tags=${node.tags} />
    <h3>Inputs ${HERE}</h3>
    <${Grid} rows=${neighbours(graph, node, "to", "from").map(boxRow)} empty="None." />
    <h3>Outputs ${HERE}</h3>
    <${Grid} rows=${neighbours(graph, node, "from", "to").map(boxRow)} empty="None." />
    <h3>Tasks</h3>
    <${Grid} first=${8} head=${["Task", "Rank", "Exit code"]} rows=${node.tasks.map(taskRow)} empty="None was recorded." />
    <${Partial} shown=${node.tasks.length} total=${node.taskCount} noun="task" />`;
}

function FileDetails({ graph, node }) {
  const file = (node.count === 1 && !node.rolledUp && node.files[0]) || { uri: node.uri };
  function userRow({ edge, node: run }) {
    const name = ([place]) => (run.tasks[place]?.rank == null ? (run.tasks[place]?.name ?? `task ${place + 1}`) : `rank ${run.tasks[place].rank}`);
    const notes = [run.settings.join(" "), run.taskCount > 1 && someOf(edge.uses.map(name)), edge.label];
    return [html`<${RunName} run=${run} /><small>${notes.filter(Boolean).join(" · ")}</small>`];
  }
  const [writers, readers] = [neighbours(graph, node, "to", "from"), neighbours(graph, node, "from", "to")];
  return html`
    ${node.uri && (node.count <= 1 || !offline) && html`<${Actions} page=${fileLink(file)} graph=${link("graph", fileValues(file))} isStart=${node.target} />`}
    <${Facts} rows=${[...fileFacts(file), ["Holds", !node.files.length || node.count > 1 || node.rolledUp ? node.detail : null]]} />
    ${node.rolledUp && html`<p class="note">The pod rolled these files up, so they have no hashes of their own.</p>`}
    <${TagList} title=${node.count > 1 ? "Tags on any of its files" : "Tags"} tags=${node.tags} />
    <h3>Written by</h3>
    <${Grid} first=${8} rows=${writers.map(userRow)} empty=${`No run ${HERE}.`} />
    <h3>Read by ${count(readers.length, "run")} ${HERE}</h3>
    <${Grid} first=${node.count > 1 ? 5 : 50} rows=${readers.map(userRow)} empty="None." />
    ${(!offline || offline.isAroundTarget) && html`<p class="note">Only these reads are drawn. Any other run may have read it too.</p>`}
    ${node.count > 1 && html`<${FileList} node=${node} />`}`;
}

function FileList({ node }) {
  const [filter, setFilter] = useState("");
  const files = node.files.filter((file) => file.uri.toLowerCase().includes(filter.toLowerCase()));
  const row = (file) => [html`<a data-row class="uri" href=${fileLink(file)}>${file.uri.slice(node.uri.length)}</a>`, html`<span class="id">${identity(file)}</span>`];
  return html`
    <h3>Files</h3>
    ${node.files.length < node.count && html`
      <p class="note">Only ${whole(node.files.length)} of these ${count(node.count, "file")} are named ${HERE}. ${offline ? html`All are in <code>kubectl lineage ui</code>.` : "A run's Files tab has all."}</p>`}
    ${node.files.length > 0 && html`
      <p class="padded"><${SearchBox} label="Filter these files" value=${filter} onSearch=${setFilter} /></p>
      <${Grid} rows=${files.map(row)} empty="No name holds that." />`}`;
}
