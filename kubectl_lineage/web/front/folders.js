// A tree of folders as numbered rows. Only the pages that are looked at are fetched.

const PAGE = 200; // As the server's.
const FEW = 12; // A folder with so few files opens by itself.

export class Folder {
  // `fetchPage` takes a folder and an offset. `notify` is told of each change, with the failure if there was one.
  constructor(fetchPage, notify, uri = "", depth = 0) {
    Object.assign(this, { fetchPage, notify, uri, depth, pages: new Map(), opened: new Map(), total: 1 });
    this.load(0);
  }

  async load(page) {
    if (this.pages.has(page)) return;
    this.pages.set(page, []);
    try {
      const { entries, ...totals } = await this.fetchPage(this.uri, page * PAGE);
      Object.assign(this, totals, { isLoaded: true });
      this.pages.set(page, entries);
      const isOnly = this.total === 1 || (!this.depth && this.total <= 3);
      entries.forEach((entry, place) => {
        if (entry.kind === "folder" && this.total <= FEW && (isOnly || entry.files <= FEW)) this.toggle(place, entry);
      });
      this.notify();
    } catch (failure) {
      this.pages.delete(page); // It is asked for again when it is next in sight.
      this.notify(failure);
    }
  }

  toggle(place, entry) {
    if (!this.opened.delete(place)) this.opened.set(place, new Folder(this.fetchPage, this.notify, entry.uri, this.depth + 1));
  }

  get rows() {
    return [...this.opened.values()].reduce((sum, folder) => sum + folder.rows, this.total);
  }

  // The row's folder, its place there, its entry if that has come, and the row of that folder itself.
  at(row, parentRow = -1) {
    let place = row;
    for (const [openedAt, folder] of [...this.opened].sort(([a], [b]) => a - b)) {
      if (place <= openedAt) break;
      const within = place - openedAt - 1;
      if (within < folder.rows) return folder.at(within, parentRow + row - within);
      place -= folder.rows;
    }
    const page = Math.floor(place / PAGE);
    return { folder: this, place, page, entry: this.pages.get(page)?.[place % PAGE], parentRow };
  }
}
