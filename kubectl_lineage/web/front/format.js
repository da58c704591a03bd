// Numbers and times, as the terminal writes them.

export const whole = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${whole(value)} ${noun}${value === 1 ? "" : "s"}`;
export const number = (value) => (Number.isInteger(value) ? String(value) : String(Number(value.toPrecision(6))));
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function size(bytes) {
  if (bytes == null) return "";
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 5);
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${"KMGTP"[power - 1]}iB` : `${bytes} B`;
}

// Of some files, of which `unsized` have no known size.
export function totalSize({ size: known, unsized }) {
  if (!unsized) return size(known);
  return known ? `at least ${size(known)}` : "size unknown";
}

const UNITS = [["y", 365 * 86400], ["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

export function duration(seconds, mostUnits = 2) {
  if (seconds == null) return "";
  const first = UNITS.findIndex(([, length]) => seconds >= length);
  if (first < 0) return "<1s";
  let left = seconds;
  const parts = UNITS.slice(first, first + mostUnits).map(([unit, length]) => {
    const amount = Math.floor(left / length);
    left -= amount * length;
    return amount ? `${amount}${unit}` : "";
  });
  return parts.join("");
}

export const ago = (time) => `${duration((Date.now() - new Date(time)) / 1000, 1)} ago`;
export const date = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

// A URI's folder, and its last name.
export function split(uri) {
  const cut = uri.lastIndexOf("/", uri.length - 2) + 1;
  return uri.slice(0, cut).endsWith("://") ? ["", uri] : [uri.slice(0, cut), uri.slice(cut)];
}

export function identity(file) {
  if (file.sha256) return file.sha256.slice(0, 12);
  if (file.etag) return `ETag ${file.etag.slice(0, 12)}`;
  return file.rolledUp ? "rolled up" : "no hash";
}
