// One version of a file: who made it, who read it, and what it went into.

import { useState } from "preact-hooks";
import { fileLink, fileValues, link } from "ui/address";
import { html } from "ui/dom";
import { count, date, identity, size, split, whole } from "ui/format";
import { Card, Copyable, Facts, FileName, Grid, Loaded, pageIn, Pager, Partial, Role, RunName, Status, Time, useTitle, Warnings } from "ui/parts";
import { useAnswer } from "ui/source";
import { TagTable } from "ui/tags";

const FEW_READERS = 100; // Following more takes seconds, so that waits to be asked for.
const MOST_TASKS = 8;

const copyable = (text, what) => text && html`<${Copyable} text=${text} what=${what} />`;

export const fileFacts = (file) => [
  ["URI", copyable(file.uri, "URI")],
  ["Path", file.path],
  ["SHA-256", copyable(file.sha256, "hash")],
  ["No hash", file.unhashed],
  ["ETag", file.etag],
  ["Object version", file.versionId],
  ["Size", file.size >= 1024 ? `${size(file.size)} (${count(file.size, "byte")})` : size(file.size)],
  ["Modified", file.modified && date(file.modified)],
  ["Endpoint", file.endpoint],
];

export const someOf = (names) => names.slice(0, MOST_TASKS).join(", ") + (names.length > MOST_TASKS ? ` and ${whole(names.length - MOST_TASKS)} more` : "");

export function File({ values }) {
  const asked = { uri: values.uri ?? "", version: values.version };
  const page = pageIn(values);
  useTitle(split(asked.uri)[1]);
  return html`<${Loaded} answer=${useAnswer("file", { ...asked, page })}>${(story) => {
    const { file } = story;
    const userRow = (it) => [
      html`<${RunName} run=${it} />${it.isCopy && html` <span class="badge">only copied it</span>`}
        <small>${someOf(it.tasks)}</small><small>${it.uri !== file.uri && !story.isFolder && `as ${it.uri}`}</small>`,
      html`<${Status} run=${it} />`,
      html`<${Time} at=${it.started} />`,
    ];
    const versionRow = (it) => [
      it.version === file.version ? html`<code>${identity(it)}</code> <span class="badge">this one</span>` : html`<a data-row href=${fileLink(it)}><code>${identity(it)}</code></a>`,
      size(it.size),
      it.modified && date(it.modified),
    ];
    return html`
      <div class="heading">
        <h1>${split(file.uri)[1]}</h1>
        <${Role} role=${!story.isFolder && file.role} />
        <span class="actions">
          <a class="button" href=${link("graph", fileValues(file))}>Graph</a>
          <a class="button" href=${link("compare", { a: file.sha256 ? `sha256:${file.sha256}` : file.uri })}>Compare with…</a>
        </span>
      </div>
      <${Warnings} title="This may be incomplete" lines=${story.warnings} />
      <div class="cards">
        <${Card} wide title=${story.isFolder ? "Folder" : "File"}><${Facts} rows=${fileFacts(file)} /><//>
        <${TagTable} tags=${story.tags} />
        <div class="stack">
          <${Card} title="Made by">
            <${Grid} first=${5} rows=${story.makers.map(userRow)} empty="No recorded run wrote it." />
            <${Partial} shown=${story.makers.length} total=${story.makerCount} noun="run" />
          <//>
          <${Card} title="Read by" aside=${count(story.readerCount, "run")}>
            <${Grid} rows=${story.readers.map(userRow)} empty="No recorded run read it." />
            <${Pager} page=${page} hasMore=${(page + 1) * story.pageSize < story.readerCount}>Page ${page + 1}<//>
          <//>
        </div>
        <div class="stack">
          <${Models} asked=${asked} readers=${story.readerCount} />
          ${story.versionCount > 0 && html`
            <${Card} title="Versions" aside=${whole(story.versionCount)}>
              <${Grid} first=${8} rows=${story.versions.map(versionRow)} />
              ${story.versions.length < story.versionCount && html`<p class="note">Only the newest ${story.versions.length} are listed. Search for a hash to find another.</p>`}
            <//>`}
          ${story.copyCount > 0 && html`
            <${Card} title="The same bytes elsewhere" aside=${whole(story.copyCount)}>
              <${Grid} first=${8} rows=${story.copies.map((it) => [html`<${FileName} file=${it} />`])} />
              <${Partial} shown=${story.copies.length} total=${story.copyCount} noun="name">Search for its hash to see all.<//>
            <//>`}
        </div>
      </div>`;
  }}<//>`;
}

function Models({ asked, readers }) {
  const [isWanted, setWanted] = useState(readers <= FEW_READERS);
  const answer = useAnswer("models", isWanted ? asked : null, readers <= FEW_READERS);
  const row = (it) => [html`<${FileName} file=${it} />`, html`<${RunName} run=${it.run} />`];
  return html`
    <${Card} title="Models that it affects" aside=${answer.data && count(answer.data.total, "model")}>
      ${isWanted
        ? html`<${Loaded} answer=${answer}>${(models) => html`
            <${Grid} first=${10} rows=${models.items.map(row)} empty="No recorded model was made from it." />
            <${Partial} shown=${models.items.length} total=${models.total} noun="model">For all, use <code>kubectl lineage trace --down --only model</code>.<//>
            <${Warnings} title="There may be more" lines=${models.warnings} />`}<//>`
        : html`<p class="note"><button onClick=${() => setWanted(true)}>Find them</button> This follows ${count(readers, "run")}, and may take a while.</p>`}
    <//>`;
}
