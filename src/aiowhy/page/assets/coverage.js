// Which pixels of a row some spans cover, so that drawing costs no more than the row is wide.

export class Coverage {
  constructor({ left, perPixel, width }) {
    Object.assign(this, { left, scale: 1 / perPixel, width: Math.ceil(width) });
    this.changes = new Int32Array(this.width + 1);
  }

  add(from, to, leastPixels = 0) {
    const first = Math.round((from - this.left) * this.scale);
    this.cover(first, Math.max(Math.round((to - this.left) * this.scale), first + leastPixels));
  }

  cover(first, last) {
    if (last <= 0 || first >= this.width) return;
    this.changes[Math.max(first, 0)] += 1;
    this.changes[Math.min(last, this.width)] -= 1;
  }

  each(draw) {
    for (let x = 0, depth = 0, from = 0; x <= this.width; x++) {
      if (!depth) from = x;
      depth += this.changes[x];
      if (!depth && x > from) draw(from, x - from);
    }
  }
}

// Counts a pixel only once the spans in it fill half of it, so that many brief steps do not look like a long one.
export class DenseCoverage extends Coverage {
  shares = new Float32Array(this.width);

  add(from, to) {
    const pixels = (to - from) * this.scale;
    if (pixels >= 1) return super.add(from, to, 1);
    const x = Math.round((from - this.left) * this.scale);
    if (this.shares[x] < 0.5 && (this.shares[x] += pixels) >= 0.5) this.cover(x, x + 1);
  }
}
