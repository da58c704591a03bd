// One run.

import { changed, link, replace, runLink } from "ui/address";
import { html } from "ui/dom";
import { count, date, duration, number, totalSize, whole } from "ui/format";
import { Card, Choice, Copyable, Facts, Grid, Loaded, SearchBox, Status, Time, useTitle, Warnings } from "ui/parts";
import { useAnswer } from "ui/source";
import { Sources } from "ui/sources";
import { TagTable } from "ui/tags";
import { Tree } from "ui/tree";

const TABS = { "": ["Overview", Overview], files: ["Files", Files], code: ["Code and config", Sources], environment: ["Environment", Environment] };
const TOO_OLD = "This record does not have them.";

const totals = (side) => `${count(side.files, "file")}, ${totalSize(side)}`;
const lines = (texts) => texts.length > 0 && texts.map((it) => html`<div>${it}</div>`);
const pairs = (rows) => rows.map(([name, value]) => [name, html`<code>${value}</code>`]);

export function Run({ values }) {
  const answer = useAnswer("run", { name: values.id ?? "", task: values.task });
  const tab = Object.hasOwn(TABS, values.tab ?? "") ? (values.tab ?? "") : "";
  const Tab = TABS[tab][1];
  useTitle(answer.data?.name);
  return html`<${Loaded} answer=${answer}>${(run) => html`
    <div class="heading">
      <h1>${run.name}</h1>
      <span><${Status} run=${run} /></span>
      <span class="muted"><${Time} at=${run.started} /></span>
      <span class="actions">
        <a class="button" href=${link("graph", { id: run.id })}>Graph</a>
        <a class="button" href=${link("compare", { a: `run/${run.id}` })}>Compare with…</a>
      </span>
    </div>
    <${Warnings} kind="error" title="It failed" lines=${run.reasons} />
    <nav class="tabs" aria-label="Parts of the run">
      ${Object.entries(TABS).map(([to, [name]]) => html`<a href=${runLink(run, { tab: to, task: values.task })} aria-current=${to === tab ? "page" : null}>${name}</a>`)}
    </nav>
    <${Tab} run=${run} values=${values} />`}<//>`;
}

