// Answers from the graph that an offline page holds. It only picks among that graph's boxes and arrows.

const ALL_AT_ONCE = 40; // A graph of so few boxes is shown whole.
const RUNS_A_STEP = 8;
const RUNS_AT_FIRST = 6;
const FILES_A_PAGE = 25;

const versionOf = (file) => file.version ?? file.sha256;
const holdsAll = (text, words) => words.every((word) => text.toLowerCase().includes(word));
const wordsOf = (search) => search.toLowerCase().split(/\s+/).filter(Boolean);

export class Offline {
  constructor(graph) {
    this.whole = graph;
    this.isAroundTarget = graph.nodes.some((node) => node.target);
    this.unlisted = graph.nodes.reduce((sum, node) => sum + (node.files ? node.count - node.files.length : 0), 0);
    // A folder that the pod rolled up is found by its own name.
    const filesOf = (node) => (node.count ? node.files : [{ uri: node.uri, rolledUp: true }]);
    const boxes = graph.nodes.filter((node) => node.kind !== "run");
    this.places = boxes.flatMap((node) => filesOf(node).map((file, place) => ({ node, file, place })));
  }

  runs({ search }) {
    const text = (run) => [run.id, run.name, run.status, run.command, ...run.settings, ...run.tags.map((tag) => `${tag.key}=${tag.value}`)].join(" ");
    const rows = this.whole.nodes.filter((node) => node.kind === "run" && holdsAll(text(node), wordsOf(search)));
    return { rows, total: rows.length };
  }

  search({ search, page }) {
    const words = wordsOf(search);
    const digits = search.toLowerCase().match(/^(?:sha256:)?([0-9a-f]{4,64})$/)?.[1];
    const matches = (file) =>
      (digits && file.sha256?.startsWith(digits)) || file.etag === search || holdsAll(file.uri, words) || holdsAll(file.path ?? "", words);
    const files = words.length ? this.places.map((it) => it.file).filter(matches) : [];
    const found = [...new Map(files.map((file) => [`${versionOf(file)} ${file.uri}`, file])).values()];
    const end = (page + 1) * FILES_A_PAGE;
    return { items: found.slice(end - FILES_A_PAGE, end), hasMore: found.length > end };
  }

  graph({ name, uri, version, steps, showsAll }) {
    const whole = uri ? this.withFileApart(uri, version) : this.whole;
    const runs = whole.nodes.filter((node) => node.kind === "run");
    let starts = whole.nodes.filter((node) => (name ? node.id === name : node.target));
    if (name && !starts.length) throw { error: `run "${name}" is not in this page`, hint: "Search for its name." };
    if (!starts.length) starts = runs.slice(0, 1);
    const opening = new Opening(whole, showsAll || (!name && !uri && whole.nodes.length <= ALL_AT_ONCE) ? whole.nodes : starts);
    const pending = starts.flatMap((node) => [false, true].map((down) => [down, node.id]));
    for (const [down, id] of pending) {
      if (!starts.some((node) => node.id === id) && opening.runs >= RUNS_AT_FIRST) continue;
      pending.push(...opening.take(down, id).map((run) => [down, run]));
    }
    for (const [down, id] of steps) opening.take(down, id);
    const isStart = (node) => (name || uri ? starts.includes(node) : node.target);
    const shown = whole.nodes.filter((node) => opening.shown.has(node.id));
    return {
      nodes: shown.map((node) => ({ ...node, target: isStart(node), steps: opening.stepsFrom(node, starts.includes(node)) })),
      edges: whole.edges.filter((edge) => opening.shown.has(edge.from) && opening.shown.has(edge.to)),
      warnings: whole.warnings,
      runCount: runs.length,
      whole,
    };
  }

  // The graph with a box for one file, which has only the arrows of those who used that very file.
  withFileApart(uri, version) {
    const named = this.places.filter(({ file }) => file.uri === uri);
    const found = named.filter(({ file }) => versionOf(file) === (version ?? versionOf(named[0].file)));
    if (!found.length) throw { error: `${uri} is not in this page`, hint: 'Search for a part of its name, or use "kubectl lineage ui".' };
    const [{ node: first, file }] = found;
    const own = { ...first, id: "file", uri, label: uri, target: true, ...(first.count > 1 && { count: 1, files: [file], tags: file.tags ?? [], detail: null }) };
    const places = new Map(found.map(({ node, place }) => [node.id, place]));
    const replaced = new Set(found.filter(({ node }) => node.count <= 1).map(({ node }) => node.id));
    const edges = this.whole.edges.flatMap((edge) => {
      const end = ["from", "to"].find((it) => places.has(edge[it]));
      if (!end) return [edge];
      const uses = edge.uses.filter(([, used]) => !first.count || used.includes(places.get(edge[end]))).map(([task]) => [task, [0]]);
      const apart = uses.length || replaced.has(edge[end]) ? [{ ...edge, [end]: own.id, uses, label: edge.label.replace(/^[\d,]+ of [\d,]+ files(, )?/, "") }] : [];
      return replaced.has(edge[end]) ? apart : [edge, ...apart];
    });
    const others = this.whole.nodes.filter((node) => !replaced.has(node.id)).map((node) => ({ ...node, target: false }));
    return { ...this.whole, nodes: [own, ...others], edges };
  }
}

// Which boxes are shown, after some steps.
class Opening {
  constructor({ nodes, edges }, starts) {
    this.isRun = new Set(nodes.filter((node) => node.kind === "run").map((node) => node.id));
    this.shown = new Set(starts.map((node) => node.id));
    this.taken = new Map();
    this.next = new Map(nodes.map((node) => [node.id, [[], []]]));
    for (const { from, to } of edges) {
      this.next.get(to)[0].push(from);
      this.next.get(from)[1].push(to);
    }
  }

  get runs() {
    return [...this.shown].filter((id) => this.isRun.has(id)).length;
  }

  // The boxes of files on one side of a run, and the runs beyond them, that are not shown.
  hidden(down, id) {
    const beside = (it) => this.next.get(it)[Number(down)];
    const boxes = this.isRun.has(id) ? beside(id) : [id];
    return [boxes, [...new Set(boxes.flatMap(beside))]].map((ids) => ids.filter((it) => !this.shown.has(it)));
  }

  take(down, id) {
    if (!this.shown.has(id)) return [];
    const times = this.taken.get(`${down} ${id}`) ?? 0;
    const [boxes, runs] = this.hidden(down, id);
    const added = runs.slice(0, RUNS_A_STEP * 3 ** times);
    this.taken.set(`${down} ${id}`, times + 1);
    for (const it of [...boxes, ...added]) this.shown.add(it);
    return added;
  }

  stepsFrom(node, isStart) {
    // Other readers of a file that no run here wrote can be reached only from that file.
    const isSource = !this.next.get(node.id)[0].length;
    if (node.kind !== "run" && !isStart && !isSource) return [];
    return [false, true].flatMap((down) => {
      const [boxes, runs] = this.hidden(down, node.id);
      return boxes.length || runs.length ? [{ down, from: node.id, runs: boxes.length ? null : runs.length }] : [];
    });
  }
}
