// A run's or a file's tags: its own, and those that it has from what it was made of.

import { html } from "ui/dom";
import { Card, Grid, Tags, Time } from "ui/parts";

export const tagSource = (tag) =>
  html`<${Tags} tags=${[tag]} /> <span class="uri">${tag.inherited ? "inherited from" : "on"} ${tag.source}</span>`;

const row = (tag) => [
  html`${tagSource(tag)}<small>${tag.user ?? "someone"}, <${Time} at=${tag.time} />${tag.reason && `: ${tag.reason}`}</small>`,
];

export const TagTable = ({ tags }) => tags.length > 0 && html`<${Card} wide title="Tags"><${Grid} first=${5} rows=${tags.map(row)} /><//>`;
