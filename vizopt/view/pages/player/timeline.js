// One mark for each step, or for each chapter of the story, in the colour of its pass or, once the run is checked, of its verdict.

class Timeline {
  constructor(go) {
    this.marks = h("div", { class: "vz-marks" });
    this.needle = h("div", { class: "vz-needle" });
    this.element = h("div", { class: "vz-timeline" }, this.marks, this.needle);
    this.element.addEventListener("click", (event) => go(this.positionAt(event)));
    this.element.addEventListener("pointermove", (event) => {
      const position = this.positionAt(event);
      const { rules, steps, story, chapters } = this.outline;
      const name = this.stops ? story[chapters[position - 1]].title : `${position}: ${rules[steps[position - 1]].name}`;
      this.element.title = [name, this.verdicts[position - 1]?.text].filter(Boolean).join("\n");
    });
  }

  positionAt(event) {
    const [box, count] = [this.marks.getBoundingClientRect(), this.count];
    const nth = clamp(Math.ceil(((event.clientX - box.left) / box.width) * count), 1, count);
    return this.stops?.[nth - 1] ?? nth;
  }

  /** `stops` are the positions of the story. Verdicts are of single steps, and so show them all. */
  draw(outline, verdicts, stops) {
    stops = verdicts.length ? undefined : stops;
    const rules = stops?.map((position) => outline.steps[position - 1]) ?? outline.steps;
    const count = rules.length;
    Object.assign(this, { outline, verdicts, stops, count });
    const isDense = count > 200; // then like marks join into one bar, which paints faster
    const gap = isDense ? 0 : Math.min(0.25, count / 400);
    const kinds = rules.map((rule, i) => `vz-${verdicts[i]?.kind ?? `c${outline.rules[rule].colour}`}`);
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
    const { chapters } = this.outline;
    const index = this.stops?.findIndex((stop) => chapters[stop - 1] === chapters[position - 1]) ?? position - 1;
    const share = 100 / this.count;
    this.needle.hidden = !position || index < 0;
    this.needle.style.cssText = `left: ${index * share}%; width: ${share}%`;
  }
}
