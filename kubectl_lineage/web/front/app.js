// The frame around every view: navigation, search, the theme, and news of the store.

import { render } from "preact";
import { useEffect, useErrorBoundary, useLayoutEffect, useRef, useState } from "preact-hooks";
import { current, go, link, replace, useAddress } from "ui/address";
import { Compare } from "ui/compare";
import { html } from "ui/dom";
import { File } from "ui/file";
import { capital } from "ui/format";
import { Graph } from "ui/graph";
import { Empty, Failure, SearchBox } from "ui/parts";
import { Run } from "ui/run";
import { Runs } from "ui/runs";
import { Search } from "ui/search";
import { askForNews, offline, Revision, stored } from "ui/source";

const NEWS_INTERVAL = 5000;
// In an offline page, a run or a file is shown in the graph.
const VIEWS = offline
  ? { "": Graph, graph: Graph, run: Graph, file: Graph, search: Search }
  : { "": Runs, runs: Runs, run: Run, file: File, graph: Graph, compare: Compare, search: Search };
const PLACES = offline ? { graph: "Graph", search: "Runs" } : { runs: "Runs", graph: "Graph", compare: "Compare" };

const Lost = () => html`<${Empty} title="There is no such page">Check that all of the address was copied, or <a href="#/">start again</a>.<//>`;

function useNews() {
  const [news, setNews] = useState({ notices: [], changes: 0 });
  useEffect(() => {
    if (offline) return;
    async function poll() {
      try {
        if (document.hidden) return;
        const fresh = await askForNews();
        setNews((old) => ({ ...fresh, changes: old.changes + (fresh.hasChanged || old.isLost ? 1 : 0) }));
      } catch (failure) {
        setNews((old) => ({ ...old, isLost: true, notices: [`${failure.error}. ${failure.hint}`] }));
      } finally {
        setTimeout(poll, NEWS_INTERVAL);
      }
    }
    setTimeout(poll, 300); // The view's own question goes first.
  }, []);
  return news;
}

function toggleTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  stored.set("theme", root.dataset.theme);
}

// "/" goes to the search, and the arrow keys from there through the rows of any list.
function onKey(event) {
  const { target, key } = event;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "/" && !target.matches("input[type=search], select")) {
    event.preventDefault();
    document.getElementById("search").select();
    document.getElementById("search").focus();
  } else if ((key === "ArrowDown" || key === "ArrowUp") && target.matches("[data-row], input[type=search]")) {
    const rows = [...document.querySelectorAll("main input[type=search], [data-row]")];
    event.preventDefault();
    (rows[rows.indexOf(target) + (key === "ArrowDown" ? 1 : -1)] ?? target).focus();
  }
}

function search(text, open) {
  const address = link("search", { q: text, open });
  (current().view === "search" ? replace : go)(address);
}

function Guarded({ children }) {
  const [error] = useErrorBoundary((caught) => console.error(caught));
  return error ? html`<${Failure} failure=${{ error: `this page cannot be shown: ${error}`, hint: "Reload it." }} />` : children;
}

function App() {
  const { view, values } = useAddress();
  const news = useNews();
  const main = useRef();
  const View = Object.hasOwn(VIEWS, view) ? VIEWS[view] : Lost;
  const subject = JSON.stringify([view || Object.keys(PLACES)[0], values.id, values.uri, values.version]);
  useLayoutEffect(() => {
    if (View !== File) main.current.scrollTo(0, 0); // A file's pages are only of its readers.
  }, [values.page]);
  useLayoutEffect(() => {
    main.current.scrollTo(0, 0);
    if (view !== "search") main.current.focus({ preventScroll: true });
  }, [subject]);
  return html`
    <header class="top">
      <a class="brand" href="#/" title=${news.store}>lineage</a>
      <nav aria-label="Views">
        ${Object.entries(PLACES).map(([to, name]) => html`<a href=${link(to)} aria-current=${VIEWS[to] === View ? "page" : null}>${name}</a>`)}
      </nav>
      <${SearchBox} id="search" label="Find a file, hash or run  ( / )" value=${view === "search" ? values.q : ""}
        onSearch=${(text) => search(text)} onEnter=${(text) => search(text, 1)} />
      <button class="theme" aria-label="Switch between light and dark" title="Light or dark" onClick=${toggleTheme}>◐</button>
    </header>
    ${news.notices.map((notice) => html`<p class="notice" role="status">${capital(notice)}</p>`)}
    <main ref=${main} tabindex="-1" class=${View === Graph ? "full" : ""}>
      <${Revision.Provider} value=${news.changes}>
        <${Guarded} key=${subject}><${View} values=${values} /><//>
      <//>
    </main>`;
}

if (stored.get("theme")) document.documentElement.dataset.theme = stored.get("theme");
addEventListener("keydown", onKey);
render(html`<${App} />`, document.getElementById("app"));