function Overview({ run }) {
  const { origin, task } = run;
  const tracker = ({ tracker, id, url }) =>
    /^https?:\/\//.test(url) ? html`<a href=${url} target="_blank" rel="noreferrer">${tracker} ${id}</a>` : `${tracker} ${id}`;
  const files = (side) => html`<a href=${runLink(run, { tab: "files" })}>${totals(side)}</a>`;
  const facts = [
    ["ID", html`<${Copyable} text=${run.id} what="ID" />`],
    ["Namespace", run.workload.namespace],
    ["Cluster", run.cluster],
    ["Started", date(run.started)],
    ["Duration", duration(run.duration)],
    ["Read", files(run.inputs)],
    ["Wrote", files(run.outputs)],
    ["Record", run.complete ? "complete" : "incomplete"],
    ["User", origin.user],
    ["Commit", origin.gitCommit && `${origin.gitCommit}${origin.gitDirty ? ", with uncommitted changes" : ""}`],
    ["Checkouts", lines(run.checkouts)],
    ["Image", lines(run.images)],
    ["Trackers", lines(run.links.map(tracker))],
    ["Labels", lines(Object.entries(run.labels).map((pair) => pair.join("=")))],
  ];
  const taskRow = (it) => [
    html`<a data-row href=${runLink(run, { tab: "files", task: it.id })}>${it.name}</a>`,
    it.role,
    it.rank,
    it.exitCode ? html`<strong class="bad">${it.exitCode}</strong>` : it.exitCode,
    whole(it.inputs),
    whole(it.outputs),
    it.rayTasks,
    duration(it.duration),
    ...run.taskMetrics.map((name) => (Object.hasOwn(it.metrics, name) ? number(it.metrics[name]) : "")),
    it.node,
  ];
  const commands = [...(task?.programs ?? []).map((it) => ["Ran", it]), ["Submitted by", run.submitted]].filter(([, text]) => text);
  const failedFirst = [...run.tasks].sort((a, b) => !a.exitCode - !b.exitCode);
  return html`
    <div class="cards">
      ${run.gaps.length > 0 && html`
        <${Card} wide title="Gaps" aside="What this record misses">
          <${Grid} first=${5} rows=${run.gaps.map((it) => [html`<span class="badge warning">${it.reason}</span>`, it.message, it.task])} />
        <//>`}
      <${Card} title="Run"><${Facts} rows=${facts} /><//>
      <div class="stack">
        ${run.metrics.length > 0 && html`<${Card} title="Metrics" aside=${run.trialsDiffer && "Only those that its tasks agree on; the others are under Tasks"}><${Grid} first=${8} rows=${run.metrics.map(([name, value]) => [name, number(value)])} /><//>`}
        <${Card} title="Command" aside=${run.tasks.length > 1 && `of ${task.name}`}>
          <div class="padded">${task?.command ? html`<${Copyable} text=${task.command} what="command" />` : "None is recorded."}</div>
          ${task?.arguments.length > 0 && html`<${Grid} first=${8} rows=${pairs(task.arguments)} />`}
          ${commands.length > 0 && html`<${Facts} rows=${commands.map(([name, text]) => [name, html`<pre>${text}</pre>`])} />`}
        <//>
      </div>
      <${TagTable} tags=${run.tags} />
      <${Card} wide title="Tasks" aside=${whole(run.tasks.length)}>
        <${Grid} head=${["Task", "Role", "Rank", "Exit code", "Inputs", "Outputs", "Ray tasks", "Duration", ...run.taskMetrics, "Node"]}
          rows=${failedFirst.map(taskRow)} empty="No pod of this run was recorded." />
      <//>
    </div>`;
}

function TaskChoice({ run, value, orAll }) {
  const options = run.tasks.map((it) => [it.id, it.rank == null ? it.name : `rank ${it.rank}: ${it.name}`]);
  return run.tasks.length > 1 && html`
    <${Choice} label="Task" value=${value} options=${orAll ? [["", "All tasks"], ...options] : options}
      onChoose=${(task) => replace(changed({ task }))} />`;
}

function Files({ run, values }) {
  const sides = [["inputs", "Inputs"], ["outputs", "Outputs"], ...(run.hasSuperseded ? [["superseded", "Outputs that it replaced"]] : [])];
  const tree = ([side, title]) => {
    const source = { name: run.id, side, task: values.task, search: values.q };
    const key = JSON.stringify([source, run.inputs, run.outputs]);
    return html`<${Tree} key=${key} name=${key} title=${title} source=${source} />`;
  };
  return html`
    <div class="toolbar">
      <${SearchBox} label="Filter by any part of a name" value=${values.q} onSearch=${(q) => replace(changed({ q }))} />
      <${TaskChoice} run=${run} value=${values.task} orAll />
    </div>
    <div class="cards">${sides.map(tree)}</div>`;
}

function Environment({ run }) {
  const { task } = run;
  if (!task) return html`<p class="note">No pod of this run was recorded.</p>`;
  const packageRow = (it) => [it.name, it.version ?? "unknown", it.edited && html`<span class="badge warning">edited</span>`];
  const connectionRow = (it) => [
    it.inbound ? `from ${it.host}` : [it.host, it.port].filter(Boolean).join(":"),
    ...[it.bytesReceived, it.bytesSent].map((size) => totalSize({ size, unsized: it.uncounted })),
    it.explained ? it.purpose : html`<span class="badge warning">not explained</span>`,
  ];
  const facts = [
    ["Task", task.name],
    ["Hardware", task.hardware ?? "not recorded"],
    ["Node", task.node],
    ["Image", task.image],
    ["Directory", task.workingDirectory],
    ["Mounts", lines(task.mounts.map(([path, uri]) => `${path} → ${uri}`))],
    ["Untraced", task.helpers.join(", ")],
  ];
  return html`
    ${run.tasks.length > 1 && html`<div class="toolbar"><${TaskChoice} run=${run} value=${task.id} /></div>`}
    <div class="cards">
      <div class="stack">
        <${Card} title="Machine"><${Facts} rows=${facts} /><//>
        <${Card} title="Connections">
          <${Grid} head=${["Peer", "Received", "Sent", "Explained as"]} rows=${(task.connections ?? []).map(connectionRow)}
            empty=${task.connections ? "It made none." : TOO_OLD} />
        <//>
        <${Card} title="Variables" aside="Values that may be secret are withheld">
          <${Grid} first=${15} rows=${pairs([...task.variables, ...task.incidental])} empty="None is recorded." />
        <//>
      </div>
      <${Card} title="Packages" aside="Those that it imported">
        <${Grid} rows=${(task.packages ?? []).map(packageRow)} empty=${task.packages ? "It imported none." : TOO_OLD} />
      <//>
    </div>`;
}
