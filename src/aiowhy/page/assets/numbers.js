// Small helpers for numbers: searching sorted ones, and writing them.

export const NONE = -1;

export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

// The first index below `length` for which `isPast` holds, given that it holds for all later ones.
export function firstWhere(length, isPast) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

export function range(from, to) {
  return Array.from({ length: Math.max(to - from, 0) }, (_, index) => from + index);
}

export function grouped(number) {
  return number.toLocaleString("en-US");
}

// With digits enough to tell apart times that lie `resolution` apart.
export function formatTime(seconds, resolution = Math.max(seconds / 99.9, 1e-4)) {
  const [scale, unit] = seconds >= 1 ? [1, "s"] : [1000, "ms"];
  const digits = clamp(Math.ceil(-Math.log10(resolution * scale) - 1e-9), 0, 7);
  return `${(seconds * scale).toFixed(digits)} ${unit}`;
}
