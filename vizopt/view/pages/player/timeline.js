// One mark a step, in the colour of its pass or, once the run is checked, of its verdict.

class Timeline {
  constructor(go) {
    this.marks = h("div", { class: "vz-marks" });
    this.needle = h("div", { class: "vz-needle" });
    this.element = h("div", { class: "vz-timeline" }, this.marks, this.needle);
    this.element.addEventListener("click", (event) => go(this.positionAt(event)));
    this.element.addEventListener("pointermove", (event) => {
      const position = this.positionAt(event);
      const rule = this.outline.rules[this.outline.steps[position - 1]];
      this.element.title = [`${position}: ${rule.name}`, this.verdicts[position - 1]?.text].filter(Boolean).join("\n");
    });
  }

  positionAt(event) {
    const [box, count] = [this.marks.getBoundingClientRect(), this.outline.steps.length];
    return clamp(Math.ceil(((event.clientX - box.left) / box.width) * count), 1, count);
  }

  draw(outline, verdicts) {
    Object.assign(this, { outline, verdicts });
    const count = outline.steps.length;
    const isDense = count > 200; // then like marks join into one bar, which paints faster
    const gap = isDense ? 0 : Math.min(0.25, count / 400);
    const kinds = outline.steps.map((rule, i) => `vz-${verdicts[i]?.kind ?? `c${outline.rules[rule].colour}`}`);
    const paths = new Map(); // one path a colour, so that ten thousand steps are a dozen elements
    let start = 0;
    kinds.forEach((kind, i) => {
      if (isDense && kinds[i + 1] === kind) return;
      paths.set(kind, `${paths.get(kind) ?? ""}M${start} 0H${i + 1 - gap}v1H${start}z`);
      start = i + 1;
    });
    const shapes = [...paths].map(([kind, path]) => `<path class="${kind}" d="${path}"/>`).join("");
    this.marks.innerHTML = `<svg viewBox="0 0 ${count || 1} 1" preserveAspectRatio="none">${shapes}</svg>`;
    const wrong = verdicts.flatMap((verdict, i) => (verdict.kind === "wrong" ? [i] : [])).slice(0, 100);
    this.marks.append(...wrong.map((i) => h("b", { style: `left: ${(100 * (i + 0.5)) / count}%` }, "!")));
    this.element.hidden = !count;
  }

  point(position) {
    const share = 100 / this.outline.steps.length;
    this.needle.hidden = !position;
    this.needle.style.cssText = `left: ${(position - 1) * share}%; width: ${share}%`;
  }
}
